//! Simulated machines: an instance is a Node object, which something else makes ready.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tenon_control::{Config, Instance, Outcome, RepairRule};
use tenon_model::{Catalog, Claim, Cluster, Key, Kind, Name, Node, Object, Timestamp, keys};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::{Cloud, Context, Provider, kwok_node};
use crate::actions::settle;
use crate::client::{ApiError, Client, unless_absent};
use crate::decode::SharedDecoder;
use crate::{paths, takeover};

const RETRY_PAUSE: Duration = Duration::from_secs(2);
const CLASS_LABEL: &str = "karpenter.kwok.sh/kwoknodeclass";
/// kwok's cloud is the API server, where a burst of launches would queue ahead of every other write.
const CALLS_AT_ONCE: usize = 16;

#[derive(Clone)]
struct Kwok {
    client: Client,
    decoder: SharedDecoder,
    catalog: Arc<Catalog>,
    calls: Arc<Semaphore>,
    /// By claim name.
    booting: Arc<Mutex<BTreeMap<Name, Boot>>>,
}

/// A Node that waits out its class's registration delay. Dropping `_cancel` calls it off.
struct Boot {
    _cancel: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Cloud {
    /// The kwok provider: Node objects with nothing behind them, of these instance types.
    pub fn kwok(catalog: Catalog) -> Self {
        let catalog = Arc::new(catalog);
        Self { name: "kwok".into(), start: Box::new(move |context| start(catalog.clone(), context).boxed()) }
    }
}

async fn start(catalog: Arc<Catalog>, Context { client, .. }: Context) -> anyhow::Result<Box<dyn Provider>> {
    takeover::require_served(&client, &[paths::collection(Kind::NodeClass)]).await?;
    let calls = Arc::new(Semaphore::new(CALLS_AT_ONCE));
    Ok(Box::new(Kwok { client, decoder: SharedDecoder::new(), catalog, calls, booting: Arc::default() }))
}

impl Provider for Kwok {
    fn node_class(&self) -> (Name, Name) {
        ("karpenter.kwok.sh".into(), "KWOKNodeClass".into())
    }

    fn repair_rules(&self) -> Vec<RepairRule> {
        Config::default().repair_rules
    }

    fn catalog(&self) -> Arc<Catalog> {
        self.catalog.clone()
    }

    fn is_catalog_complete(&self) -> bool {
        true
    }

    fn watched_kinds(&self) -> &'static [Kind] {
        &[Kind::NodeClass]
    }

    fn resume(&self, cluster: &Cluster) {
        let was_booting = |claim: &&Arc<Claim>| {
            claim.provider_id == Some(kwok_node::provider_id(claim))
                && !claim.is("Registered")
                && claim.deleted_at.is_none()
                && cluster.node_of(claim).is_none()
        };
        let catalog = self.catalog.in_force(cluster);
        for claim in cluster.claims().values().filter(was_booting) {
            if let Some(instance) = kwok_node::cheapest_instance(claim, &catalog) {
                self.boot_later(claim.clone(), instance, remaining_delay(claim, cluster));
            }
        }
    }

    fn launch(&self, claim: Arc<Claim>, cluster: &Cluster) -> BoxFuture<'static, Outcome<Instance>> {
        if let Some(node) = cluster.nodes().get(&claim.name) {
            return std::future::ready(adopt(&claim, node)).boxed();
        }
        let (kwok, delay) = (self.clone(), remaining_delay(&claim, cluster));
        let instance = kwok_node::cheapest_instance(&claim, &self.catalog.in_force(cluster));
        settle(async move {
            let _turn = kwok.calls.acquire().await;
            let Some(instance) = instance else {
                return Ok(Outcome::Blocked("no available offering meets the claim's requirements".into()));
            };
            if delay.is_zero() {
                return kwok.create_node(&claim, &instance).await;
            }
            kwok.boot_later(claim, instance.clone(), delay);
            Ok(Outcome::Done(instance))
        })
    }

    fn terminate(&self, claim: Arc<Claim>) -> BoxFuture<'static, Outcome> {
        let kwok = self.clone();
        settle(async move {
            let boot = kwok.booting().remove(&claim.name).map(|boot| boot.task);
            if let Some(task) = boot {
                // It may be creating the Node just now.
                let _ = task.await;
            }
            kwok.delete_node(&claim.provider_id.clone().unwrap_or_else(|| kwok_node::provider_id(&claim))).await
        })
    }

    fn list(&self, cluster: &Cluster) -> BoxFuture<'static, Outcome<Vec<(Name, Timestamp)>>> {
        let now = Timestamp::now();
        // Other tools make kwok nodes too. As with a cloud's tags, only the labels of a launch make one Tenon's.
        let was_launched = |node: &Node| {
            node.provider_id.as_ref().is_some_and(|id| id.starts_with(kwok_node::ID_PREFIX))
                && [keys::NODE_POOL, CLASS_LABEL].iter().all(|key| node.labels.get(key).is_some())
        };
        let nodes = cluster.nodes().values().filter(|node| was_launched(node) || cluster.claim_of(node).is_some());
        let mut instances: BTreeMap<_, _> =
            nodes.filter_map(|node| Some((node.provider_id.clone()?, node.created_at.unwrap_or(now)))).collect();
        for (name, _) in self.booting().iter().filter(|(_, boot)| !boot.task.is_finished()) {
            instances.entry(format!("{}{name}", kwok_node::ID_PREFIX).into()).or_insert(now);
        }
        std::future::ready(Outcome::Done(instances.into_iter().collect())).boxed()
    }

    fn collect(&self, provider_id: Name) -> BoxFuture<'static, Outcome> {
        let kwok = self.clone();
        settle(async move { kwok.delete_node(&provider_id).await })
    }
}

impl Kwok {
    async fn delete_node(&self, id: &Name) -> Result<Outcome, ApiError> {
        let Some(name) = id.strip_prefix(kwok_node::ID_PREFIX) else {
            return Ok(Outcome::Refused(format!("{id} is not a kwok instance")));
        };
        let _turn = self.calls.acquire().await;
        let node = self.find_node(name).await?;
        if let Some(node) = node.filter(|node| node.provider_id.as_ref() == Some(id) && node.deleted_at.is_none()) {
            unless_absent(self.client.delete(&node_path(name), Some(&node.uid)).await)?;
        }
        Ok(Outcome::Gone)
    }

    async fn create_node(&self, claim: &Claim, instance: &Instance) -> Result<Outcome<Instance>, ApiError> {
        match self.client.post(&paths::collection(Kind::Node), &kwok_node::node(claim, instance)).await {
            Ok(_) => Ok(Outcome::Done(instance.clone())),
            Err(error) if error.code() == Some(409) => {
                self.find_node(&claim.name).await?.map(|node| adopt(claim, &node)).ok_or(error)
            }
            Err(error) => Err(error),
        }
    }

    fn boot_later(&self, claim: Arc<Claim>, instance: Instance, mut delay: Duration) {
        let mut booting = self.booting();
        booting.retain(|_, boot| !boot.task.is_finished());
        booting.entry(claim.name.clone()).or_insert_with(|| {
            let (kwok, (_cancel, mut cancelled)) = (self.clone(), oneshot::channel());
            let task = tokio::spawn(async move {
                while timeout(delay, &mut cancelled).await.is_err() {
                    let Err(error) = kwok.create_node(&claim, &instance).await else { return };
                    tracing::warn!(claim = &*claim.name, %error, "cannot create the Node");
                    if error.is_final() {
                        return;
                    }
                    delay = RETRY_PAUSE;
                }
            });
            Boot { _cancel, task }
        });
    }

    async fn find_node(&self, name: &str) -> Result<Option<Arc<Node>>, ApiError> {
        let Some(json) = self.client.find(&node_path(name)).await? else { return Ok(None) };
        match self.decoder.decode(Kind::Node, &json).map_err(ApiError::unanswered)? {
            Object::Node(node) => Ok(Some(node)),
            _ => Ok(None),
        }
    }

    fn booting(&self) -> MutexGuard<'_, BTreeMap<Name, Boot>> {
        self.booting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The outcome of a launch that finds a Node with the claim's name.
fn adopt(claim: &Claim, node: &Node) -> Outcome<Instance> {
    if node.provider_id == Some(kwok_node::provider_id(claim)) {
        Outcome::Done(kwok_node::instance_of(claim, node))
    } else {
        Outcome::Refused(format!("another machine's Node is named {}", node.name))
    }
}

fn remaining_delay(claim: &Claim, cluster: &Cluster) -> Duration {
    let delay = cluster.node_classes.get(&claim.node_class.name).map(|class| class.registration_delay);
    let passed = claim.since("Launched").map(|launched| Timestamp::now().duration_since(launched));
    delay.unwrap_or_default().saturating_sub(passed.unwrap_or_default()).try_into().unwrap_or_default()
}

fn node_path(name: &str) -> String {
    paths::object(Kind::Node, &Key::new("", name))
}
