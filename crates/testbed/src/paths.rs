//! Where the API server keeps what the tests look at.

#![allow(missing_docs, reason = "each value says what it is")]

pub const NODES: &str = "/api/v1/nodes";
pub const PODS: &str = "/api/v1/pods";
pub const DEFAULT_PODS: &str = "/api/v1/namespaces/default/pods";
pub const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
pub const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
pub const CLASSES: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";
pub const STATES: &str = "/apis/tenon.sh/v1alpha1/nodepoolstates";
pub const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
pub const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/tenon/leases/karpenter-leader-election";
