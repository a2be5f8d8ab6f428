//! The cluster reduced to numbers: interchangeable pods, places to put them, and the counters that bind them.

mod classes;
mod concession;
mod dimensions;
mod evenness;
mod headroom;
mod limits;
mod offers;
mod prepaid;
mod reach;
mod retirement;
mod rooms;
mod shortlist;
mod sites;
mod sorter;
pub mod spot;
pub mod topology;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;
use tenon_model::{
    AttachLimits, Burst, Catalog, Cluster, Hold, Key, Labels, Liking, Machine, Money, Name, NodePool, NodeTemplate,
    Pod, PodShape, Price, Request, Retirement, Settings, Taint,
};

pub use self::concession::Concession;
use self::dimensions::Dimensions;
pub use self::dimensions::fits;
pub use self::prepaid::Draw;
use self::reach::ReachId;
use self::topology::Topology;
pub use self::workloads::{Scatter, WorkloadId};

/// Position in [`Problem::classes`].
pub type ClassId = usize;
/// Position in [`Problem::goods`].
pub type GoodId = usize;
/// Position in [`Problem::sites`].
pub type SiteId = usize;

/// Everything that the bound, the search and the steps read.
pub struct Problem<'a> {
    pub cluster: &'a Cluster,
    pub request: &'a Request,
    pub dimensions: Dimensions,
    attach_limits: AttachLimits<'a>,
    pub pools: Vec<Pool<'a>>,
    /// Each reservation and commitment, and what is left of it, in name order.
    pub quotas: Vec<(&'a Name, i64)>,
    /// The machines, then the offers from the cheapest up.
    pub sites: Vec<Site<'a>>,
    /// How many of the sites are machines.
    pub machines: usize,
    /// The offers worth searching: no cheaper one is as good in every way.
    pub useful_offers: Vec<SiteId>,
    /// The spot offers that the gate or diversity keeps out of the search.
    pub barred: Vec<Site<'a>>,
    /// Whether any site is burstable.
    pub has_burst: bool,
    /// By site: equal where hard topology constraints see no difference.
    pub footprints: Vec<usize>,
    /// By site, a number for its zone.
    pub zones: Vec<usize>,
    /// The workloads that it costs something to gather, as they lie today.
    pub workloads: Vec<Scatter>,
    pub classes: Vec<Class<'a>>,
    pub goods: Vec<Good>,
    /// Sets of sites that labels, taints and volumes allow.
    pub reaches: Vec<FixedBitSet>,
    /// The rules between pods that a plan keeps: constraints that filter, and stated preferences.
    pub hard: Topology,
    /// The stated preferences once more, as kube-scheduler scores them.
    pub soft: Topology,
    /// Pods that want a node now: pending ones, and those of deleting nodes.
    pub homeless: Vec<Mover<'a>>,
    /// Homeless pods that no node could help, with the reason.
    pub refused: Vec<(&'a Pod, String)>,
    pub notes: Vec<String>,
}

/// On what terms to find room for pods.
#[derive(Clone, Default)]
pub struct Errand {
    /// Whether to place only the pods of CapacityBuffers, on any machine and no launch.
    pub seats_buffers: bool,
    /// The homeless pods that may go to a machine that must be replaced.
    pub desperate: BTreeSet<Key>,
    /// What the pods that must get a node give up of their preferences,
    pub concessions: BTreeMap<Key, Concession>,
    /// unless they all give up everything.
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
    pub wants_choice: bool,
    /// All its offers, from the cheapest up.
    pub offers: Vec<SiteId>,
}

/// Where pods can run: a machine that exists, or an offer of which any number can be launched.
pub struct Site<'a> {
    pub origin: Origin<'a>,
    pub pool: Option<usize>,
    pub price: Price,
    /// The part of its price that is spent anyway.
    pub paid: Money,
    /// What an offer takes of a quota.
    pub draw: Option<Draw>,
    /// What a machine that must be replaced leaves of a commitment. Launches may count on it before the machine is gone.
    pub bequest: Option<Draw>,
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
    pub movers: Vec<Mover<'a>>,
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

/// What a site stands for.
pub enum Origin<'a> {
    Machine(Machine<'a>),
    /// A template, and the values that it gives its pool's open labels.
    Offer(NodeTemplate<'a>, Labels),
}

/// A pod that may get a new node.
#[derive(Clone, Copy)]
pub struct Mover<'a> {
    pub pod: &'a Pod,
    /// Its class on the new node.
    pub class: ClassId,
    /// Its site and its class there, which differs while it terminates.
    pub from: Option<(SiteId, ClassId)>,
}

/// Pods of one owner that every rule treats alike.
pub struct Class<'a> {
    /// One of them.
    pub pod: &'a Pod,
    pub good: GoodId,
    pub workload: Option<WorkloadId>,
    /// What its pods would give up next to get a node.
    pub next_concession: Option<Concession>,
    /// The class of the same pods without their preferences, for asking what those cost.
    pub indifferent: Option<ClassId>,
}

/// Classes with the same requests and the same reach: what packing and pricing tell apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Good {
    pub request: Vec<i64>,
    /// The sites that a plan may give it.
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
        sets: &[tenon_model::DaemonSet],
        daemons: &'a [Pod],
        errand: &Errand,
    ) -> Self {
        let pools = cluster.pools.values().map(|spec| Pool {
            spec,
            settings: cluster.settings(&spec.name, &request.overrides),
            limits: spec.limits.iter().filter(|_| errand.limited.contains(&spec.name)).map(|(k, v)| (k, *v)).collect(),
            wants_choice: spec.requirements.iter().any(|wanted| wanted.min_values.is_some()),
            offers: Vec::new(),
        });
        let attach_limits = AttachLimits::new(cluster, catalog);
        let mut problem = Problem {
            cluster,
            request,
            dimensions: Dimensions::of(cluster, &attach_limits),
            attach_limits,
            pools: pools.collect(),
            quotas: catalog.quotas.iter().map(|(name, left)| (name, *left)).collect(),
            sites: Vec::new(),
            machines: 0,
            useful_offers: Vec::new(),
            barred: Vec::new(),
            has_burst: false,
            footprints: Vec::new(),
            zones: Vec::new(),
            workloads: Vec::new(),
            classes: Vec::new(),
            goods: Vec::new(),
            reaches: Vec::new(),
            hard: Topology::default(),
            soft: Topology::default(),
            homeless: Vec::new(),
            refused: Vec::new(),
            notes: Vec::new(),
        };
        problem.add_machines(catalog);
        problem.rank_retirements(catalog);
        if !errand.seats_buffers {
            problem.add_offers(catalog, sets);
        }
        problem.has_burst = problem.sites.iter().any(|site| site.burst.is_some());
        problem.add_pods(sets, daemons, errand);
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
        let unsettled = self.sites.iter().filter(|site| site.may_move_pods());
        unsettled.clone().flat_map(|site| &site.residents).for_each(|&class| is_mobile[class] = true);
        unsettled.flat_map(|site| &site.movers).chain(&self.homeless).for_each(|mover| is_mobile[mover.class] = true);
        for topology in [&mut self.hard, &mut self.soft] {
            let mut is_busy = vec![false; topology.groups.len()];
            let mobile = topology.links.iter().zip(&is_mobile).filter(|(_, is_mobile)| **is_mobile);
            mobile.flat_map(|(links, _)| links).for_each(|link| is_busy[link.group] = true);
            topology.links.iter_mut().for_each(|links| links.retain(|link| is_busy[link.group]));
        }
    }

    /// Whether labels, taints and volumes let the good onto the site.
    pub fn allows(&self, good: GoodId, site: SiteId) -> bool {
        self.reaches[self.goods[good].allowed].contains(site)
    }

    /// Whether its preferences do as well.
    pub fn reaches(&self, good: GoodId, site: SiteId) -> bool {
        self.reaches[self.goods[good].reach].contains(site)
    }

    /// Whether one pod of the good could join the site's residents, as far as that does not depend on other pods.
    pub fn suits(&self, good: GoodId, site: SiteId) -> bool {
        self.reaches(good, site) && fits(&self.goods[good].request, &self.sites[site].room)
    }

    /// The same, whatever it prefers.
    pub fn could_hold(&self, good: GoodId, site: SiteId) -> bool {
        self.allows(good, site) && fits(&self.goods[good].request, &self.sites[site].room)
    }

    /// The requests of a class.
    pub fn request_of(&self, class: ClassId) -> &[i64] {
        &self.goods[self.classes[class].good].request
    }

    /// The weight of the site's pool.
    pub fn weight_of(&self, site: SiteId) -> u32 {
        self.sites[site].pool.map_or(0, |pool| self.pools[pool].spec.weight)
    }

    /// The machines that a plan may drain.
    pub fn drainable(&self) -> impl Iterator<Item = SiteId> {
        (0..self.machines).filter(|&site| self.sites[site].hold.is_none())
    }
}

impl<'a> Site<'a> {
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
