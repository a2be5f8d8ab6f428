//! Karpenter's metrics and Tenon's own, in Prometheus' text format and free of I/O.
//!
//! Counts and timings are gathered from the loop's events, facts and actions. Gauges are worked out from the cluster at
//! each scrape, so that no series outlives its node or pod.
//!
//! Only a leader exports Karpenter's names for the cluster. Dashboards sum them, and a standby or a dry run beside
//! Karpenter would double every figure.

mod actions;
mod changes;
mod facts;
mod gauges;
mod ledger;
mod names;
mod page;
mod summary;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tenon_control::{Answer, Event, Fact, Learned, Outcome};
use tenon_model::{Catalog, Cluster, Key, Name, Plan, Timestamp};

use crate::changes::Fleet;
use crate::ledger::Ledger;

/// The media type of [`Metrics::render`]. It is the format that Karpenter serves.
pub const CONTENT_TYPE: &str = prometheus_client::encoding::prometheus_text::CONTENT_TYPE;

/// What is fixed for the life of the process.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// `karpenter`, `aws` or `kwok`.
    pub provider: Name,
    /// Whether a Karpenter runs too, and exports its own series.
    pub beside_karpenter: bool,
    /// Whether the loop only plans and reports.
    pub dry_run: bool,
    /// Whether to leave out the series of single pods and nodes.
    pub hides_cluster_state: bool,
}

/// A handle to the metrics of one process. Clones share them.
#[derive(Clone, Debug)]
pub struct Metrics(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    status: Status,
    ledger: Ledger,
    fleet: Fleet,
    /// By node class, the actions that the cloud has been asked about, each with the code of its refusal.
    trials: BTreeMap<String, Vec<(&'static str, Option<String>)>>,
}

/// What the gauges need besides the cluster.
#[derive(Clone, Debug, Default)]
struct Status {
    options: Options,
    started_at: Timestamp,
    is_leading: bool,
    is_synced: bool,
    is_paused: bool,
    has_rival: bool,
    stale_since: Option<Timestamp>,
    catalog: Arc<Catalog>,
    /// The latest plan for the whole cluster, and when it came.
    plan: Option<(Timestamp, Arc<Plan>)>,
    /// What could be saved in each pool that is only observed.
    observed: BTreeMap<Name, tenon_model::Money>,
    /// What each pool has learned from its demand.
    learned: BTreeMap<Name, Arc<Learned>>,
    /// The pods for which the latest plan of any kind had no node.
    unschedulable: Arc<[Key]>,
}

impl Status {
    /// Whether this process is the one that changes the cluster.
    fn acts(&self) -> bool {
        self.is_leading && !self.options.dry_run
    }

    /// Whether it exports the series that have Karpenter's names.
    fn replaces_karpenter(&self) -> bool {
        self.acts() && !self.options.beside_karpenter
    }
}

impl Metrics {
    /// The metrics of a process that starts now, and does not lead yet.
    pub fn new(now: Timestamp, options: Options) -> Self {
        let status = Status { options, started_at: now, ..Status::default() };
        Self(Arc::new(Mutex::new(State {
            status,
            ledger: Ledger::default(),
            fleet: Fleet::default(),
            trials: BTreeMap::new(),
        })))
    }

    /// Notes whether this process holds the Lease, or needs none.
    pub fn set_leading(&self, leading: bool) {
        self.state().status.is_leading = leading;
    }

    /// Takes in an event that the loop has not handled yet, so that `cluster` shows what it changes.
    pub fn observe(&self, now: Timestamp, event: &Event, cluster: &Cluster) {
        self.state().observe(now, event, cluster);
    }

    /// Counts something that the loop has done.
    pub fn record(&self, now: Timestamp, fact: &Fact, cluster: &Cluster) {
        self.state().record(now, fact, cluster);
    }

    /// Notes that an action of this name, such as `Evict`, waits or runs.
    pub fn started(&self, action: &'static str) {
        self.state().ledger.add(&names::QUEUE_DEPTH, [action], 1.0);
    }

    /// Notes how an action ended that was [`Self::started`].
    pub fn finished(&self, action: &'static str, outcome: &Outcome<Answer>, took: Duration) {
        self.state().finish(action, outcome, took.as_secs_f64());
    }

    /// Counts a message from the interruption queue, with Karpenter's word for its kind.
    pub fn message_received(&self, kind: &'static str, queued_for: Option<Duration>) {
        let ledger = &mut self.state().ledger;
        ledger.count(&names::MESSAGES_RECEIVED, [kind]);
        queued_for.into_iter().for_each(|wait| ledger.time(&names::MESSAGE_WAIT, [], wait.as_secs_f64()));
    }

    /// Counts a message that was deleted from the interruption queue.
    pub fn message_deleted(&self) {
        self.state().ledger.count(&names::MESSAGES_DELETED, []);
    }

    /// Times one request to the cloud's API, such as `CreateFleet`.
    pub fn called_cloud(&self, operation: &'static str, took: Duration, error_code: Option<&str>) {
        let ledger = &mut self.state().ledger;
        ledger.time(&names::CLOUD_REQUEST_TIME, [operation], took.as_secs_f64());
        error_code.into_iter().for_each(|code| ledger.count(&names::CLOUD_REQUEST_ERRORS, [operation, code]));
    }

    /// The cloud's dry runs for a node class have ended: each action, with the code of its refusal.
    pub fn tried_in_cloud(&self, class: &str, answers: Vec<(&'static str, Option<String>)>) {
        self.state().trials.insert(class.to_owned(), answers);
    }

    /// The answer to a scrape. It is long work for a large cluster, and blocks no other method meanwhile.
    pub fn render(&self, now: Timestamp, cluster: Cluster) -> String {
        let (status, mut ledger) = {
            let state = self.state();
            (state.status.clone(), state.ledger.clone())
        };
        for (class, answers) in &self.state().trials {
            for (action, code) in answers {
                ledger.add(&names::CLOUD_TRIAL, [class, action, code.as_deref().unwrap_or("")], code.is_none().into());
            }
        }
        gauges::add(&mut ledger, &status, &cluster, now);
        ledger.retain(|metric, _| status.replaces_karpenter() || metric.is_for_every_replica());
        let summaries = ledger.summaries(now);
        page::encode(move |page| ledger.write(page).and(gauges::write(page, &status, &cluster, now))) + &summaries
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The name of every metric, without the suffixes of histograms and summaries.
pub fn names() -> impl Iterator<Item = &'static str> {
    names::ALL.iter().map(|metric| metric.name)
}

/// The seconds from `start` to `now`. A clock that is behind the API server's gives 0.
fn seconds_since(start: Timestamp, now: Timestamp) -> f64 {
    now.duration_since(start).as_secs_f64().max(0.0)
}

/// A well-known label's value, or an empty one, which Prometheus takes for no label.
fn label<'a>(labels: &'a tenon_model::Labels, key: &str) -> &'a str {
    labels.well_known(key).map_or("", |value| value)
}
