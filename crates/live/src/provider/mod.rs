//! Where machines come from.

mod kwok;
mod kwok_node;

use std::sync::Arc;

use futures::future::BoxFuture;
pub(crate) use kwok::Kwok;
use tenon_control::Outcome;
use tenon_model::{Catalog, Claim, Cluster, Name};

/// A cloud. Its futures do nothing until they are polled, and end as the actions of the same names must.
pub(crate) trait Provider {
    /// Group and kind of its node class.
    fn node_class(&self) -> (Name, Name);

    /// What it offers.
    fn catalog(&self) -> Arc<Catalog>;

    /// Takes up what an earlier process left, once the cluster has been read.
    fn resume(&self, cluster: &Cluster);

    /// Starts the claim's instance, or finds the one that it has.
    fn launch(&self, claim: Arc<Claim>, cluster: &Cluster) -> BoxFuture<'static, Outcome>;

    /// Stops the claim's instance, if it has one.
    fn terminate(&self, claim: Arc<Claim>) -> BoxFuture<'static, Outcome>;
}
