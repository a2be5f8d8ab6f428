//! The cluster reduced to numbers: interchangeable pods, places to put them, and the counters that bind them.

mod classes;
mod classifier;
mod concession;
mod dimensions;
mod evenness;
mod families;
mod headroom;
mod limits;
mod machines;
mod offers;
mod prepaid;
mod reach;
mod reserved;
mod retirement;
mod rooms;
mod shortlist;
pub mod spot;
pub mod topology;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;
use tenon_model::{
    AttachLimits, Burst, Catalog, Cluster, Hold, Labels, Liking, Machine, Money, Name, NodePool, NodeTemplate, Pod,
    PodShape, Price, Request, Retirement, RoomPurpose, Settings, Taint,
};

pub use self::concession::Concession;
use self::dimensions::Dimensions;
pub use self::dimensions::fits;
pub use self::families::Family;
pub use self::prepaid::Draw;
use self::reach::ReachId;
pub use self::reserved::Reserved;
use self::topology::Topology;
pub use self::workloads::{Distribution, WorkloadId};

/// Position in [`Problem::classes`].
pub type ClassId = usize;
/// Position in [`Problem::profiles`].
pub type ProfileId = usize;
/// Position in [`Problem::hosts`].
pub type HostId = usize;

/// Everything that the bound, the search and the steps read.
pub struct Problem<'a> {
    pub cluster: &'a Cluster,
    pub request: &'a Request,
    pub reserved: &'a Reserved,
    pub dimensions: Dimensions,
    attach_limits: AttachLimits<'a>,
    pub pools: Vec<Pool<'a>>,
    /// Each reservation and commitment, and what is left of it, in name order.
    pub quotas: Vec<(&'a Name, i64)>,
    /// The machines, then the offers from the cheapest up.
    pub hosts: Vec<Host<'a>>,
    /// How many of the hosts are machines.
    pub machines: usize,
    /// The offers worth searching: no cheaper one is as good in every way.
    pub useful_offers: Vec<HostId>,
    /// The spot offers that the gate or diversity keeps out of the search.
    pub barred: Vec<Host<'a>>,
    /// Whether any host is burstable.
    pub has_burst: bool,
    /// Whether estimated prices are mere guesses.
    pub has_guesses: bool,
    /// A number for each host, equal where hard topology constraints see no difference.
    pub footprints: Vec<usize>,
    /// By host, a number for its zone.
    pub zones: Vec<usize>,
    /// The workloads that it costs something to gather, as they lie today.
    pub workloads: Vec<Distribution>,
    pub classes: Vec<Class<'a>>,
    pub profiles: Vec<Profile>,
    /// Sets of hosts that labels, taints and volumes allow.
    pub reaches: Vec<FixedBitSet>,
    /// The rules between pods that a plan keeps: constraints that filter, and stated preferences.
    pub hard: Topology,
    /// The stated preferences once more, as kube-scheduler scores them.
    pub soft: Topology,
    /// Pods that want a node now: pending ones, and those of deleting nodes.
    pub homeless: Vec<Movable<'a>>,
    /// Homeless pods that no node could help, with the reason.
    pub refused: Vec<(&'a Pod, String)>,
    pub notes: Vec<String>,
}

/// On what terms to find room for pods. Pods are known by address, since those of reserved room have no name.
#[derive(Clone, Default)]
pub struct Terms {
    /// Whether to place only reserved room, on any machine and no launch.
    pub only_seats_room: bool,
    /// The homeless pods that may go to a machine that must be replaced.
    pub last_resort: BTreeSet<*const Pod>,
    /// What the pods that must get a node give up of their preferences.
    pub concessions: BTreeMap<*const Pod, Concession>,
    /// Whether they all give up everything instead.
    pub concedes_everything: bool,
    /// The pools whose limits count.
    pub limited: BTreeSet<Name>,
}

/// A NodePool and the settings in force for it.
pub struct Pool<'a> {
    pub spec: &'a NodePool,
    pub settings: Settings,
    /// Its limits, if they count.
    pub limits: Vec<(&'a Name, i64)>,
    /// Whether some requirement has `minValues`.
    pub has_min_values: bool,
    /// All its offers, from the cheapest up.
    pub offers: Vec<HostId>,
}

/// Where pods can run: a machine that exists, or an offer of which any number can be launched.
pub struct Host<'a> {
    pub origin: Origin<'a>,
    pub pool: Option<usize>,
    pub price: Price,
    /// The part of its price that is spent anyway.
    pub paid: Money,
    /// What an offer takes of a quota.
    pub draw: Option<Draw>,
    /// What a machine that must be replaced leaves of a commitment. Launches may count on it before the machine is gone.
    pub freed_commitment: Option<Draw>,
    /// Its terms if it is burstable, and the millicores that its residents request.
    pub burst: Option<(Burst, i64)>,
    /// What having it with its residents adds to the objective, per hour.
    pub cost: Money,
    /// What is free with its residents on it.
    pub room: Vec<i64>,
    /// What it counts against each of its pool's limits.
    pub usage: Vec<i64>,
    /// The class of each pod on it, expected daemons included.
    pub residents: Vec<ClassId>,
    /// The residents that move if it is drained.
    pub movables: Vec<Movable<'a>>,
    /// The reserved room that is seated on it.
    pub reserved: Vec<&'a Pod>,
    /// Why a machine must stay.
    pub hold: Option<Hold>,
    /// Whether only protected pods or PodDisruptionBudgets hold it, so that it is worth asking what it would save.
    pub is_pinned: bool,
    /// Dollars that draining or launching it costs, once.
    pub one_off: Money,
    /// The hourly saving below which draining it is not worth it.
    pub hurdle: Money,
    /// Whether its hurdle was lowered because it stands in for a node of a heavier pool that can launch again.
    pub is_recalled: bool,
    /// Why a machine must be replaced.
    pub retirement: Option<Retirement>,
    /// Above 0 if it must be replaced and nothing holds it: 1, or more the sooner it expires.
    pub overdue: i64,
}

/// What a host stands for.
pub enum Origin<'a> {
    Machine(Machine<'a>),
    /// A template, and the values that it gives its pool's open labels.
    Offer(NodeTemplate<'a>, Labels),
}

/// A pod that may get a new node.
#[derive(Clone, Copy)]
pub struct Movable<'a> {
    pub pod: &'a Pod,
    /// Its class on the new node.
    pub class: ClassId,
    /// Its host and its class there, which differs while it terminates.
    pub from: Option<(HostId, ClassId)>,
}

/// Pods of one owner that every rule treats alike.
pub struct Class<'a> {
    /// One of them.
    pub pod: &'a Pod,
    pub profile: ProfileId,
    pub workload: Option<WorkloadId>,
    /// What it is kept for, if it is reserved room.
    pub purpose: Option<&'a RoomPurpose>,
    /// What its pods would give up next to get a node.
    pub next_concession: Option<Concession>,
    /// The class of the same pods without their preferences, for asking what those cost.
    pub indifferent: Option<ClassId>,
}

/// Classes with the same requests and the same reach: what packing and pricing tell apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Profile {
    pub request: Vec<i64>,
    /// The hosts that a plan may give it.
    pub reach: ReachId,
    /// Those that kube-scheduler would allow, which include some that it likes less.
    pub allowed: ReachId,
}

impl<'a> Problem<'a> {
    /// `daemons` has one pod for each DaemonSet, in the order of `sets`.
    pub fn new(
        cluster: &'a Cluster,
        catalog: &'a Catalog,
        request: &'a Request,
        reserved: &'a Reserved,
        sets: &[tenon_model::DaemonSet],
        daemons: &'a [Pod],
        terms: &Terms,
    ) -> Self {
        let pools = cluster.pools.values().map(|spec| Pool {
            spec,
            settings: cluster.settings(&spec.name, &request.overrides),
            limits: spec.limits.iter().filter(|_| terms.limited.contains(&spec.name)).map(|(k, v)| (k, *v)).collect(),
            has_min_values: spec.requirements.iter().any(|wanted| wanted.min_values.is_some()),
            offers: Vec::new(),
        });
        let attach_limits = AttachLimits::new(cluster, catalog);
        let mut problem = Problem {
            cluster,
            request,
            reserved,
            dimensions: Dimensions::of(cluster, reserved, &attach_limits),
            attach_limits,
            pools: pools.collect(),
            quotas: catalog.quotas.iter().map(|(name, left)| (name, *left)).collect(),
            hosts: Vec::new(),
            machines: 0,
            useful_offers: Vec::new(),
            barred: Vec::new(),
            has_burst: false,
            has_guesses: catalog.has_guesses,
            footprints: Vec::new(),
            zones: Vec::new(),
            workloads: Vec::new(),
            classes: Vec::new(),
            profiles: Vec::new(),
            reaches: Vec::new(),
            hard: Topology::default(),
            soft: Topology::default(),
            homeless: Vec::new(),
            refused: Vec::new(),
            notes: Vec::new(),
        };
        problem.add_machines(catalog);
        problem.rank_retirements(catalog);
        if !terms.only_seats_room {
            problem.add_offers(catalog, sets);
        }
        problem.has_burst = problem.hosts.iter().any(|host| host.burst.is_some());
        problem.add_pods(sets, daemons, terms);
        problem.waive_headroom();
        problem.recall_stand_ins();
        problem.footprints = problem.number_footprints();
        problem.useful_offers = problem.undominated_offers();
        problem.forget_idle_groups();
        problem.set_ranges();
        problem
    }

    /// Saves counting the groups that no pod takes part in which could come or go: in provisioning, nearly all.
    fn forget_idle_groups(&mut self) {
        let mut is_mobile = vec![false; self.classes.len()];
        let unsettled = self.hosts.iter().filter(|host| host.may_move_pods());
        unsettled.clone().flat_map(|host| &host.residents).for_each(|&class| is_mobile[class] = true);
        unsettled
            .flat_map(|host| &host.movables)
            .chain(&self.homeless)
            .for_each(|movable| is_mobile[movable.class] = true);
        for topology in [&mut self.hard, &mut self.soft] {
            let mut is_busy = vec![false; topology.groups.len()];
            let mobile = topology.links.iter().zip(&is_mobile).filter(|(_, is_mobile)| **is_mobile);
            mobile.flat_map(|(links, _)| links).for_each(|link| is_busy[link.group] = true);
            topology.links.iter_mut().for_each(|links| links.retain(|link| is_busy[link.group]));
        }
    }

    /// Whether labels, taints and volumes let the profile onto the host.
    pub fn allows(&self, profile: ProfileId, host: HostId) -> bool {
        self.reaches[self.profiles[profile].allowed].contains(host)
    }

    /// Whether its preferences do as well.
    pub fn reaches(&self, profile: ProfileId, host: HostId) -> bool {
        self.reaches[self.profiles[profile].reach].contains(host)
    }

    /// Whether one pod of the profile could join the host's residents, as far as that does not depend on other pods.
    pub fn suits(&self, profile: ProfileId, host: HostId) -> bool {
        self.reaches(profile, host) && fits(&self.profiles[profile].request, &self.hosts[host].room)
    }

    /// The same, whatever it prefers.
    pub fn could_hold(&self, profile: ProfileId, host: HostId) -> bool {
        self.allows(profile, host) && fits(&self.profiles[profile].request, &self.hosts[host].room)
    }

    /// The requests of a class.
    pub fn request_of(&self, class: ClassId) -> &[i64] {
        &self.profiles[self.classes[class].profile].request
    }

    /// Whether the class is one of real pods, rather than reserved room.
    pub fn is_real(&self, class: ClassId) -> bool {
        self.classes[class].purpose.is_none()
    }

    /// The pods that are bound to no node, and the reserved room that has no seat.
    fn unbound_pods(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.cluster.unbound_pods().map(|pod| &**pod).chain(self.reserved.unseated())
    }

    /// The weight of the host's pool.
    pub fn weight_of(&self, host: HostId) -> u32 {
        self.hosts[host].pool.map_or(0, |pool| self.pools[pool].spec.weight)
    }

    /// The machines that a plan may drain.
    pub fn drainable(&self) -> impl Iterator<Item = HostId> {
        (0..self.machines).filter(|&host| self.hosts[host].hold.is_none())
    }
}

impl<'a> Host<'a> {
    pub fn name(&self) -> &str {
        match &self.origin {
            Origin::Machine(machine) => machine.name,
            Origin::Offer(template, _) => template.name(),
        }
    }

    pub fn labels(&self) -> &Labels {
        match &self.origin {
            Origin::Machine(machine) => &machine.labels,
            Origin::Offer(template, _) => &template.labels,
        }
    }

    pub fn label(&self, key: &str) -> Option<&Name> {
        self.labels().get(key)
    }

    pub fn taints(&self) -> &[Taint] {
        match &self.origin {
            Origin::Machine(machine) => &machine.taints,
            Origin::Offer(template, _) => &template.pool.taints,
        }
    }

    pub fn allocatable(&self) -> &tenon_model::Resources {
        match &self.origin {
            Origin::Machine(machine) => &machine.allocatable,
            Origin::Offer(template, _) => &template.instance_type.allocatable,
        }
    }

    pub fn machine(&self) -> Option<&Machine<'a>> {
        match &self.origin {
            Origin::Machine(machine) => Some(machine),
            Origin::Offer(..) => None,
        }
    }

    /// A machine's pods, and the reserved room on it.
    pub fn pods(&self) -> impl Iterator<Item = &'a Pod> {
        self.machine().into_iter().flat_map(|machine| &machine.pods).chain(&self.reserved).copied()
    }

    /// How many pods its drain restarts.
    pub fn restarts(&self) -> usize {
        self.movables.len().saturating_sub(self.reserved.len())
    }

    /// Whether it has neither a pod that counts as a disruption nor reserved room.
    pub fn is_empty(&self) -> bool {
        self.reserved.is_empty() && self.machine().is_none_or(Machine::is_empty)
    }

    /// The values that an offer gives its pool's open labels.
    pub fn chosen_labels(&self) -> Option<&Labels> {
        match &self.origin {
            Origin::Machine(_) => None,
            Origin::Offer(_, chosen) => Some(chosen),
        }
    }

    /// How many of its `PreferNoSchedule` taints the pod does not tolerate.
    pub fn avoided_taints(&self, shape: &PodShape) -> u32 {
        self.taints().iter().filter(|taint| !taint.is_hard() && !shape.placement.tolerates(taint)).count() as u32
    }

    /// The weight of the pod's preferred node affinity that it meets.
    pub fn preference(&self, shape: &PodShape) -> i64 {
        let met = shape.preferences.nodes.iter().filter(|wish| wish.term.matches(self.name(), self.labels()));
        met.map(|wish| i64::from(wish.weight)).sum()
    }

    /// How well it suits what the pod prefers of nodes.
    pub fn liking(&self, shape: &PodShape) -> Liking {
        shape.liking(self.name(), self.labels(), self.taints())
    }

    /// Whether its pods could leave it, if only on trial.
    pub fn may_move_pods(&self) -> bool {
        self.hold.is_none() || self.is_pinned || self.is_deleting()
    }

    /// Whether it is being deleted, so that it is no place for pods and no charge on its pool's limits.
    pub fn is_deleting(&self) -> bool {
        self.machine().is_some_and(Machine::is_deleting)
    }
}
