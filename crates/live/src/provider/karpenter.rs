//! A Karpenter as the provider. It launches and terminates by the claims alone, so all that is left is the catalog.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Context as _;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use http::Uri;
use serde_json::Value;
use tenon_api::{Decoder, RESOURCES};
use tenon_catalog::{Offer, Quotes, beside_karpenter};
use tenon_control::{Event, Instance, Outcome, RepairRule};
use tenon_model::{Catalog, Claim, Cluster, Kind, Name, Node, Object, OfferingId, Timestamp, keys};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::{Cloud, Context, Provider};
use crate::client::Client;
use crate::paths;

const REFRESH: Duration = Duration::from_mins(5);
/// Nodes of new types come in bursts.
const SHORTEST_REFRESH: Duration = Duration::from_secs(5);
const SCRAPE_LIMIT: Duration = Duration::from_secs(20);
/// Quotes are used for so many refreshes after Karpenter last gave any.
const MOST_MISSES: u32 = 12;
const RUNNING_KARPENTERS: &str =
    "labelSelector=app.kubernetes.io/name%3Dkarpenter&fieldSelector=status.phase%3DRunning";

/// What is known without credentials of a cluster's instance types.
type Offerer = dyn Fn(&Cluster) -> anyhow::Result<Offer> + Send + Sync;

/// Where Karpenter's metrics are.
#[derive(Clone, Debug)]
pub enum MetricsSource {
    /// At this URL.
    At(Uri),
    /// On its pods in these namespaces. Whoever may make a pod there can set prices.
    PodsIn(BTreeSet<Name>),
}

#[derive(Clone, Default)]
struct Karpenter {
    sample: Arc<Mutex<Sample>>,
    news: Arc<Notify>,
}

/// The pools, and a node of each kind that the cluster has had.
#[derive(Default)]
struct Sample {
    cluster: Cluster,
    kinds: BTreeSet<(Option<Name>, OfferingId)>,
    is_complete: bool,
}

impl Cloud {
    /// The Karpenter that runs in the cluster.
    pub fn karpenter(offerer: Arc<Offerer>, metrics: MetricsSource) -> Self {
        let start = move |context: Context| {
            let karpenter = Karpenter::default();
            // No step is planned before the first catalog.
            context.events.send(Event::Stale(true));
            tokio::spawn(karpenter.clone().keep_catalog(context, offerer.clone(), metrics.clone()));
            ready(Ok(Box::new(karpenter) as Box<dyn Provider>)).boxed()
        };
        Self { name: "karpenter".into(), start: Box::new(start) }
    }
}

impl Provider for Karpenter {
    fn node_class(&self) -> (Name, Name) {
        Default::default()
    }

    fn repair_rules(&self) -> Vec<RepairRule> {
        Vec::new()
    }

    fn catalog(&self) -> Arc<Catalog> {
        Arc::default()
    }

    fn observe(&self, event: &Event) {
        let mut sample = self.sample();
        let is_news = match event {
            Event::Applied(Object::Node(node)) => sample.add_node(node),
            Event::Applied(Object::Pool(pool)) => {
                let known = sample.cluster.pools.insert(pool.name.clone(), pool.clone());
                known.is_none_or(|it| (&it.requirements, &it.node_class) != (&pool.requirements, &pool.node_class))
            }
            Event::Removed(Kind::Pool, key) => sample.cluster.pools.remove(&key.name).is_some(),
            _ => false,
        };
        if is_news && sample.is_complete {
            self.news.notify_one();
        }
    }

    fn resume(&self, _: &Cluster) {
        self.sample().is_complete = true;
        self.news.notify_one();
    }

    fn launch(&self, _: Arc<Claim>, _: &Cluster) -> BoxFuture<'static, Outcome<Instance>> {
        left_to_karpenter()
    }

    fn terminate(&self, _: Arc<Claim>) -> BoxFuture<'static, Outcome> {
        left_to_karpenter()
    }

    fn list(&self, _: &Cluster) -> BoxFuture<'static, Outcome<Vec<(Name, Timestamp)>>> {
        left_to_karpenter()
    }

    fn collect(&self, _: Name) -> BoxFuture<'static, Outcome> {
        left_to_karpenter()
    }
}

impl Karpenter {
    async fn keep_catalog(self, Context { client, events, .. }: Context, offerer: Arc<Offerer>, source: MetricsSource) {
        let (mut quotes, mut misses, mut sent, mut said) = (Quotes::default(), 0, None, String::new());
        self.news.notified().await;
        loop {
            let fresh = scrape(&client, &source).await;
            misses = if fresh.is_empty() { misses + 1 } else { 0 };
            if misses == 0 || misses > MOST_MISSES {
                quotes = fresh;
            }
            let mut cluster = self.sample().cluster.clone();
            add_node_classes(&client, &mut cluster).await;
            let note = match offerer(&cluster) {
                Ok((listed, note)) => {
                    let catalog = Arc::new(beside_karpenter(listed, &cluster, &quotes));
                    if sent.replace(catalog.clone()).is_none_or(|sent| sent != catalog) {
                        events.send(Event::Catalog(catalog));
                        events.send(Event::Stale(false));
                    }
                    if quotes.is_empty() {
                        note
                    } else {
                        "Prices and stock are those of Karpenter's metrics.".to_owned()
                    }
                }
                Err(error) => format!("There is no catalog, so no step is planned anew: {error:#}"),
            };
            if !note.is_empty() && note != said {
                tracing::info!("{note}");
            }
            said = note;
            sleep(SHORTEST_REFRESH).await;
            let _ = timeout(REFRESH, self.news.notified()).await;
        }
    }

    fn sample(&self) -> MutexGuard<'_, Sample> {
        self.sample.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sample {
    /// Returns whether the node is the first of its kind.
    fn add_node(&mut self, node: &Arc<Node>) -> bool {
        let pool = node.labels.get(keys::NODE_POOL).cloned();
        // A node that is starting lacks labels and devices.
        let is_whole = node.ready && (pool.is_none() || node.labels.has(keys::INITIALIZED, "true"));
        let is_first = OfferingId::of(&node.labels).is_some_and(|id| is_whole && self.kinds.insert((pool, id)));
        if is_first {
            self.cluster.apply(Object::Node(node.clone()));
        }
        is_first
    }
}

/// The node classes whose settings shape the catalog, where the cluster has any.
async fn add_node_classes(client: &Client, cluster: &mut Cluster) {
    let mut decoder = Decoder::default();
    for resource in RESOURCES.iter().filter(|resource| resource.read_by_provider) {
        let path = format!("{}/{}", paths::group(resource.api_version), resource.plural);
        let add = |json: &str| decoder.decode(resource, json).into_iter().for_each(|it| cluster.apply(it.object));
        if let Some(error) = client.list(&path, add).await.err().filter(|error| error.code() != Some(404)) {
            tracing::warn!(%error, "cannot list {}, so new nodes are taken to have the default settings", resource.plural);
        }
    }
}

/// The quotes of the first replica that has any.
async fn scrape(client: &Client, source: &MetricsSource) -> Quotes {
    let mut urls = Vec::new();
    match source {
        MetricsSource::At(url) => urls.push(url.clone()),
        MetricsSource::PodsIn(namespaces) => {
            for namespace in namespaces {
                let path = format!("/api/v1/namespaces/{namespace}/pods?{RUNNING_KARPENTERS}");
                let _ = client.list(&path, |json| urls.extend(metrics_url(json))).await;
            }
        }
    }
    for url in urls {
        match timeout(SCRAPE_LIMIT, fetch(&url)).await.context("no answer in time").flatten() {
            Ok(page) => match Quotes::read(&page) {
                quotes if quotes.is_empty() => {}
                quotes => return quotes,
            },
            Err(error) => tracing::warn!(%url, error = format!("{error:#}"), "cannot read Karpenter's metrics"),
        }
    }
    Quotes::default()
}

fn metrics_url(pod: &str) -> Option<Uri> {
    let pod: Value = serde_json::from_str(pod).ok()?;
    let mut ports = pod["spec"]["containers"].as_array()?.iter().filter_map(|it| it["ports"].as_array()).flatten();
    let port = ports.find(|port| port["name"] == "http-metrics")?["containerPort"].as_u64()?;
    let address = std::net::SocketAddr::new(pod["status"]["podIP"].as_str()?.parse().ok()?, port.try_into().ok()?);
    format!("http://{address}/metrics").parse().ok()
}

/// A client of its own sends none of the cluster's credentials.
async fn fetch(url: &Uri) -> anyhow::Result<String> {
    let mut origin = url.clone().into_parts();
    let path = origin.path_and_query.replace("/".parse()?).context("no path")?;
    let client = kube::Client::try_from(kube::Config::new(Uri::from_parts(origin)?))?;
    Ok(client.request_text(http::Request::get(path.as_str()).body(Vec::new())?).await?)
}

fn left_to_karpenter<T: Send + 'static>() -> BoxFuture<'static, Outcome<T>> {
    ready(Outcome::Refused("instances are Karpenter's".to_owned())).boxed()
}
