//! Sorts pods into classes, and seats them on their sites.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::{
    Cluster, DaemonSet, Labels, Name, NodeSelector, Owner, Phase, Placement, Pod, PodShape, VolumeNeeds, keys,
};

use super::dimensions::{Dimensions, UNLIMITED};
use super::topology::{Link, TopologyBuilder};
use super::{Class, ClassId, Errand, Good, Mover, Problem, Site};
use crate::buffers::is_virtual;

/// How a pod is met.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    /// It never moves.
    Fixed { terminating: bool },
    /// It may be evicted, and then needs an initialized node.
    Running,
    /// It has no node to lose, so one that is still starting will do.
    Homeless,
    /// Even a node that must be replaced will do.
    Desperate,
}

impl<'a> Problem<'a> {
    pub(super) fn add_pods(&mut self, sets: &[DaemonSet], daemons: &'a [Pod], errand: &Errand) {
        let cluster = self.cluster;
        let pods = cluster.pods().map(|pod| &**pod).filter(|pod| pod.phase != Phase::Finished);
        let (hard, soft) = TopologyBuilder::of(pods.chain(daemons));
        let mut sorter = Sorter::new(cluster, &self.dimensions, &self.sites, hard, soft);
        let (mut homeless, mut refused) = (Vec::new(), Vec::new());
        let homeless_role = |pod: &Pod| match errand {
            Errand::Plan { desperate } if !desperate.contains(&pod.key) => Role::Homeless,
            _ => Role::Desperate,
        };

        let mut nominees: BTreeMap<usize, Vec<&Pod>> = BTreeMap::new();
        let mut claimed = self.claims_in_use();
        for pod in cluster.unbound_pods().filter(|pod| pod.is_pending()) {
            let nominated = self.nominated_site(pod);
            nominated.iter().for_each(|&site| nominees.entry(site).or_default().push(pod));
            match refusal(cluster, pod, nominated.map(|site| self.sites[site].name()), &mut claimed) {
                Some(reason) => refused.push((&**pod, reason)),
                None => homeless.push(Mover { pod, class: sorter.class(pod, homeless_role(pod)), from: None }),
            }
        }

        let limits = self.attach_limits();
        let mut lingering: FxHashMap<&str, Vec<&(Name, Name)>> = FxHashMap::default();
        for held in cluster.volume_attachments.values() {
            let volume = held.volume.as_ref().and_then(|name| cluster.volumes.get(name));
            lingering.entry(&held.node).or_default().extend(volume.and_then(|volume| volume.attachment.as_ref()));
        }
        let mut seated = Vec::with_capacity(self.sites.len());
        for (at, site) in self.sites.iter().enumerate() {
            let is_due = |set: &DaemonSet| match site.machine() {
                Some(machine) => set.is_missing_from(machine),
                None => set.runs_on(site.name(), site.labels(), site.taints()),
            };
            let due = sets.iter().zip(daemons).filter(|(set, _)| is_due(set)).map(|(_, pod)| pod);
            let bound = site.machine().into_iter().flat_map(|machine| machine.pods.iter().copied());
            let (mut free, mut residents, mut movers) = (site.allocatable().clone(), Vec::new(), Vec::new());
            let mut attached: BTreeSet<(Name, Name)> =
                lingering.get(site.name()).into_iter().flatten().map(|&held| held.clone()).collect();
            let (may_drain, is_deleting) = (site.hold.is_none() || site.is_pinned, site.is_deleting());
            for pod in bound.chain(due).chain(nominees.remove(&at).unwrap_or_default()) {
                free -= &pod.shape.requests;
                attached.extend(cluster.attachments_of(pod));
                let role = match (may_drain || is_deleting) && pod.node.is_some() && pod.needs_home() {
                    true if is_deleting && self.is_drained(pod) => {
                        let reason = unmodelled(pod);
                        let role = reason.is_none().then(|| homeless_role(pod));
                        refused.extend(reason.map(|reason| (pod, reason)));
                        role
                    }
                    true if may_drain => Some(Role::Running),
                    _ => None,
                };
                let moving = role.map(|role| sorter.class(pod, role));
                let terminating = pod.deleted_at.is_some();
                let resident =
                    moving.filter(|_| !terminating).unwrap_or_else(|| sorter.class(pod, Role::Fixed { terminating }));
                residents.push(resident);
                movers.extend(moving.map(|class| Mover { pod, class, from: Some((at, resident)) }));
            }
            free -= &self.missing_headroom(site);
            let room = self.dimensions.vector(&free, |driver| {
                let own = cluster.csi_nodes.get(site.name()).map(|node| &node.limits);
                let limit = own.or_else(|| limits.get(site.label(keys::INSTANCE_TYPE)?)).and_then(|l| l.get(driver));
                let used = attached.iter().filter(|(known, _)| known == driver).count() as i64;
                limit.map_or(UNLIMITED, |limit| i64::from(*limit) - used)
            });
            if is_deleting {
                homeless.extend(&movers);
            }
            seated.push((room, residents, movers));
        }

        if matches!(errand, Errand::SeatBuffers) {
            homeless.retain(|mover| is_virtual(mover.pod));
        }
        let Sorter { hard, soft, classes, goods, reaches, links, .. } = sorter;
        let (hard_links, soft_links) = links.into_iter().unzip();
        (self.hard, self.soft) = (hard.finish(&self.sites, hard_links), soft.finish(&self.sites, soft_links));
        (self.classes, self.homeless, self.refused) = (classes, homeless, refused);
        (self.goods, self.reaches) = (goods.into_iter().collect(), reaches.into_iter().collect());
        for (site, seats) in self.sites.iter_mut().zip(seated) {
            (site.room, site.residents, site.movers) = seats;
        }
    }

    /// Whether a pod on a deleting node will leave it and be recreated.
    fn is_drained(&self, pod: &Pod) -> bool {
        pod.owner.is_some() && pod.defect.is_none() && !pod.is_protected(self.request.now)
    }

    /// The volume claims that bound pods use, by namespace and name, if a pending pod could want one.
    fn claims_in_use(&self) -> FxHashMap<(&'a Name, Name), &'a Pod> {
        if self.cluster.unbound_pods().all(|pod| pod.volume_claims.is_empty()) {
            return FxHashMap::default();
        }
        let holders = self.cluster.pods().filter(|pod| pod.node.is_some() && pod.phase != Phase::Finished);
        let claims =
            |pod: &'a Arc<Pod>| pod.volume_claims.iter().map(move |c| ((&pod.key.namespace, c.clone()), &**pod));
        holders.flat_map(claims).collect()
    }

    /// The lowest attach limits seen on each instance type, which its next node will have too.
    fn attach_limits(&self) -> BTreeMap<&'a Name, BTreeMap<Name, u32>> {
        let mut by_type: BTreeMap<&Name, BTreeMap<Name, u32>> = BTreeMap::new();
        for csi in self.cluster.csi_nodes.values() {
            let node = self.cluster.nodes().get(&csi.name);
            let Some(kind) = node.and_then(|node| node.labels.get(keys::INSTANCE_TYPE)) else { continue };
            for (driver, limit) in &csi.limits {
                let lowest = by_type.entry(kind).or_default().entry(driver.clone()).or_insert(*limit);
                *lowest = (*lowest).min(*limit);
            }
        }
        by_type
    }
}

/// Why no launch could help a pending pod. If one could, the pod takes its exclusive claims.
fn refusal<'a>(
    cluster: &Cluster,
    pod: &'a Pod,
    nominated: Option<&str>,
    claimed: &mut FxHashMap<(&'a Name, Name), &'a Pod>,
) -> Option<String> {
    if let Some(defect) = &pod.defect {
        return Some(format!("the pod could not be read: {defect}"));
    }
    if let Some(node) = nominated {
        return Some(format!("the pod waits for {node}, where kube-scheduler holds room for it"));
    }
    if let Some(gate) = pod.gates.iter().find(|gate| ***gate != *keys::STEERING_GATE) {
        return Some(format!("the pod waits for its scheduling gate {gate}"));
    }
    if let Some(reason) = unmodelled(pod) {
        return Some(reason);
    }
    let exclusive = match cluster.volume_needs(pod) {
        Ok(needs) => needs.exclusive,
        Err(cause) => return Some(format!("the pod {cause}")),
    };
    for claim in &exclusive {
        if let Some(holder) = claimed.get(&(&pod.key.namespace, claim.clone())) {
            return Some(format!("{} uses the pod's ReadWriteOncePod claim {claim}", holder.key));
        }
    }
    claimed.extend(exclusive.into_iter().map(|claim| ((&pod.key.namespace, claim), pod)));
    None
}

fn unmodelled(pod: &Pod) -> Option<String> {
    pod.shape.unmodelled.as_ref().map(|constraint| format!("the pod {constraint}, which Tenon does not model"))
}

type Sighting<'a> = (*const PodShape, *const Labels, &'a Name, Option<&'a Owner>, Role);
type Identity<'a> = (&'a Name, Option<&'a Owner>, &'a PodShape, usize, (Vec<Link>, Vec<Link>));

/// Interns classes, goods and reaches.
struct Sorter<'p, 'a> {
    cluster: &'a Cluster,
    dimensions: &'p Dimensions,
    sites: &'p [Site<'a>],
    takes_pods: Vec<bool>,
    hard: TopologyBuilder<'a>,
    soft: TopologyBuilder<'a>,
    /// Replicas share their shape and labels, so most pods are recognised by address.
    sightings: FxHashMap<Sighting<'a>, ClassId>,
    identities: FxHashMap<Identity<'a>, ClassId>,
    known_reaches: FxHashMap<(&'a Placement, Vec<NodeSelector>, Role), usize>,
    classes: Vec<Class<'a>>,
    links: Vec<(Vec<Link>, Vec<Link>)>,
    goods: IndexSet<Good, FxBuildHasher>,
    reaches: IndexSet<FixedBitSet, FxBuildHasher>,
}

impl<'p, 'a> Sorter<'p, 'a> {
    fn new(
        cluster: &'a Cluster,
        dimensions: &'p Dimensions,
        sites: &'p [Site<'a>],
        hard: TopologyBuilder<'a>,
        soft: TopologyBuilder<'a>,
    ) -> Self {
        Self {
            cluster,
            dimensions,
            sites,
            takes_pods: sites.iter().map(|site| site.machine().is_none_or(|machine| machine.takes_pods())).collect(),
            hard,
            soft,
            sightings: FxHashMap::default(),
            identities: FxHashMap::default(),
            known_reaches: FxHashMap::default(),
            classes: Vec::new(),
            links: Vec::new(),
            goods: IndexSet::default(),
            reaches: IndexSet::default(),
        }
    }

    fn class(&mut self, pod: &'a Pod, role: Role) -> ClassId {
        if !pod.volume_claims.is_empty() {
            return self.identify(pod, role);
        }
        // Who owns a pod that never moves makes no difference.
        let owner = pod.owner.as_ref().filter(|_| !matches!(role, Role::Fixed { .. }));
        let sighting = (Arc::as_ptr(&pod.shape), Arc::as_ptr(&pod.labels), &pod.key.namespace, owner, role);
        if let Some(&class) = self.sightings.get(&sighting) {
            return class;
        }
        let class = self.identify(pod, role);
        self.sightings.insert(sighting, class);
        class
    }

    fn identify(&mut self, pod: &'a Pod, role: Role) -> ClassId {
        let needs = self.cluster.volume_needs(pod).ok().filter(|_| !matches!(role, Role::Fixed { .. }));
        let attachments = needs.iter().flat_map(|needs| &needs.attachments);
        let per_driver = |driver: &Name| attachments.clone().filter(|(known, _)| known == driver).count() as i64;
        let request = self.dimensions.vector(&pod.shape.requests, per_driver);
        let reach = self.reach(&pod.shape.placement, needs, role);
        let good = self.goods.insert_full(Good { request, reach }).0;
        let terminating = role == Role::Fixed { terminating: true };
        let links = (self.hard.links(self.cluster, pod, terminating), self.soft.links(self.cluster, pod, terminating));
        let identity = (&pod.key.namespace, pod.owner.as_ref(), &*pod.shape, good, links.clone());
        *self.identities.entry(identity).or_insert_with(|| {
            self.classes.push(Class { pod, good });
            self.links.push(links);
            self.classes.len() - 1
        })
    }

    /// Without `needs` the pod can go nowhere.
    fn reach(&mut self, placement: &'a Placement, needs: Option<VolumeNeeds>, role: Role) -> usize {
        let Some(needs) = needs else { return self.reaches.insert_full(FixedBitSet::new()).0 };
        *self.known_reaches.entry((placement, needs.reach, role)).or_insert_with_key(|(_, volumes, _)| {
            let allows = |&at: &usize| {
                let site = &self.sites[at];
                self.takes_pods[at]
                    && (role == Role::Desperate || site.retirement.is_none())
                    && (role != Role::Running || site.machine().is_none_or(|machine| machine.is_initialized()))
                    && placement.admits(site.name(), site.labels(), site.taints())
                    && volumes.iter().all(|selector| selector.matches(site.name(), site.labels()))
            };
            let mut reach = FixedBitSet::with_capacity(self.sites.len());
            reach.extend((0..self.sites.len()).filter(allows));
            self.reaches.insert_full(reach).0
        })
    }
}
