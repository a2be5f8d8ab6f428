//! Reads Kubernetes objects into Tenon's model.
