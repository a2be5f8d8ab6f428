//! The provider as the control loop's driver sees it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use tenon_control::{Event, Instance, Outcome, RepairRule};
use tenon_ec2::LaunchSpec;
use tenon_live::{Context, Provider};
use tenon_model::{Catalog, Claim, Cluster, Kind, Name, NodePool, Object, SignedDuration, Timestamp, keys};

use crate::shared::{CLASS_KIND, Shared, View};
use crate::{Machines, Options, Sdk, discovery, load_config, lock, tasks};

/// The launches of one plan share one application of the overlays.
const OVERLAY_REUSE: Duration = Duration::from_secs(1);

struct Aws {
    shared: Arc<Shared>,
    overlaid: Mutex<Option<(Instant, Arc<Catalog>)>>,
}

/// Finds the cluster in AWS, reads the catalog and checks every class once, and leaves tasks that keep them current.
pub async fn start(options: Options, context: Context) -> anyhow::Result<Box<dyn Provider>> {
    let config = load_config(None).await?;
    let sdk = Arc::new(Sdk::new(&config, context.leadership.clone(), Some(context.metrics.clone()))?);
    let cluster_info = Arc::new(discovery::cluster_info(&sdk, &context.client, &options, None).await?);
    tracing::info!(
        cluster = cluster_info.name,
        region = cluster_info.region,
        kubernetes = cluster_info.version,
        "found the cluster"
    );
    let machines = Machines::new(sdk.clone(), cluster_info.clone(), context.events.clone());
    let view = Mutex::new(View { cluster_info, ..View::default() });
    let shared = Arc::new(Shared { options, context, sdk, machines, view });
    tasks::start(&shared).await?;
    Ok(Box::new(Aws { shared, overlaid: Mutex::default() }))
}

impl Provider for Aws {
    fn node_class(&self) -> (Name, Name) {
        (CLASS_KIND.0.into(), CLASS_KIND.1.into())
    }

    fn repair_rules(&self) -> Vec<RepairRule> {
        let monitored = ["Ready", "StorageReady", "NetworkingReady", "KernelReady", "ContainerRuntimeReady"];
        let rules = monitored.map(|condition| RepairRule::new(condition, Some(false), 30));
        let drain_limit = SignedDuration::from_mins(5);
        let accelerators = RepairRule { drain_limit, ..RepairRule::new("AcceleratedHardwareReady", Some(false), 10) };
        let further = [RepairRule::new("Ready", None, 30), accelerators];
        rules.into_iter().chain(further).collect()
    }

    fn catalog(&self) -> Arc<Catalog> {
        self.shared.view().catalog.clone()
    }

    fn observe(&self, event: &Event) {
        let (machines, mut view) = (&self.shared.machines, self.shared.view());
        match event {
            Event::Applied(Object::Claim(claim))
                if (&*claim.node_class.group, &*claim.node_class.kind) == CLASS_KIND =>
            {
                machines.observe(claim);
                view.unchecked.insert(claim.name.clone());
                let replaced = view.claims.insert(claim.name.clone(), claim.clone()).filter(|old| old.uid != claim.uid);
                replaced.iter().for_each(|old| machines.forget(&old.uid));
            }
            Event::Removed(Kind::Claim, key) => {
                view.claims.remove(&key.name).iter().for_each(|old| machines.forget(&old.uid))
            }
            Event::Applied(Object::Node(node)) => drop(view.nodes.insert(node.name.clone(), node.clone())),
            Event::Removed(Kind::Node, key) => drop(view.nodes.remove(&key.name)),
            Event::Applied(Object::Pool(pool)) => {
                let earlier = view.pools.get(&pool.name);
                let terms = |it: &NodePool| (it.node_class.clone(), it.requirements.clone(), it.labels.clone());
                if earlier.is_none_or(|earlier| terms(earlier) != terms(pool)) {
                    view.pools.insert(pool.name.clone(), pool.clone());
                    view.is_catalog_stale = true;
                }
            }
            Event::Removed(Kind::Pool, key) => view.is_catalog_stale |= view.pools.remove(&key.name).is_some(),
            _ => {}
        }
    }

    fn resume(&self, _: &Cluster) {
        self.shared.machines.take_over();
        self.shared.view().is_resumed = true;
    }

    fn launch(&self, claim: Arc<Claim>, cluster: &Cluster) -> BoxFuture<'static, Outcome<Instance>> {
        if let Some(instance) = self.shared.machines.started(&claim) {
            return ready(Outcome::Done(instance)).boxed();
        }
        if let Some(outcome) = obstacle(&self.shared.view(), &claim.node_class.name) {
            return ready(outcome).boxed();
        }
        let (launch_spec, machines) = (self.launch_spec(&claim, self.overlaid(cluster)), self.shared.machines.clone());
        async move { machines.launch(launch_spec.expect("a ready class is resolved")).await }.boxed()
    }

    fn terminate(&self, claim: Arc<Claim>) -> BoxFuture<'static, Outcome> {
        let launch_spec = claim.provider_id.is_none().then(|| self.launch_spec(&claim, self.catalog())).flatten();
        self.shared.machines.clone().terminate(claim, launch_spec).boxed()
    }

    fn list(&self, _: &Cluster) -> BoxFuture<'static, Outcome<Vec<(Name, Timestamp)>>> {
        let machines = self.shared.machines.clone();
        async move { machines.list().await }.boxed()
    }

    fn collect(&self, provider_id: Name) -> BoxFuture<'static, Outcome> {
        let machines = self.shared.machines.clone();
        async move { machines.collect(&provider_id).await }.boxed()
    }
}

impl Aws {
    fn launch_spec(&self, claim: &Arc<Claim>, catalog: Arc<Catalog>) -> Option<LaunchSpec> {
        let name = claim.labels.get(keys::NODE_POOL).cloned().unwrap_or_default();
        let pool = NodePool { name, node_class: claim.node_class.clone(), ..NodePool::default() };
        let view = self.shared.view();
        let resolved = view.resolved.get(&claim.node_class.name)?.clone();
        Some(LaunchSpec::new(claim.clone(), resolved, view.cluster_info.clone(), catalog.types_for(&pool)))
    }

    /// The catalog with the prices and resources that NodeOverlays give.
    fn overlaid(&self, cluster: &Cluster) -> Arc<Catalog> {
        if cluster.overlays.is_empty() {
            return self.catalog();
        }
        let mut last = lock(&self.overlaid);
        last.take_if(|(made_at, _)| made_at.elapsed() > OVERLAY_REUSE);
        last.get_or_insert_with(|| (Instant::now(), Arc::new(self.catalog().in_force(cluster)))).1.clone()
    }
}

/// Why nothing can be launched from this class now.
fn obstacle(view: &View, name: &Name) -> Option<Outcome<Instance>> {
    let Some(stored) = view.stored.get(name).filter(|class| !class.is_deleted) else {
        return Some(Outcome::Refused(format!("EC2NodeClass {name} does not exist, or is being deleted")));
    };
    let checked =
        view.resolved.get(name).filter(|it| (&it.class.uid, it.class.generation) == (&stored.uid, stored.generation));
    match checked.filter(|_| view.is_current) {
        None => Some(Outcome::Failed(format!("EC2NodeClass {name} is being checked"))),
        Some(it) if it.is_ready() => None,
        Some(it) => {
            Some(Outcome::Refused(format!("EC2NodeClass {name} is not ready: {}", it.class.status.ready_message())))
        }
    }
}
