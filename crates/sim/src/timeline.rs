//! What happens to a cluster from outside.

use tenon_control::{Event, NodePoolState};
use tenon_model::{Key, Kind, Labels, Money, Name, Object, OfferingId, Pod, SignedDuration, keys};

/// Incidents, each at a time since the start. Those of one moment keep the order in which they were given.
#[derive(Clone, Debug, Default)]
pub struct Timeline(Vec<(SignedDuration, Incident)>);

impl Timeline {
    /// The incidents, earliest first.
    pub fn incidents(&self) -> &[(SignedDuration, Incident)] {
        &self.0
    }

    pub(crate) fn into_incidents(self) -> Vec<(SignedDuration, Incident)> {
        self.0
    }
}

impl Extend<(SignedDuration, Incident)> for Timeline {
    fn extend<I: IntoIterator<Item = (SignedDuration, Incident)>>(&mut self, incidents: I) {
        self.0.extend(incidents);
        self.0.sort_by_key(|(at, _)| *at);
    }
}

impl FromIterator<(SignedDuration, Incident)> for Timeline {
    fn from_iter<I: IntoIterator<Item = (SignedDuration, Incident)>>(incidents: I) -> Self {
        let mut timeline = Self::default();
        timeline.extend(incidents);
        timeline
    }
}

/// One thing that happens. A workload is named `namespace/name`, or `name` if only one namespace has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Incident {
    /// A Deployment or StatefulSet is scaled.
    Scale {
        /// Its name.
        workload: Name,
        /// How many pods it wants from now on.
        replicas: u32,
    },
    /// A new version is rolled out.
    Rollout {
        /// The Deployment, or `None` for all of them.
        deployment: Option<Name>,
        /// What its CPU requests are multiplied by.
        cpu: f64,
        /// What its memory requests are multiplied by.
        memory: f64,
    },
    /// A Job is created.
    Job(Box<Job>),
    /// The cloud refuses to launch these offerings for a time.
    StockOut {
        /// Which.
        offerings: Offerings,
        /// How long.
        length: SignedDuration,
    },
    /// The cloud announces that it takes spot instances back, and does so two minutes later.
    Interruption(Victims),
    /// List prices change, also for the nodes that run.
    Price {
        /// Of which offerings.
        offerings: Offerings,
        /// To what.
        price: NewPrice,
    },
    /// Tenon is killed, and starts again from what the cluster holds.
    Restart {
        /// Whether the requests that it had sent are lost rather than carried out.
        loses_requests: bool,
    },
    /// The instance of this node stops without notice. The Node stays, and is no longer ready.
    Crash(Name),
    /// An operator pauses voluntary disruption, or resumes it.
    Pause(bool),
    /// Tenon's watches break, and show what it missed after this long.
    WatchOutage(SignedDuration),
    /// The provider tells Tenon something, such as a drift or a warning.
    Tell(Box<Event>),
    /// Someone other than the running Tenon writes this pool's NodePoolState, which counts from the next restart.
    StoreState(Name, Box<NodePoolState>),
    /// An object is created or replaced, such as a policy or a pool. A new pod adds a replica to its workload.
    Apply(Object),
    /// An object vanishes, whatever its finalizers. A pod takes a replica of its workload with it.
    Remove(Kind, Key),
}

/// Pods that run for a time and finish. One that is evicted is replaced, after a back-off, by one that starts over.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// Gives the pods their namespace, labels, shape and annotations, and the start of their names.
    pub template: Pod,
    /// How many pods, all at once.
    pub pods: u32,
    /// How long each runs.
    pub runs_for: SignedDuration,
}

/// Some of the catalog's offerings. `None` matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offerings {
    /// The instance type.
    pub instance_type: Option<Name>,
    /// The zone.
    pub zone: Option<Name>,
    /// `spot`, `on-demand` or `reserved`.
    pub capacity_type: Option<Name>,
}

impl Offerings {
    pub(crate) fn include(&self, offering: &OfferingId) -> bool {
        self.accept([Some(&offering.instance_type), Some(&offering.zone), Some(&offering.capacity_type)])
    }

    pub(crate) fn include_node(&self, labels: &Labels) -> bool {
        self.accept([keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].map(|key| labels.well_known(key)))
    }

    fn accept(&self, values: [Option<&Name>; 3]) -> bool {
        let wanted = [&self.instance_type, &self.zone, &self.capacity_type];
        wanted.into_iter().zip(values).all(|(wanted, value)| wanted.is_none() || wanted.as_ref() == value)
    }
}

impl std::fmt::Display for Offerings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [kind, zone, capacity] = [&self.instance_type, &self.zone, &self.capacity_type].map(Option::as_deref);
        let (kind, zone) = (kind.unwrap_or("any instance type"), zone.unwrap_or("any zone"));
        write!(f, "{kind} in {zone} as {}", capacity.unwrap_or("any capacity type"))
    }
}

/// Which instances are interrupted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Victims {
    /// That of this node of the starting cluster, if it still runs.
    Node(Name),
    /// Up to so many spot instances of these offerings, picked at random.
    Spot(Offerings, u32),
}

/// A new list price.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NewPrice {
    /// So much an hour.
    Hourly(Money),
    /// The catalog's price times this.
    Times(f64),
}
