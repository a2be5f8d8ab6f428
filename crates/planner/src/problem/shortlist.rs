//! Leaves out the offerings that no launch could choose or list, before they take up memory.
//!
//! An offering is *ample* if it holds all the pods that could come to its pool. Among offerings that those pods cannot
//! tell apart, none is of use that costs more than a launch of an ample one may.

use std::cell::OnceCell;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tenon_model::{
    DaemonSet, InstanceType, Labels, Money, Name, Offering, OfferingId, PodShape, Requirement, Resources, Types, keys,
    standard_key,
};

use super::offers::{node_requirements, topology_keys};
use super::{Host, Pool, Problem};
use crate::steps::{MOST_TYPES, PROVISIONING_LEEWAY};

/// An offering, with its type.
pub type Listed<'a> = (&'a Arc<InstanceType>, &'a Offering);

/// The pods that a plan might place.
pub struct Demand<'a> {
    problem: &'a Problem<'a>,
    daemons: Vec<Arc<PodShape>>,
    /// Each shape, with the requests of all its pods and the number of their volume claims.
    shapes: Vec<(&'a PodShape, Resources, usize)>,
    /// What they, their volumes and the daemons ask of a node's labels.
    requirements: IndexSet<Requirement, FxBuildHasher>,
    topology_keys: IndexSet<Name, FxBuildHasher>,
}

/// The available offerings of one view of the types, from the cheapest up.
pub struct Listing<'a> {
    offerings: Vec<(usize, Listed<'a>)>,
    /// The labels that depend on the offering.
    varying: FxHashSet<&'a str>,
    /// By offering: equal where no pod sees a difference.
    signatures: OnceCell<Vec<usize>>,
}

/// The ample offerings of one signature so far.
struct Ample<'a> {
    ceiling: Money,
    kinds: Vec<&'a InstanceType>,
    has_choice: bool,
}

impl<'a> Demand<'a> {
    pub fn of(problem: &'a Problem<'a>, sets: &[DaemonSet]) -> Self {
        let (cluster, request, machines) = (problem.cluster, problem.request, &problem.hosts);
        let unsettled = machines.iter().filter(|host| request.consolidate || host.is_deleting());
        let running = unsettled.flat_map(Host::pods);
        let pods = problem.unbound_pods().chain(running).filter(|pod| pod.needs_home());
        let mut alike: IndexMap<_, (&PodShape, Resources, Resources, usize), FxBuildHasher> = IndexMap::default();
        let mut requirements = IndexSet::<Requirement, _>::default();
        for pod in pods {
            let first = || (&*pod.shape, cluster.replacement_requests(pod), Resources::default(), 0);
            let (_, each, all, claims) =
                alike.entry((Arc::as_ptr(&pod.shape), pod.owner.as_ref())).or_insert_with(first);
            *all += each;
            if !pod.volume_claims.is_empty() {
                *claims += pod.volume_claims.len();
                let reach = cluster.volume_needs(pod).into_iter().flat_map(|needs| needs.reach);
                requirements.extend(reach.flat_map(|selector| selector.0).flat_map(|term| term.labels));
            }
        }
        let shapes: Vec<_> = alike.into_values().map(|(shape, _, all, claims)| (shape, all, claims)).collect();
        let asking = || shapes.iter().map(|(shape, ..)| *shape).chain(sets.iter().map(|set| &*set.shape));
        requirements.extend(asking().flat_map(node_requirements).cloned());
        // A pod that stays where it is may shun newcomers.
        let staying = machines.iter().flat_map(Host::pods);
        let shunned = staying.flat_map(|pod| &pod.shape.anti_affinity).map(|term| &term.topology_key);
        let mut topology = IndexSet::default();
        for key in asking().flat_map(topology_keys).chain(shunned) {
            if !topology.contains(key) {
                topology.insert(key.clone());
            }
        }
        Self {
            problem,
            daemons: sets.iter().map(|set| set.shape.clone()).collect(),
            shapes,
            requirements,
            topology_keys: topology,
        }
    }

    /// The offerings that the pool could have a use for with `chosen` as its open labels, in the catalog's order.
    pub fn shortlist<'l>(&self, listing: &Listing<'l>, pool: &Pool, chosen: &Labels) -> Vec<Listed<'l>> {
        let (load, claims) = self.load(listing, pool, chosen);
        let (mut ample, mut kept): (FxHashMap<usize, Ample>, Vec<(usize, Listed)>) = Default::default();
        for (at, &(position, (kind, offering))) in listing.offerings.iter().enumerate() {
            let signature = || listing.signatures.get_or_init(|| self.signatures(listing))[at];
            let rivals = (!ample.is_empty()).then(|| ample.get(&signature())).flatten();
            if rivals.is_some_and(|it| it.rule_out(pool, kind, offering)) || !pool.spec.allows(kind, offering, chosen) {
                continue;
            }
            kept.push((position, (kind, offering)));
            if self.is_ample(&load, claims, pool, kind, offering) {
                let cost = offering.price.hourly + kind.burst.map_or(Money::ZERO, |burst| burst.surcharge(load.cpu));
                let ceiling = cost.times(1.0 + PROVISIONING_LEEWAY);
                let rivals =
                    ample.entry(signature()).or_insert(Ample { ceiling, kinds: Vec::new(), has_choice: false });
                rivals.ceiling = rivals.ceiling.min(ceiling);
                rivals.kinds.push(kind);
                rivals.has_choice = pool.spec.unmet_min_values(rivals.kinds.iter().map(|it| &it.labels)).is_none();
            }
        }
        kept.sort_unstable_by_key(|(position, _)| *position);
        kept.into_iter().map(|(_, listed)| listed).collect()
    }

    /// The requests and volume claims of all pods and daemons that the pool's own labels and taints do not keep away.
    fn load(&self, listing: &Listing, pool: &Pool, chosen: &Labels) -> (Resources, usize) {
        let may_hold = |wanted: &Requirement| {
            let is_derived = wanted.key.ends_with("nodeclass")
                || [keys::HOSTNAME, keys::REGISTERED, keys::INITIALIZED].contains(&&*wanted.key);
            let value = match standard_key(&wanted.key) {
                key if is_derived || listing.varying.contains(key) => return true,
                keys::NODE_POOL => Some(&pool.spec.name),
                key => pool.spec.labels.get(key).or_else(|| chosen.get(key)),
            };
            wanted.accepts(value.map(|value| &**value))
        };
        let may_come = |shape: &PodShape| {
            let placement = &shape.placement;
            placement.repelled_by(&pool.spec.taints).is_none()
                && placement.node_selector.0.iter().all(may_hold)
                && placement.node_affinity.iter().all(|any| any.0.iter().any(|term| term.labels.iter().all(may_hold)))
        };
        let daemons = self.daemons.iter().map(|shape| (&**shape, &shape.requests, 0));
        let pods = self.shapes.iter().map(|(shape, all, claims)| (*shape, all, *claims));
        let coming: Vec<_> = pods.chain(daemons).filter(|(shape, ..)| may_come(shape)).collect();
        (coming.iter().map(|it| it.1).sum(), coming.iter().map(|it| it.2).sum())
    }

    /// An offering whose cost or room could turn out other than listed rules out no other.
    fn is_ample(&self, load: &Resources, claims: usize, pool: &Pool, kind: &InstanceType, offering: &Offering) -> bool {
        let limits = &self.problem.attach_limits;
        load.fits(&kind.allocatable)
            && load.fits(&kind.allocatable.beyond(&pool.settings.headroom.on(&kind.allocatable)))
            && offering.prepaid.is_none()
            && !(self.problem.has_guesses && offering.price.estimated)
            && limits.drivers.iter().filter_map(|driver| limits.of_type(kind, driver)).all(|it| claims <= it as usize)
            && !self.problem.request.outlooks.contains_key(&OfferingId::new(kind, offering))
    }

    fn signatures(&self, listing: &Listing) -> Vec<usize> {
        let varies = |key: &Name| listing.varying.contains(standard_key(key));
        let requirements: Vec<_> = self.requirements.iter().filter(|wanted| varies(&wanted.key)).collect();
        let topology: Vec<_> = self.topology_keys.iter().filter(|key| varies(key)).collect();
        let mut known: IndexSet<_, FxBuildHasher> = IndexSet::default();
        let signature = |&(_, (kind, offering)): &(usize, Listed)| {
            let verdict = |wanted: &&Requirement| Some(wanted.accepts(Some(kind.label(offering, &wanted.key)?)));
            let verdicts: Vec<Option<bool>> = requirements.iter().map(verdict).collect();
            let domains: Vec<_> = topology.iter().map(|key| kind.label(offering, key).cloned()).collect();
            known.insert_full((offering.zone.clone(), offering.capacity_type.clone(), verdicts, domains)).0
        };
        listing.offerings.iter().map(signature).collect()
    }
}

impl<'a> Listing<'a> {
    pub fn of(types: &'a Types) -> Self {
        let all = types.values().flat_map(|kind| kind.offerings.iter().map(move |offering| (kind, offering)));
        let mut offerings: Vec<(usize, Listed)> = all.filter(|(_, offering)| offering.available).enumerate().collect();
        offerings.sort_by_key(|(_, (_, offering))| offering.price.hourly);
        let by_type = types.values().map(|kind| &kind.labels);
        let labels = by_type.chain(offerings.iter().map(|(_, (_, offering))| &offering.labels)).flat_map(Labels::iter);
        let varying = labels.map(|(key, _)| &**key).chain([keys::ZONE, keys::CAPACITY_TYPE]).collect();
        Self { offerings, varying, signatures: OnceCell::new() }
    }
}

impl Ample<'_> {
    /// Whether they leave no use for an offering of their signature that costs no less than they do.
    fn rule_out(&self, pool: &Pool, kind: &InstanceType, offering: &Offering) -> bool {
        let counts_less = |(limit, _): &(&Name, i64)| kind.capacity.get(limit) < self.kinds[0].capacity.get(limit);
        (offering.price.hourly > self.ceiling || self.kinds.len() > MOST_TYPES)
            && self.has_choice
            && offering.prepaid.is_none()
            && !pool.limits.iter().any(|limit| pool.has_min_values || counts_less(limit))
    }
}
