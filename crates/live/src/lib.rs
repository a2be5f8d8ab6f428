//! Drives the control loop against a Kubernetes API server.
