//! How a simulation is set up.

use tenon_control::Config;
use tenon_model::{SignedDuration, Timestamp};

/// The settings of one run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The clock's first reading. Ages of nodes and schedules of budgets are judged by it.
    pub start: Timestamp,
    /// How long to run.
    pub length: SignedDuration,
    /// Seeds every random choice.
    pub seed: u64,
    /// Tenon's own settings. The simulation sets the seed and, from the pools, the node class.
    pub tenon: Config,
    /// How long things take.
    pub delays: Delays,
    /// How fast the control plane works.
    pub throughput: Throughput,
    /// How often a spot node is interrupted, on average, in a day.
    pub interruptions_per_day: f64,
    /// Each hour, each spot price takes a random step, and stays within this share of its list price: 0.1 for ±10%.
    pub price_wander: f64,
    /// Whether to keep a [journal](crate::Simulation::journal), which grows with the run.
    pub journal: bool,
}

impl Options {
    /// The defaults for a run of this length.
    pub fn new(start: Timestamp, length: SignedDuration) -> Self {
        Self {
            start,
            length,
            seed: 1,
            tenon: Config::default(),
            delays: Delays::default(),
            throughput: Throughput::default(),
            interruptions_per_day: 0.0,
            price_wander: 0.0,
            journal: false,
        }
    }
}

/// How long things take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delays {
    /// From a Node's creation until it is ready.
    pub node_boot: SignedDuration,
    /// From a pod's binding until it is ready.
    pub pod_start: SignedDuration,
    /// From a pod's deletion until it is gone.
    pub pod_stop: SignedDuration,
    /// From a change until kube-scheduler or a workload's controller has acted on it.
    pub reaction: SignedDuration,
    /// From one of Tenon's requests until its answer.
    pub request: SignedDuration,
    /// From Tenon's asking for a plan until it has one.
    pub plan: SignedDuration,
    /// From a change until Tenon's watch shows it.
    pub watch: SignedDuration,
}

impl Default for Delays {
    fn default() -> Self {
        Self {
            node_boot: SignedDuration::from_secs(30),
            pod_start: SignedDuration::from_secs(5),
            pod_stop: SignedDuration::from_secs(3),
            reaction: SignedDuration::from_millis(200),
            request: SignedDuration::from_millis(50),
            plan: SignedDuration::from_millis(500),
            watch: SignedDuration::from_millis(100),
        }
    }
}

/// A limit on how fast the workloads' controllers create pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Throughput {
    /// The lasting rate.
    pub pods_per_second: f64,
    /// How many may be created at once after a quiet time.
    pub burst: u32,
}

impl Default for Throughput {
    fn default() -> Self {
        Self { pods_per_second: 9.0, burst: 30 }
    }
}
