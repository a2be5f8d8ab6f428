//! Where machines come from: the live side of a provider. `tenon_catalog::Provider` is the offline side.

mod karpenter;
mod kwok;
mod kwok_node;

use std::sync::Arc;

use futures::future::BoxFuture;
use tenon_control::{Event, Instance, Outcome, RepairRule};
use tenon_metrics::Metrics;
use tenon_model::{Catalog, Claim, Cluster, Kind, Name, Timestamp};
use tokio::sync::mpsc;

pub use self::karpenter::MetricsSource;
use crate::client::Client;
use crate::leadership::Leadership;

/// Which provider to run.
pub struct Cloud {
    /// Its name in metrics.
    pub name: Name,
    /// How to start it.
    pub start: Start,
}

/// Starts a provider. When the Lease is lost, every task is dropped and this is called again.
pub type Start = Box<dyn Fn(Context) -> BoxFuture<'static, anyhow::Result<Box<dyn Provider>>>>;

/// What a provider is given.
#[derive(Clone)]
pub struct Context {
    /// It writes only while this process leads.
    pub client: Client,
    /// The way to the loop. What is sent before [`Start`] returns is known to its first decision.
    pub events: Events,
    /// Nothing in the cloud may be changed, and no queue read, unless it is held.
    pub leadership: Leadership,
    /// Whether this process will never lead.
    pub dry_run: bool,
    /// For its own requests and messages.
    pub metrics: Metrics,
}

/// Tells the loop what has happened.
#[derive(Clone)]
pub struct Events(mpsc::UnboundedSender<Event>);

impl Events {
    /// A sender, and where its events arrive.
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<Event>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    /// Never blocks.
    pub fn send(&self, event: Event) {
        // Nobody listens once the process is about to exit.
        let _ = self.0.send(event);
    }
}

/// A cloud. Its futures do nothing until they are polled, and end as the actions of the same names must.
pub trait Provider: Send {
    /// Group and kind of its node class.
    fn node_class(&self) -> (Name, Name);

    /// When its nodes count as unhealthy.
    fn repair_rules(&self) -> Vec<RepairRule>;

    /// What it offers at the start.
    fn catalog(&self) -> Arc<Catalog>;

    /// Whether that is all that it sells, so that a node of any other type has drifted.
    fn is_catalog_complete(&self) -> bool {
        false
    }

    /// The kinds that are to be watched for it. Otherwise it reports its node classes itself, as events.
    fn watched_kinds(&self) -> &'static [Kind] {
        &[]
    }

    /// Sees each claim, node and pool that a watch applies or removes, also on standby.
    fn observe(&self, _event: &Event) {}

    /// Takes up what an earlier process left, once the cluster has been read and this one leads or runs dry.
    fn resume(&self, _cluster: &Cluster) {}

    /// Starts the claim's instance, or finds the one that it has.
    fn launch(&self, claim: Arc<Claim>, cluster: &Cluster) -> BoxFuture<'static, Outcome<Instance>>;

    /// Stops the claim's instance, if it has one.
    fn terminate(&self, claim: Arc<Claim>) -> BoxFuture<'static, Outcome>;

    /// Lists the instances that it runs for this cluster.
    fn list(&self, cluster: &Cluster) -> BoxFuture<'static, Outcome<Vec<(Name, Timestamp)>>>;

    /// Stops an instance that no claim accounts for.
    fn collect(&self, provider_id: Name) -> BoxFuture<'static, Outcome>;
}
