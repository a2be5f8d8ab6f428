//! The AWS provider: carries the rules of `tenon-ec2` to AWS and to the API server.
//!
//! [`Sdk`] makes the calls. [`Machines`] starts and stops instances. Background tasks keep classes, claims and prices
//! current and read the interruption queue, and [`start`] ties all of it to the control loop.

mod batch;
mod discovery;
mod listing;
mod machines;
mod provider;
mod sdk;
mod shared;
mod tasks;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use listing::fetch_listing;
pub use machines::Machines;
pub use provider::start;
pub use sdk::{Sdk, load_config};
use tenon_ec2::Overhead;
use tenon_model::SignedDuration;

/// How the provider is set up.
#[derive(Clone, Debug)]
pub struct Options {
    /// The cluster's name in EKS.
    pub cluster_name: String,
    /// The API server's URL for nodes, in place of the one that EKS gives.
    pub cluster_endpoint: Option<String>,
    /// The CA certificates for nodes as PEM in base64, in place of those that Tenon itself trusts.
    pub cluster_ca_bundle: Option<String>,
    /// Whether EKS is asked for the cluster's version, rather than the API server.
    pub eks_control_plane: bool,
    /// Whether the Pricing API and IAM are out of reach.
    pub isolated_vpc: bool,
    /// What nodes lose to the hypervisor and to other uses of their interfaces.
    pub overhead: Overhead,
    /// The SQS queue that EventBridge fills.
    pub interruption_queue: Option<String>,
    /// Whether a class is tried out with EC2's dry runs.
    pub checks_permissions: bool,
    /// Karpenter's feature gate `ReservedCapacity`.
    pub reserved_capacity: bool,
    /// How often a class's AMIs are looked up.
    pub ami_refresh: Duration,
    /// How often its security groups are looked up.
    pub group_refresh: Duration,
    /// Whether launches and disruption keep out of a zone that traffic has been shifted away from.
    pub zonal_shift: bool,
    /// How often its subnets and reservations are looked up, and instances are compared with them.
    pub subnet_refresh: Duration,
    /// How often unused launch templates and instance profiles are looked for.
    pub sweep_interval: Duration,
    /// How long a new AMI waits, unless its class says otherwise.
    pub ami_wait: SignedDuration,
    /// Whether a rebalance recommendation has its node replaced.
    pub replaces_on_rebalance: bool,
}

/// A panic ends the process, so nothing is left half done under a lock.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
