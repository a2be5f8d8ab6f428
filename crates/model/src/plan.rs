//! What the planner is asked, and what it answers.

mod bill;
mod scheduling;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use self::scheduling::{DefaultSpread, SchedulingPolicy};
use crate::{
    Catalog, Cluster, Crowding, DisruptionReason, Hold, Key, Kind, Labels, Money, Name, NodeTemplate, Offering,
    Outlooks, Price, Prospects, ReservedRoom, Resources, Retirement, SettingsPatch,
};

/// What to plan, besides the cluster and the catalog.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// The moment at which budgets, protections and waits are judged.
    pub now: Timestamp,
    /// Settings that beat every policy.
    pub overrides: SettingsPatch,
    /// If false, only find room for pending pods and for those of deleting nodes. That is much quicker.
    pub consolidate: bool,
    /// If false, plan only the drains whose pods fit where kube-scheduler would put them by itself.
    pub steering: bool,
    /// Nodes that must stay. They may still take pods.
    pub busy: BTreeSet<Name>,
    /// Room to keep besides that of the cluster's CapacityBuffers.
    pub reserved: Vec<ReservedRoom>,
    /// Whether spot nodes may be replaced with spot nodes.
    pub spot_to_spot: bool,
    /// Whether a swap of spot nodes needs its margin, its choice of offerings, and diversity.
    pub spot_rules: bool,
    /// How preferences, `minValues` and pods without a spread of their own are treated.
    pub scheduling: SchedulingPolicy,
    /// What recent prices, interruptions and launches say of offerings.
    pub outlooks: Outlooks,
    /// How long savings are expected to last.
    pub prospects: Prospects,
    /// By pool, how many launches that only save money it has made in the last day.
    pub launches_made: BTreeMap<Name, u32>,
    /// Whether the plan is one of many. Small problems then get less search, and the bound may be loose.
    pub is_routine: bool,
    /// Whether to work out [`Plan::crowding`].
    pub crowding: bool,
    /// Whether to bring static pools to their replicas. The control loop does that without a plan.
    pub resizes_static_pools: bool,
    /// How many threads may work. The plan does not depend on it.
    pub threads: usize,
}

impl Request {
    /// A whole plan with the default settings.
    pub fn new(now: Timestamp) -> Self {
        Self {
            now,
            overrides: SettingsPatch::default(),
            consolidate: true,
            steering: true,
            busy: BTreeSet::new(),
            reserved: Vec::new(),
            spot_to_spot: true,
            spot_rules: true,
            scheduling: SchedulingPolicy::default(),
            outlooks: Outlooks::new(),
            prospects: Prospects::default(),
            launches_made: BTreeMap::new(),
            is_routine: false,
            crowding: false,
            resizes_static_pools: false,
            threads: 2,
        }
    }

    /// The cluster that is planned: with the default spreads, and without the surplus of static pools. If room is reserved,
    /// it is also without the pods that are stopping for good, since that room stands for them.
    pub fn subject<'c>(&self, cluster: &'c Cluster) -> Cow<'c, Cluster> {
        let mut applied = self.scheduling.applied_to(cluster);
        let stopping = cluster.pods().take_while(|_| !self.reserved.is_empty()).filter(|pod| pod.deleted_at.is_some());
        for pod in stopping.filter(|pod| !pod.needs_home() && !pod.is_node_bound()) {
            applied.to_mut().remove(Kind::Pod, &pod.key);
        }
        match self.resizes_static_pools.then(|| applied.without_static_surplus(self.now)) {
            Some(Cow::Owned(shrunk)) => Cow::Owned(shrunk),
            _ => applied,
        }
    }
}

/// The whole way from a cluster to a cheaper one in which every pod that can run has a node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// In an order in which they can run one by one. Stopping after any of them is safe.
    pub steps: Vec<Step>,
    /// Steps that take pods off nodes which are fuller than their headroom allows, and remove no node. Only a plan that
    /// has no other step has any, and they are in none of its other figures.
    pub reliefs: Vec<Step>,
    /// The connected sets of steps, each worth its evictions as a whole unless it replaces a node that must go.
    pub changes: Vec<Change>,
    /// Nodes that were being deleted anyway. The provisioning steps find room for their pods.
    pub leaving: Vec<Leaving>,
    /// Every machine that stays, and why.
    pub kept: Vec<Kept>,
    /// Every pod that stays without a node, and why.
    pub unschedulable: Vec<Unschedulable>,
    /// Where the room of each CapacityBuffer is, if it asks for any.
    pub buffers: Vec<BufferRoom>,
    /// Dollars per hour.
    pub cost: Cost,
    /// How many pods need a node, daemons aside.
    pub pods: usize,
    /// What the reader should know, such as a pool that can launch nothing.
    pub notes: Vec<String>,
    /// How full the nodes end up, if the request asks.
    pub crowding: Option<Crowding>,
}

impl Plan {
    /// Every launch, in step order.
    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.steps.iter().flat_map(|step| &step.launches)
    }

    /// Every move, in step order.
    pub fn moves(&self) -> impl Iterator<Item = &Move> {
        self.steps.iter().flat_map(|step| &step.moves)
    }

    /// How many pods the drains restart.
    pub fn evictions(&self) -> usize {
        self.steps.iter().filter(|step| step.drain.is_some()).map(|step| step.moves.len()).sum()
    }
}

/// Launch; wait until the launches are ready; taint the node to drain; make the moves in order; remove the node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    /// Its position in [`Plan::changes`].
    pub change: usize,
    /// Steps of one wave fit the budgets together. Provisioning is wave 0, and drains count from 1.
    pub wave: u32,
    /// Positions of the earlier steps that must be finished first, for affinity, spread or a pool's limits. Besides
    /// these, a step waits for the launches that its moves name, whichever step brings them.
    pub after: Vec<usize>,
    /// The nodes that no earlier step needed.
    pub launches: Vec<Launch>,
    /// The node that goes; `None` in a step that only provisions.
    pub drain: Option<Drain>,
    /// Whether that node stays after all, and gives up only the pods that eat into its headroom.
    pub is_relief: bool,
    /// Why that node goes whatever it saves, if it must.
    pub retirement: Option<Retirement>,
    /// In eviction order. Pods of one owner and shape may swap destinations, spread permitting.
    pub moves: Vec<Move>,
    /// The machines and launches that take on reserved room. The step waits for them as for those of its moves.
    pub reserves: Vec<Name>,
}

/// A node to launch.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    /// What moves call it. No machine has this name.
    pub name: Name,
    /// Its pool.
    pub pool: Name,
    /// The values chosen for the pool's open labels, and for those of its offering that pods tell apart.
    pub labels: Labels,
    /// The offering that the plan counts on.
    pub choice: LaunchOption,
    /// Others that hold the same pods, cheapest first, none above the ceiling.
    pub alternatives: Vec<LaunchOption>,
    /// The most that it may cost.
    pub price_ceiling: Money,
    /// Requests of its daemons and of every pod that the plan puts on it.
    pub requests: Resources,
    /// The keys whose `minValues` its options fall short of, each with the number of values that they do have.
    pub relaxed_min_values: BTreeMap<Name, u32>,
}

impl Launch {
    /// The choice, then the alternatives.
    pub fn options(&self) -> impl Iterator<Item = &LaunchOption> + Clone {
        std::iter::once(&self.choice).chain(&self.alternatives)
    }

    /// The node that one of its options would become, if the catalog offers that and the pool allows it.
    pub fn template<'a>(
        &self,
        option: &LaunchOption,
        cluster: &'a Cluster,
        catalog: &'a Catalog,
    ) -> Option<NodeTemplate<'a>> {
        let pool = cluster.pools.get(&self.pool)?;
        let kind = catalog.types_for(pool).get(&option.instance_type)?;
        let is_meant = |offering: &&Offering| {
            (offering.available && offering.zone == option.zone && offering.capacity_type == option.capacity_type)
                && self.labels.iter().all(|(key, value)| offering.labels.get(key).is_none_or(|own| own == value))
                && (option.prepaid.is_none()
                    || option.prepaid.as_ref() == offering.prepaid.as_ref().map(|it| &it.quota))
        };
        let offerings = kind.offerings.iter().filter(is_meant);
        offerings.filter_map(|offering| NodeTemplate::new(pool, kind, offering, &self.labels)).next()
    }
}

/// One offering that a launch accepts.
#[derive(Clone, Debug, PartialEq)]
pub struct LaunchOption {
    /// The instance type.
    pub instance_type: Name,
    /// The zone.
    pub zone: Name,
    /// The capacity type.
    pub capacity_type: Name,
    /// Its price.
    pub price: Price,
    /// The reservation or commitment that already pays for it, as a key of [`Catalog::quotas`].
    pub prepaid: Option<Name>,
}

/// A node to drain and remove.
#[derive(Clone, Debug, PartialEq)]
pub struct Drain {
    /// Its name.
    pub node: Name,
    /// Its pool.
    pub pool: Name,
    /// Its instance type, if a label names it.
    pub instance_type: Option<Name>,
    /// Which budgets it counts against.
    pub reason: DisruptionReason,
    /// Its price.
    pub price: Price,
}

/// A pod and the machine or launch that has room for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    /// The pod.
    pub pod: Key,
    /// Its node; `None` if it is pending.
    pub from: Option<Name>,
    /// Where it, or its replacement, goes.
    pub to: Name,
}

/// Drains and launches that depend on each other.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    /// What the nodes that it removes add to the hourly bill.
    pub removed: Money,
    /// What the nodes that it launches add to it.
    pub launched: Money,
    /// Pods that it restarts.
    pub evictions: usize,
    /// Dollars that its restarts, launches and overlap cost, once.
    pub one_off: Money,
}

/// A node that was being deleted before the plan was made.
#[derive(Clone, Debug, PartialEq)]
pub struct Leaving {
    /// Its name.
    pub node: Name,
    /// Its price.
    pub price: Price,
}

/// A machine that stays.
#[derive(Clone, Debug, PartialEq)]
pub struct Kept {
    /// Its name.
    pub node: Name,
    /// Its price.
    pub price: Price,
    /// Why it stays.
    pub hold: Hold,
    /// Whether only a pod's protection or a PodDisruptionBudget holds it, and removing it would pay.
    pub worth_removing: bool,
    /// An estimate of the hourly saving that its hold is in the way of.
    pub blocked_saving: Money,
    /// Why it should go all the same, if it should.
    pub retirement: Option<Retirement>,
}

/// The room that a CapacityBuffer asks for, counted in its pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BufferRoom {
    /// The buffer.
    pub buffer: Key,
    /// How many of its pods today's machines, starting ones included, have no room for.
    pub missing: u32,
    /// How many of those no launch helps.
    pub homeless: u32,
    /// Why none does.
    pub message: Option<String>,
    /// How many each machine or launch has room for after the last step.
    pub hosts: BTreeMap<Name, u32>,
}

/// A pod that gets no node.
#[derive(Clone, Debug, PartialEq)]
pub struct Unschedulable {
    /// The pod.
    pub pod: Key,
    /// Why.
    pub message: String,
}

/// The fleet's hourly bill: catalog prices, less what is prepaid, plus the CPU credits of burstable nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Now.
    pub before: Money,
    /// After the last step.
    pub after: Money,
    /// No plan that keeps the held nodes and places the same pods costs less.
    pub lower_bound: Money,
    /// Whether an estimated price is part of `before` or `after`.
    pub estimated: bool,
}
