//! What is wrong with a run's options or timeline.

use tenon_model::{Name, Object, SignedDuration};

use crate::{Incident, NewPrice, Offerings, Options};

const LONGEST_RUN: SignedDuration = SignedDuration::from_hours(366 * 24);
/// As many as Kubernetes supports in a whole cluster.
const MOST_PODS: u32 = 150_000;
const LARGEST_FACTOR: f64 = 1000.0;

/// Why a simulation cannot start, or an incident cannot happen.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The timeline names a workload that the cluster lacks.
    #[error("the timeline names the workload {0}, which is not in the cluster")]
    UnknownWorkload(Name),
    /// The timeline names a workload that several namespaces have.
    #[error("the timeline names the workload {0}, which could be {1}; write namespace/name")]
    AmbiguousWorkload(Name, String),
    /// The timeline rolls out a workload of another kind.
    #[error("the timeline rolls out {0}, which is a {1}; only a Deployment can be rolled out")]
    NotADeployment(Name, Name),
    /// The timeline names a node that the cluster lacks.
    #[error("the timeline interrupts the node {0}, which is not in the cluster")]
    UnknownNode(Name),
    /// The timeline names offerings that the catalog lacks.
    #[error("the timeline names {0}, which the catalog does not offer")]
    UnknownOffering(Offerings),
    /// A number is out of range.
    #[error("{0}")]
    OutOfRange(&'static str),
}

impl Options {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let is_sane = |length: &SignedDuration| (SignedDuration::ZERO..=LONGEST_RUN).contains(length);
        let (delays, rate) = (self.delays, self.throughput.pods_per_second);
        let delays = [
            delays.node_boot,
            delays.pod_start,
            delays.pod_stop,
            delays.reaction,
            delays.request,
            delays.plan,
            delays.watch,
        ];
        require(self.length.as_secs() > 0 && is_sane(&self.length), "a run must last from 1 second to 366 days")?;
        require(self.start.checked_add(LONGEST_RUN * 3).is_ok(), "the run starts too far in the future")?;
        require(delays.iter().all(is_sane), "a delay must be from 0 to 366 days")?;
        require((0.001..=1e6).contains(&rate), "pods per second must be from 0.001 to 1,000,000")?;
        require((0.0..=1440.0).contains(&self.interruptions_per_day), "interruptions per day must be from 0 to 1,440")?;
        require((0.0..1.0).contains(&self.price_wander), "prices must wander by at least 0% and less than 100%")
    }
}

impl Incident {
    pub(crate) fn check_numbers(&self) -> Result<(), Error> {
        let is_factor = |factor: &f64| *factor > 0.0 && *factor <= LARGEST_FACTOR;
        match self {
            Incident::Scale { replicas, .. } => check_replicas(*replicas),
            Incident::Apply(Object::Deployment(deployment)) => check_replicas(deployment.replicas),
            Incident::Rollout { cpu, memory, .. } => {
                require(is_factor(cpu) && is_factor(memory), "a rollout's factors must be above 0 and at most 1,000")
            }
            Incident::Job(job) => {
                require(job.pods <= MOST_PODS, "a Job can have at most 150,000 pods")?;
                require(!job.runs_for.is_negative(), "a Job cannot run for a negative time")
            }
            Incident::StockOut { length, .. } => {
                require(!length.is_negative(), "a stock-out cannot last a negative time")
            }
            Incident::Price { price: NewPrice::Times(factor), .. } => {
                require(is_factor(factor), "a price's factor must be above 0 and at most 1,000")
            }
            Incident::Price { price: NewPrice::Hourly(price), .. } => {
                require((0.0..=1e6).contains(&price.dollars()), "a price must be from $0 to $1,000,000 an hour")
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn check_replicas(replicas: u32) -> Result<(), Error> {
    require(replicas <= MOST_PODS, "a workload can have at most 150,000 replicas")
}

pub(crate) fn require(holds: bool, rule: &'static str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::OutOfRange(rule)) }
}
