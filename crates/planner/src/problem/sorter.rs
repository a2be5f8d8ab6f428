//! Gives each pod its class.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::{Cluster, Labels, Liking, Name, Owner, Pod, PodShape};

use super::concession::{Concession, Neighbours};
use super::dimensions::Dimensions;
use super::reach::{Floor, Reaches};
use super::topology::{Link, TopologyBuilder};
use super::workloads::{WorkloadIds, workload_of};
use super::{Class, ClassId, Good, Site};

/// How a pod is met.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    /// It never moves.
    Fixed { terminating: bool },
    /// It may be evicted, and then needs an initialized node.
    Running,
    /// It has no node to lose, so one that is still starting will do.
    Homeless,
    /// Even a node that must be replaced will do.
    Desperate,
}

/// What a pod's preferences demand of its next node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Ambition {
    /// It need not move, so it does only to a node that it likes as well as this.
    NoWorse(Option<Liking>),
    /// It must get a node: the best that there is, but for what it has given up.
    Best(Concession),
}

type Sighting<'a> = (*const PodShape, *const Labels, &'a Name, Option<&'a Owner>, (Role, Ambition, bool));
type Identity<'a> = (&'a Name, Option<&'a Owner>, &'a PodShape, (Vec<Link>, Vec<Link>), Traits);
/// The fields of a class but its pod.
type Traits = (usize, Option<usize>, Option<Concession>, Option<ClassId>);

/// Interns classes, goods and reaches.
pub struct Sorter<'p, 'a> {
    cluster: &'a Cluster,
    dimensions: &'p Dimensions,
    workloads: WorkloadIds<'a>,
    /// Replicas share their shape and labels, so most pods are recognised by address.
    sightings: FxHashMap<Sighting<'a>, ClassId>,
    identities: FxHashMap<Identity<'a>, ClassId>,
    pub hard: TopologyBuilder<'a>,
    pub soft: TopologyBuilder<'a>,
    pub classes: Vec<Class<'a>>,
    pub links: Vec<(Vec<Link>, Vec<Link>)>,
    pub goods: IndexSet<Good, FxBuildHasher>,
    pub reaches: Reaches<'p, 'a>,
}

impl<'p, 'a> Sorter<'p, 'a> {
    pub fn new(
        cluster: &'a Cluster,
        dimensions: &'p Dimensions,
        sites: &'p [Site<'a>],
        workloads: WorkloadIds<'a>,
        (hard, soft): (TopologyBuilder<'a>, TopologyBuilder<'a>),
    ) -> Self {
        Self {
            cluster,
            dimensions,
            workloads,
            sightings: FxHashMap::default(),
            identities: FxHashMap::default(),
            hard,
            soft,
            classes: Vec::new(),
            links: Vec::new(),
            goods: IndexSet::default(),
            reaches: Reaches::new(sites),
        }
    }

    /// The ambition of a pod that may as well stay on this site.
    pub fn no_worse_than(&self, site: &Site, pod: &Pod) -> Ambition {
        Ambition::NoWorse(self.reaches.is_choosy(&pod.shape).then(|| site.liking(&pod.shape)))
    }

    pub fn class(&mut self, pod: &'a Pod, role: Role, ambition: Ambition) -> ClassId {
        if !pod.volume_claims.is_empty() || self.hard.depends_on_node(pod) {
            return self.identify(pod, role, ambition);
        }
        // Who owns a pod that never moves makes no difference.
        let owner = pod.owner.as_ref().filter(|_| !matches!(role, Role::Fixed { .. }));
        let terms = (role, ambition, workload_of(pod).is_some());
        let sighting = (Arc::as_ptr(&pod.shape), Arc::as_ptr(&pod.labels), &pod.key.namespace, owner, terms);
        if let Some(&class) = self.sightings.get(&sighting) {
            return class;
        }
        let class = self.identify(pod, role, ambition);
        self.sightings.insert(sighting, class);
        class
    }

    fn identify(&mut self, pod: &'a Pod, role: Role, ambition: Ambition) -> ClassId {
        let (cluster, shape, is_fixed) = (self.cluster, &*pod.shape, matches!(role, Role::Fixed { .. }));
        let needs = cluster.volume_needs(pod).ok().filter(|_| !is_fixed);
        let attachments = needs.iter().flat_map(|needs| &needs.attachments);
        let per_driver = |driver: &Name| attachments.clone().filter(|(known, _)| known == driver).count() as i64;
        let replacement = (!is_fixed && pod.node.is_some()).then(|| cluster.replacement_requests(pod));
        let request = self.dimensions.vector(replacement.as_ref().unwrap_or(&shape.requests), per_driver);
        let allowed = self.reaches.allowed(&shape.placement, needs, role);

        let terminating = role == Role::Fixed { terminating: true };
        let mut hard = self.hard.links(cluster, pod, terminating);
        let (by_host, otherwise) = self.hard.kinds_of_preference(&hard);
        let (floor, neighbours, next_concession) = match ambition {
            Ambition::NoWorse(liking) => (liking.map(Floor::InEveryRespect), Neighbours::All, None),
            Ambition::Best(Concession::EVERYTHING) => (None, Neighbours::None, None),
            Ambition::Best(_) if !(by_host || otherwise || self.reaches.is_choosy(shape)) => {
                (None, Neighbours::All, None)
            }
            Ambition::Best(concession) => match &*self.reaches.likings(allowed, shape, &request) {
                [] => (None, Neighbours::None, None),
                likings => {
                    let floor = likings[..likings.len() - 1].get(concession.likings).copied().map(Floor::OnTheWhole);
                    (floor, concession.neighbours, concession.next(likings.len(), by_host, otherwise))
                }
            },
        };
        self.hard.concede(&mut hard, neighbours);
        let reach = floor.map_or(allowed, |floor| self.reaches.preferred(allowed, shape, floor));
        let good = self.goods.insert_full(Good { request, reach, allowed }).0;

        let is_held_back = matches!(ambition, Ambition::NoWorse(_)) && (reach != allowed || by_host || otherwise);
        let indifferent = (role == Role::Running && is_held_back)
            .then(|| self.class(pod, role, Ambition::Best(Concession::EVERYTHING)));
        let workload = workload_of(pod).filter(|_| !is_fixed).and_then(|it| self.workloads.get(&it).copied());
        let links = (hard, self.soft.links(cluster, pod, terminating));
        let traits = (good, workload, next_concession, indifferent);
        *self.identities.entry((&pod.key.namespace, pod.owner.as_ref(), shape, links.clone(), traits)).or_insert_with(
            || {
                self.classes.push(Class { pod, good, workload, next_concession, indifferent });
                self.links.push(links);
                self.classes.len() - 1
            },
        )
    }
}
