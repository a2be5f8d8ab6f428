//! Plans provisioning and consolidation for a whole cluster.
