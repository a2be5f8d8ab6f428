//! Gives each pod its class.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::{Cluster, Labels, Liking, Name, Owner, Pod, PodShape, RoomPurpose};

use super::concession::{Concession, Neighbours};
use super::dimensions::Dimensions;
use super::reach::{Floor, Reaches};
use super::topology::{Link, TopologyBuilder};
use super::workloads::{WorkloadIds, workload_of};
use super::{Class, ClassId, Host, Profile, Reserved};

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
    LastResort,
}

/// What a pod's preferences demand of its next node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum PreferenceGoal {
    /// It need not move, so it does only to a node that it likes as well as this.
    NoWorse(Option<Liking>),
    /// It must get a node: the best that there is, but for what it has given up.
    Best(Concession),
}

type AddressKey<'a> = (*const PodShape, *const Labels, &'a Name, Option<&'a Owner>, (Role, PreferenceGoal, bool));
type Identity<'a> = (&'a Name, Option<&'a Owner>, &'a PodShape, (Vec<Link>, Vec<Link>), Traits<'a>);
/// The fields of a class but its pod.
type Traits<'a> = (usize, Option<usize>, Option<&'a RoomPurpose>, Option<Concession>, Option<ClassId>);

/// Interns classes, profiles and reaches.
pub struct Classifier<'p, 'a> {
    cluster: &'a Cluster,
    reserved: &'a Reserved,
    dimensions: &'p Dimensions,
    workloads: WorkloadIds<'a>,
    /// Replicas share their shape and labels, so most pods are recognised by address.
    by_address: FxHashMap<AddressKey<'a>, ClassId>,
    identities: FxHashMap<Identity<'a>, ClassId>,
    pub hard: TopologyBuilder<'a>,
    pub soft: TopologyBuilder<'a>,
    pub classes: Vec<Class<'a>>,
    pub links: Vec<(Vec<Link>, Vec<Link>)>,
    pub profiles: IndexSet<Profile, FxBuildHasher>,
    pub reaches: Reaches<'p, 'a>,
}

impl<'p, 'a> Classifier<'p, 'a> {
    pub fn new(
        cluster: &'a Cluster,
        reserved: &'a Reserved,
        dimensions: &'p Dimensions,
        hosts: &'p [Host<'a>],
        workloads: WorkloadIds<'a>,
        (hard, soft): (TopologyBuilder<'a>, TopologyBuilder<'a>),
    ) -> Self {
        Self {
            cluster,
            reserved,
            dimensions,
            workloads,
            by_address: FxHashMap::default(),
            identities: FxHashMap::default(),
            hard,
            soft,
            classes: Vec::new(),
            links: Vec::new(),
            profiles: IndexSet::default(),
            reaches: Reaches::new(hosts),
        }
    }

    /// The goal of a pod that may as well stay on this host.
    pub fn no_worse_than(&self, host: &Host, pod: &Pod) -> PreferenceGoal {
        PreferenceGoal::NoWorse(self.reaches.ranks_hosts(&pod.shape).then(|| host.liking(&pod.shape)))
    }

    pub fn class(&mut self, pod: &'a Pod, role: Role, goal: PreferenceGoal) -> ClassId {
        if !pod.volume_claims.is_empty() || self.hard.depends_on_node(pod) {
            return self.identify(pod, role, goal);
        }
        // Who owns a pod that never moves makes no difference.
        let owner = pod.owner.as_ref().filter(|_| !matches!(role, Role::Fixed { .. }));
        let terms = (role, goal, workload_of(pod).is_some());
        let address = (Arc::as_ptr(&pod.shape), Arc::as_ptr(&pod.labels), &pod.key.namespace, owner, terms);
        if let Some(&class) = self.by_address.get(&address) {
            return class;
        }
        let class = self.identify(pod, role, goal);
        self.by_address.insert(address, class);
        class
    }

    fn identify(&mut self, pod: &'a Pod, role: Role, goal: PreferenceGoal) -> ClassId {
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
        let (floor, neighbours, next_concession) = match goal {
            PreferenceGoal::NoWorse(liking) => (liking.map(Floor::InEveryRespect), Neighbours::All, None),
            PreferenceGoal::Best(Concession::EVERYTHING) => (None, Neighbours::None, None),
            PreferenceGoal::Best(_) if !(by_host || otherwise || self.reaches.ranks_hosts(shape)) => {
                (None, Neighbours::All, None)
            }
            PreferenceGoal::Best(concession) => match &*self.reaches.likings(allowed, shape, &request) {
                [] => (None, Neighbours::None, None),
                likings => {
                    let floor = likings[..likings.len() - 1].get(concession.likings).copied().map(Floor::OnTheWhole);
                    (floor, concession.neighbours, concession.next(likings.len(), by_host, otherwise))
                }
            },
        };
        self.hard.concede(&mut hard, neighbours);
        let reach = floor.map_or(allowed, |floor| self.reaches.preferred(allowed, shape, floor));
        let profile = self.profiles.insert_full(Profile { request, reach, allowed }).0;

        let is_held_back = matches!(goal, PreferenceGoal::NoWorse(_)) && (reach != allowed || by_host || otherwise);
        let indifferent = (role == Role::Running && is_held_back)
            .then(|| self.class(pod, role, PreferenceGoal::Best(Concession::EVERYTHING)));
        let workload = workload_of(pod).filter(|_| !is_fixed).and_then(|it| self.workloads.get(&it).copied());
        let links = (hard, self.soft.links(cluster, pod, terminating));
        let purpose = self.reserved.purpose_of(pod);
        let traits = (profile, workload, purpose, next_concession, indifferent);
        *self.identities.entry((&pod.key.namespace, pod.owner.as_ref(), shape, links.clone(), traits)).or_insert_with(
            || {
                self.classes.push(Class { pod, profile, workload, purpose, next_concession, indifferent });
                self.links.push(links);
                self.classes.len() - 1
            },
        )
    }
}
