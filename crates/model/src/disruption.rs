//! What forbids the voluntary disruption of a node or pod.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use crate::{
    Cluster, ConsolidationPolicy, DisruptionReason, Machine, NodePool, Pdb, Pod, Protection, SelectorIndex, Settings,
    keys,
};

/// Why a plan keeps a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum KeptReason {
    /// No NodePool owns it.
    Unmanaged,
    /// Its pool has a fixed number of replicas.
    StaticPool,
    /// It is still starting.
    NotInitialized,
    /// It is being deleted, and something holds that up.
    Deleting,
    /// An annotation on it or on one of its pods.
    DoNotDisrupt,
    /// A PodDisruptionBudget allows no eviction, or several select one pod.
    PodDisruptionBudget,
    /// Nothing would recreate one of its pods.
    UnownedPod,
    /// One of its pods has a constraint that Tenon does not model.
    UnmodelledPod,
    /// One of its pods could not be read.
    MalformedPod,
    /// Its pool's consolidation policy.
    ConsolidationPolicy,
    /// Its pool's `consolidateAfter`.
    ConsolidateAfter,
    /// It is younger than `minNodeLifetime`.
    MinNodeLifetime,
    /// Its pool's disruption budget allows nothing now.
    Budget,
    /// The caller asked to leave it alone, or a pod is nominated to it.
    Busy,
    /// One of its pods has nowhere else to go.
    NoRoom,
    /// Replacing it would save too little to repay the restarts.
    NotWorthIt,
    /// It takes pods from elsewhere.
    Destination,
    /// Nothing cheaper was found for its pods.
    Cheapest,
}

impl KeptReason {
    /// Its name in output.
    pub fn name(self) -> String {
        format!("{self:?}")
    }

    /// Whether it stands in the way of a saving, rather than there being none to have.
    pub fn is_blocker(self) -> bool {
        !matches!(self, Self::NotWorthIt | Self::Destination | Self::Cheapest)
    }
}

/// A reason to leave a node or pod running.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    /// The rule.
    pub reason: KeptReason,
    /// The rule applied to this case, naming the objects.
    pub message: String,
    /// When it ends by itself, if that is known.
    pub until: Option<Timestamp>,
}

impl Hold {
    /// A hold with no known end.
    pub fn new(reason: KeptReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), until: None }
    }

    fn timed(reason: KeptReason, message: String, until: Timestamp) -> Self {
        Self { reason, message: format!("{message} until {until}"), until: Some(until) }
    }
}

/// The rules of voluntary disruption, for one cluster at one moment. NodePool budgets are [`NodePool`]'s own.
#[derive(Debug)]
pub struct DisruptionRules<'a> {
    cluster: &'a Cluster,
    now: Timestamp,
    pdbs: FxHashMap<&'a str, (SelectorIndex<'a>, Vec<&'a Pdb>)>,
    derived_allowances: FxHashMap<&'a crate::Key, u32>,
}

impl<'a> DisruptionRules<'a> {
    /// Indexes the cluster's PodDisruptionBudgets.
    pub fn new(cluster: &'a Cluster, now: Timestamp) -> Self {
        let mut rules = Self { cluster, now, pdbs: FxHashMap::default(), derived_allowances: FxHashMap::default() };
        for pdb in cluster.pdbs.values() {
            let Some(selector) = &pdb.selector else { continue };
            let (index, pdbs) = rules.pdbs.entry(&pdb.key.namespace).or_default();
            index.push(selector);
            pdbs.push(pdb);
        }
        if cluster.pdbs.values().any(|pdb| pdb.disruptions_allowed.is_none()) {
            rules.derive_allowances();
        }
        rules
    }

    /// Why the machine may not be consolidated, if anything forbids it.
    pub fn hold(&self, machine: &Machine, settings: &Settings) -> Option<Hold> {
        let Some(pool) = machine.pool else {
            let message = match machine.labels.get(keys::NODE_POOL) {
                Some(pool) => format!("its NodePool {pool} does not exist"),
                None => "no NodePool owns it".to_owned(),
            };
            return Some(Hold::new(KeptReason::Unmanaged, message));
        };
        if machine.is_deleting() {
            return Some(Hold::new(KeptReason::Deleting, "it is already being deleted"));
        }
        if !machine.is_initialized() {
            return Some(Hold::new(KeptReason::NotInitialized, "it is still starting"));
        }
        if machine.node.is_some_and(|node| node.do_not_disrupt) {
            return Some(Hold::new(KeptReason::DoNotDisrupt, format!("the node has {}", keys::DO_NOT_DISRUPT)));
        }
        let by_pods = machine.pods.iter().filter_map(|pod| self.pod_hold(pod)).min_by_key(|hold| hold.reason);
        by_pods.or_else(|| self.pool_hold(machine, pool, settings))
    }

    /// Why the pod may not be evicted voluntarily, if anything forbids it.
    pub fn pod_hold(&self, pod: &Pod) -> Option<Hold> {
        let key = &pod.key;
        if let Some(defect) = &pod.defect {
            return Some(Hold::new(KeptReason::MalformedPod, format!("{key} could not be read: {defect}")));
        }
        if pod.is_protected(self.now) {
            let message = match pod.protection {
                Protection::NotSafeToEvict => format!("{key} has {}: \"false\"", keys::SAFE_TO_EVICT),
                _ => format!("{key} has {}", keys::DO_NOT_DISRUPT),
            };
            return Some(match pod.protected_until() {
                Some(end) => Hold::timed(KeptReason::DoNotDisrupt, message, end),
                None => Hold::new(KeptReason::DoNotDisrupt, message),
            });
        }
        if let Some(hold) = self.pdb_hold(pod) {
            return Some(hold);
        }
        if !pod.needs_home() {
            return None;
        }
        if pod.owner.is_none() && pod.protection != Protection::SafeToEvict {
            return Some(Hold::new(KeptReason::UnownedPod, format!("{key} has no controller to recreate it")));
        }
        let unmodelled = pod.shape.unmodelled.as_ref()?;
        Some(Hold::new(KeptReason::UnmodelledPod, format!("{key} {unmodelled}, which Tenon does not model")))
    }

    /// The PodDisruptionBudgets that select the pod.
    pub fn pdbs_of(&self, pod: &Pod) -> Vec<&'a Pdb> {
        let Some((index, pdbs)) = self.pdbs.get(&*pod.key.namespace) else { return Vec::new() };
        index.matching(&pod.labels).into_iter().map(|at| pdbs[at]).collect()
    }

    /// How many evictions a PodDisruptionBudget allows: its status, or else what its spec makes of its pods.
    pub fn allowance(&self, pdb: &Pdb) -> u32 {
        pdb.disruptions_allowed.or_else(|| self.derived_allowances.get(&pdb.key).copied()).unwrap_or(0)
    }

    fn pdb_hold(&self, pod: &Pod) -> Option<Hold> {
        if !pod.is_active() || (pod.is_node_bound() && !pod.is_evicted_by_drain()) {
            return None;
        }
        let message = match self.pdbs_of(pod).as_slice() {
            [] => return None,
            [pdb] if self.allowance(pdb) > 0 || !pdb.charges(pod) => return None,
            [pdb] => format!("PodDisruptionBudget {} allows no eviction of {}", pdb.key, pod.key),
            [first, second, ..] => {
                format!(
                    "{} cannot be evicted: PodDisruptionBudgets {} and {} both select it",
                    pod.key, first.key, second.key
                )
            }
        };
        Some(Hold::new(KeptReason::PodDisruptionBudget, message))
    }

    fn pool_hold(&self, machine: &Machine, pool: &NodePool, settings: &Settings) -> Option<Hold> {
        let name = &pool.name;
        if pool.is_static {
            return Some(Hold::new(KeptReason::StaticPool, format!("NodePool {name} has a fixed number of replicas")));
        }
        let Some(quiet) = pool.consolidate_after else {
            return Some(Hold::new(
                KeptReason::ConsolidateAfter,
                format!("NodePool {name} has consolidateAfter: Never"),
            ));
        };
        if pool.consolidation == ConsolidationPolicy::WhenEmpty && !machine.is_empty() {
            let message = format!("NodePool {name} consolidates only empty nodes (WhenEmpty)");
            return Some(Hold::new(KeptReason::ConsolidationPolicy, message));
        }
        let last_event = machine.claim.and_then(|claim| claim.last_pod_event.or_else(|| claim.since("Initialized")));
        if let Some(end) = self.wait(last_event.or_else(|| machine.born_at()), quiet) {
            let message = format!("consolidateAfter of NodePool {name} holds it");
            return Some(Hold::timed(KeptReason::ConsolidateAfter, message, end));
        }
        let end = self.wait(machine.born_at(), settings.min_node_lifetime)?;
        Some(Hold::timed(KeptReason::MinNodeLifetime, "minNodeLifetime holds it".to_owned(), end))
    }

    /// The end of a wait that began at `since`, unless it is over.
    fn wait(&self, since: Option<Timestamp>, length: SignedDuration) -> Option<Timestamp> {
        let end = since?.checked_add(length).unwrap_or(Timestamp::MAX);
        (length.is_positive() && end > self.now).then_some(end)
    }

    fn derive_allowances(&mut self) {
        let mut counts: FxHashMap<&crate::Key, (&Pdb, u32, u32)> = FxHashMap::default();
        for pod in self.cluster.pods().filter(|pod| pod.is_active()) {
            for pdb in self.pdbs_of(pod) {
                let (_, expected, healthy) = counts.entry(&pdb.key).or_insert((pdb, 0, 0));
                *expected += 1;
                *healthy += u32::from(pod.ready);
            }
        }
        let allowances =
            counts.into_iter().map(|(key, (pdb, expected, healthy))| (key, pdb.allowance(expected, healthy)));
        self.derived_allowances = allowances.collect();
    }
}

impl Machine<'_> {
    /// The reason under which consolidating it counts against budgets.
    pub fn consolidation_reason(&self) -> DisruptionReason {
        if self.is_empty() { DisruptionReason::Empty } else { DisruptionReason::Underutilized }
    }
}
