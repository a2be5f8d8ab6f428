//! What forbids the voluntary disruption of a node or pod.

use std::cell::{OnceCell, RefCell};

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::replicas::ReadyReplicas;
use crate::{
    Claim, Cluster, ConsolidationPolicy, DisruptionReason, Hold, KeptReason, Machine, Money, Name, NodePool, Pdb, Pod,
    Retirement, RetirementCause, SelectorIndex, Settings, keys,
};

/// An eviction costs so many times more if it leaves the workload with no ready pod,
const GAP_FACTOR: f64 = 5.0;
/// and so many times more if a volume must be detached and attached.
const VOLUME_FACTOR: f64 = 2.0;

/// The rules of voluntary disruption, for one cluster at one moment. NodePool budgets are [`NodePool`]'s own.
#[derive(Debug)]
pub struct DisruptionRules<'a> {
    cluster: &'a Cluster,
    now: Timestamp,
    pdbs: FxHashMap<&'a str, (SelectorIndex<'a>, Vec<&'a Pdb>)>,
    /// How many pods each PodDisruptionBudget that can count them selects, and how many of those are ready.
    headcounts: OnceCell<FxHashMap<&'a crate::Key, (u32, u32)>>,
    /// The answers so far of [`Cluster::rollout_end`].
    rollouts: RefCell<FxHashMap<(&'a Name, &'a Name), Option<Timestamp>>>,
    stranded: OnceCell<Vec<&'a Pod>>,
    /// The claims of static pools whose replacements are ready.
    replaced: OnceCell<FxHashSet<&'a Name>>,
    ready: ReadyReplicas<'a>,
}

/// The circumstances of an eviction, which decide what may hold it.
#[derive(Clone, Copy)]
struct Occasion {
    reason: DisruptionReason,
    /// Whether a `terminationGracePeriod` bounds protections and PodDisruptionBudgets.
    is_overruled: bool,
    /// When work that cannot resume is no longer waited for.
    work_deadline: Option<Timestamp>,
}

impl Occasion {
    const CONSOLIDATION: Self =
        Self { reason: DisruptionReason::Underutilized, is_overruled: false, work_deadline: None };
}

impl<'a> DisruptionRules<'a> {
    /// Indexes the cluster's PodDisruptionBudgets.
    pub fn new(cluster: &'a Cluster, now: Timestamp) -> Self {
        let (headcounts, rollouts, stranded, replaced, ready) = Default::default();
        let mut rules =
            Self { cluster, now, pdbs: FxHashMap::default(), headcounts, rollouts, stranded, replaced, ready };
        for pdb in cluster.pdbs.values() {
            let Some(selector) = &pdb.selector else { continue };
            let (index, pdbs) = rules.pdbs.entry(&pdb.key.namespace).or_default();
            index.push(selector);
            pdbs.push(pdb);
        }
        rules
    }

    /// Why the machine must be replaced, at any price, once [`Self::hold`] lets it go.
    pub fn retirement(&self, machine: &Machine) -> Option<Retirement> {
        machine.retirement(self.stranded(), self.now)
    }

    fn stranded(&self) -> &[&'a Pod] {
        self.stranded.get_or_init(|| self.cluster.stranded_daemons().collect())
    }

    /// The reason under which removing the machine counts against budgets.
    pub fn reason(&self, machine: &Machine) -> DisruptionReason {
        self.retirement(machine).map_or_else(|| machine.consolidation_reason(), |it| it.cause.reason())
    }

    /// Why a plan may not remove the machine, if anything forbids it. Fewer rules hold one that must be replaced.
    pub fn hold(&self, machine: &Machine<'a>, settings: &Settings) -> Option<Hold> {
        let of_node = self.node_hold(machine);
        let (Some(pool), None) = (machine.pool, &of_node) else { return of_node };
        if let Some(hold) = self.cluster.unknown_setting_hold(pool, self.reason(machine)) {
            return Some(hold);
        }
        if let Some(retirement) = self.retirement(machine) {
            return self
                .replacement_hold(machine, retirement.cause, settings)
                .or_else(|| self.replica_hold(machine, pool));
        }
        let by_pods = machine.pods.iter().filter_map(|pod| self.move_hold(pod, Occasion::CONSOLIDATION, settings));
        by_pods.min_by_key(|hold| hold.reason).or_else(|| self.pool_hold(machine, pool, settings))
    }

    /// Why no pod may be moved off the machine, whatever the reason.
    pub fn node_hold(&self, machine: &Machine) -> Option<Hold> {
        if machine.pool.is_none() {
            let message = match machine.labels.get(keys::NODE_POOL) {
                Some(pool) => format!("its NodePool {pool} does not exist"),
                None => "no NodePool owns it".to_owned(),
            };
            return Some(Hold::new(KeptReason::Unmanaged, message));
        }
        if machine.is_deleting() {
            return Some(Hold::new(KeptReason::Deleting, "it is already being deleted"));
        }
        if !machine.is_initialized() {
            return Some(Hold::new(KeptReason::NotInitialized, "it is still starting"));
        }
        if machine.node.is_some_and(|node| node.do_not_disrupt) {
            return Some(Hold::new(KeptReason::DoNotDisrupt, format!("the node has {}", keys::DO_NOT_DISRUPT)));
        }
        let is_shifted = machine.taints.iter().any(|taint| &*taint.key == keys::IMPAIRED_ZONE);
        is_shifted.then(|| Hold::new(KeptReason::ImpairedZone, "its zone is impaired, and nothing is changed there"))
    }

    /// Why the pods of a machine that must be replaced may not leave it yet.
    fn replacement_hold(&self, machine: &Machine<'a>, cause: RetirementCause, settings: &Settings) -> Option<Hold> {
        let occasion = self.replacing(machine, cause, settings);
        // A pod's first hold may pass, and would hide that nothing can take its place.
        let by_pods = machine.pods.iter().flat_map(|pod| {
            let lasting = self.irreplaceable(pod).filter(|_| !self.awaits_work(pod, occasion));
            [self.move_hold(pod, occasion, settings), lasting]
        });
        // A replacement could be outgrown in turn, if other pods reach it before the daemon's.
        let by_youth = || self.youth_hold(machine, settings).filter(|_| cause == RetirementCause::Outgrown);
        by_pods.flatten().min_by_key(|hold| hold.reason).or_else(by_youth)
    }

    /// A static pool launches a machine's replacement itself, and must not run short of a replica meanwhile.
    fn replica_hold(&self, machine: &Machine, pool: &NodePool) -> Option<Hold> {
        let replaced = || {
            let ready = self.cluster.claims().values().filter(|it| it.is("Initialized") && it.deleted_at.is_none());
            ready.filter_map(|claim| claim.annotations.get(keys::REPLACES)).collect()
        };
        let is_replaced =
            || machine.claim.is_some_and(|claim| self.replaced.get_or_init(replaced).contains(&claim.name));
        let message =
            || format!("NodePool {} has a fixed number of replicas, and its replacement starts first", pool.name);
        (pool.is_static() && !is_replaced()).then(|| Hold::new(KeptReason::StaticPool, message()))
    }

    fn replacing(&self, machine: &Machine, cause: RetirementCause, settings: &Settings) -> Occasion {
        Occasion {
            reason: cause.reason(),
            is_overruled: machine.claim.is_some_and(Claim::overrules_pods),
            work_deadline: machine.work_deadline(cause, self.stranded(), settings.job_drift_timeout, self.now),
        }
    }

    /// Whether pods' protections, their unfinished work or PodDisruptionBudgets hold the machine, and none of these
    /// other rules does.
    pub fn is_only_pinned(&self, machine: &Machine<'a>, settings: &Settings) -> bool {
        use KeptReason::{DoNotDisrupt, PodDisruptionBudget, RunsToCompletion};
        let pins = |hold: Hold| matches!(hold.reason, DoNotDisrupt | PodDisruptionBudget | RunsToCompletion);
        let Some(pool) = machine.pool.filter(|_| self.hold(machine, settings).is_some_and(pins)) else { return false };
        let replacing = self.retirement(machine);
        let occasion =
            replacing.as_ref().map_or(Occasion::CONSOLIDATION, |it| self.replacing(machine, it.cause, settings));
        machine.node.is_some_and(|node| !node.do_not_disrupt)
            && machine.pods.iter().filter_map(|pod| self.move_hold(pod, occasion, settings)).all(pins)
            && (replacing.is_some() || self.pool_hold(machine, pool, settings).is_none())
    }

    /// Dollars that restarting the pod costs: what its annotation or a policy says, or else the pool's cost, weighted.
    pub fn eviction_cost(&self, pod: &Pod, settings: &Settings) -> Money {
        let by_policy = || self.cluster.ruling(pod, |rule| rule.eviction_cost).map(|(cost, ..)| cost);
        pod.eviction_cost.or_else(by_policy).unwrap_or_else(|| {
            let gap = if self.leaves_gap(pod, settings) { GAP_FACTOR } else { 1.0 };
            let volume = if pod.has_volume() { VOLUME_FACTOR } else { 1.0 };
            settings.eviction_cost.times(pod.disruption_weight() * gap * volume)
        })
    }

    /// Whether a move of the pod leaves its workload with no ready pod for a while.
    pub fn leaves_gap(&self, pod: &Pod, settings: &Settings) -> bool {
        let serves = pod.ready && pod.is_active() && !pod.is_node_bound() && !pod.shape.runs_once;
        serves && self.ready_siblings(pod) == 0 && !self.starts_first(pod, settings)
    }

    /// Whether the pod's replacement is to be ready before the pod is evicted.
    pub fn starts_first(&self, pod: &Pod, settings: &Settings) -> bool {
        settings.start_before_stop.unwrap_or_else(|| self.ready_siblings(pod) == 0)
            && self.cluster.surging_deployment(pod).is_some()
    }

    /// How many other pods of the pod's workload are ready, and not terminating.
    pub fn ready_siblings(&self, pod: &Pod) -> u32 {
        self.ready.beside(pod, self.cluster)
    }

    /// Why the pod may not be moved off a node with these settings, if anything forbids it.
    fn move_hold(&self, pod: &'a Pod, occasion: Occasion, settings: &Settings) -> Option<Hold> {
        // A PodDisruptionBudget that allows nothing may be meant to pin its pod, so only a stated setting gets past it.
        let starts_first = || settings.start_before_stop == Some(true) && self.starts_first(pod, settings);
        if let Some(hold) = self.eviction_hold(pod, occasion, starts_first) {
            return Some(hold);
        }
        if !pod.needs_home() {
            return None;
        }
        if settings.max_moves_per_replica_per_day == Some(0) && occasion.reason.saves_money() {
            return Some(Hold::new(KeptReason::MoveLimit, format!("maxMovesPerReplicaPerDay is 0 for {}", pod.key)));
        }
        let (mut known, owner) = (self.rollouts.borrow_mut(), (&pod.key.namespace, &pod.owner.as_ref()?.name));
        let until = *known.entry(owner).or_insert_with(|| self.cluster.rollout_end(pod.workload(), self.now));
        let message = || format!("{} is being rolled out", pod.workload());
        until.map(|_| Hold { reason: KeptReason::Rollout, message: message(), until })
    }

    /// Why the pod may not be moved to give its node headroom. That is worth no moment without a ready pod.
    pub fn relief_hold(&self, pod: &'a Pod, settings: &Settings) -> Option<Hold> {
        let gap = || Hold::new(KeptReason::NotWorthIt, format!("{} is its workload's only ready pod", pod.key));
        self.move_hold(pod, Occasion::CONSOLIDATION, settings).or_else(|| self.leaves_gap(pod, settings).then(gap))
    }

    /// Why the pod may not be evicted to save money, if anything forbids it.
    pub fn pod_hold(&self, pod: &Pod) -> Option<Hold> {
        self.eviction_hold(pod, Occasion::CONSOLIDATION, || false)
    }

    fn eviction_hold(&self, pod: &Pod, occasion: Occasion, starts_first: impl Fn() -> bool) -> Option<Hold> {
        let key = &pod.key;
        if let Some(defect) = &pod.defect {
            return Some(Hold::new(KeptReason::MalformedPod, format!("{key} could not be read: {defect}")));
        }
        let unless_overruled = |hold: Option<Hold>| hold.filter(|_| !occasion.is_overruled);
        let is_released = pod.is_active() && pod.released_from().is_some();
        let released = || Hold::new(KeptReason::Busy, format!("{key} waits for its replacement to be ready"));
        unless_overruled(self.cluster.protection_hold(pod, occasion.reason, self.now))
            .or_else(|| is_released.then(released))
            .or_else(|| unless_overruled(self.pdb_hold(pod, starts_first)))
            .or_else(|| self.work_hold(pod, occasion))
            .or_else(|| self.irreplaceable(pod))
    }

    fn awaits_work(&self, pod: &Pod, occasion: Occasion) -> bool {
        self.cluster.runs_to_completion(pod) && occasion.work_deadline.is_none_or(|end| self.now < end)
    }

    fn work_hold(&self, pod: &Pod, occasion: Occasion) -> Option<Hold> {
        let message =
            self.awaits_work(pod, occasion).then(|| format!("{} cannot resume its work, and may run on", pod.key))?;
        Some(match occasion.work_deadline {
            Some(end) => Hold::timed(KeptReason::RunsToCompletion, message, end),
            None => Hold::new(KeptReason::RunsToCompletion, message + " until it ends"),
        })
    }

    /// Why no plan can count on the pod coming back elsewhere.
    fn irreplaceable(&self, pod: &Pod) -> Option<Hold> {
        let key = &pod.key;
        if !pod.needs_home() {
            return None;
        }
        if pod.owner.is_none() && !self.cluster.is_safe_to_evict(pod) {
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
        pdb.disruptions_allowed.unwrap_or_else(|| self.allowance_with(pdb, 0))
    }

    /// What its spec would allow with so many more ready pods.
    fn allowance_with(&self, pdb: &Pdb, more: u32) -> u32 {
        let counts = self.headcounts.get_or_init(|| self.count_heads()).get(&pdb.key);
        counts.map_or(0, |&(expected, healthy)| pdb.allowance(expected, healthy + more))
    }

    fn pdb_hold(&self, pod: &Pod, starts_first: impl Fn() -> bool) -> Option<Hold> {
        if !pod.is_active() || (pod.is_node_bound() && !pod.is_evicted_by_drain()) {
            return None;
        }
        let message = match self.pdbs_of(pod).as_slice() {
            [] => return None,
            [pdb] if self.allowance(pdb) > 0 || !pdb.charges(pod) => return None,
            [pdb] if starts_first() && self.allowance_with(pdb, 1) > 0 => return None,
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
        if pool.is_static() {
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
        let last_event = machine.claim.and_then(Claim::quiet_since);
        if let Some(end) = self.wait(last_event.or_else(|| machine.born_at()), quiet) {
            let message = format!("consolidateAfter of NodePool {name} holds it");
            return Some(Hold::timed(KeptReason::ConsolidateAfter, message, end));
        }
        self.youth_hold(machine, settings)
    }

    fn youth_hold(&self, machine: &Machine, settings: &Settings) -> Option<Hold> {
        let end = self.wait(machine.born_at(), settings.min_node_lifetime)?;
        Some(Hold::timed(KeptReason::MinNodeLifetime, "minNodeLifetime holds it".to_owned(), end))
    }

    /// The end of a wait that began at `since`, unless it is over.
    fn wait(&self, since: Option<Timestamp>, length: SignedDuration) -> Option<Timestamp> {
        let end = since?.checked_add(length).unwrap_or(Timestamp::MAX);
        (length.is_positive() && end > self.now).then_some(end)
    }

    fn count_heads(&self) -> FxHashMap<&'a crate::Key, (u32, u32)> {
        let mut counts: FxHashMap<&crate::Key, (u32, u32)> = FxHashMap::default();
        let mut failing = FxHashSet::default();
        for pod in self.cluster.pods().filter(|pod| pod.is_active()) {
            for pdb in self.pdbs_of(pod) {
                let (expected, healthy) = counts.entry(&pdb.key).or_default();
                *expected += u32::from(pod.released_from().is_none());
                *healthy += u32::from(pod.ready);
                failing.extend(pdb.cannot_count(pod).then_some(&pdb.key));
            }
        }
        counts.retain(|key, _| !failing.contains(key));
        counts
    }
}

impl Machine<'_> {
    /// The reason under which consolidating it counts against budgets.
    pub fn consolidation_reason(&self) -> DisruptionReason {
        if self.is_empty() { DisruptionReason::Empty } else { DisruptionReason::Underutilized }
    }
}
