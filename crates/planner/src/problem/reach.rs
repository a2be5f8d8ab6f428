//! The sets of hosts that a pod may go to.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::{Liking, NodeSelector, NodeSelectorTerm, Placement, PodShape, VolumeNeeds, Weighted};

use super::classifier::Role;
use super::{Host, fits};

/// Position in [`super::Problem::reaches`].
pub type ReachId = usize;

/// All that a pod's liking of a host depends on, and the hosts that it may go to.
type LikingKey<'a> = (ReachId, &'a Placement, &'a [Weighted<NodeSelectorTerm>]);

/// The least liking that a pod accepts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Floor {
    /// No worse than this in any respect.
    InEveryRespect(Liking),
    /// No worse on the whole.
    OnTheWhole(Liking),
}

/// Interns reaches.
pub struct Reaches<'p, 'a> {
    hosts: &'p [Host<'a>],
    takes_pods: Vec<bool>,
    has_soft_taints: bool,
    allowed: FxHashMap<(&'a Placement, Vec<NodeSelector>, Role), ReachId>,
    preferred: FxHashMap<(LikingKey<'a>, Floor), ReachId>,
    likings: FxHashMap<(LikingKey<'a>, Vec<i64>), Rc<[Liking]>>,
    sets: IndexSet<FixedBitSet, FxBuildHasher>,
}

impl<'p, 'a> Reaches<'p, 'a> {
    pub fn new(hosts: &'p [Host<'a>]) -> Self {
        Self {
            hosts,
            takes_pods: hosts.iter().map(|host| host.machine().is_none_or(|machine| machine.takes_pods())).collect(),
            has_soft_taints: hosts.iter().flat_map(Host::taints).any(|taint| !taint.is_hard()),
            allowed: FxHashMap::default(),
            preferred: FxHashMap::default(),
            likings: FxHashMap::default(),
            sets: IndexSet::default(),
        }
    }

    pub fn finish(self) -> Vec<FixedBitSet> {
        self.sets.into_iter().collect()
    }

    /// Whether the pod could like one host better than another.
    pub fn ranks_hosts(&self, shape: &PodShape) -> bool {
        self.has_soft_taints || shape.ranks_nodes()
    }

    /// The hosts that labels, taints and volumes allow. Without `needs` the pod can go nowhere.
    pub fn allowed(&mut self, placement: &'a Placement, needs: Option<VolumeNeeds>, role: Role) -> ReachId {
        let Some(needs) = needs else { return self.sets.insert_full(FixedBitSet::new()).0 };
        *self.allowed.entry((placement, needs.reach, role)).or_insert_with_key(|(_, volumes, _)| {
            let allows = |&at: &usize| {
                let host = &self.hosts[at];
                self.takes_pods[at]
                    && (role == Role::LastResort || host.retirement.is_none())
                    && (role != Role::Running || host.machine().is_none_or(|machine| machine.is_initialized()))
                    && placement.admits(host.name(), host.labels(), host.taints())
                    && volumes.iter().all(|selector| selector.matches(host.name(), host.labels()))
            };
            let mut reach = FixedBitSet::with_capacity(self.hosts.len());
            reach.extend((0..self.hosts.len()).filter(allows));
            self.sets.insert_full(reach).0
        })
    }

    /// Those of the `allowed` hosts that the pod likes well enough.
    pub fn preferred(&mut self, allowed: ReachId, shape: &'a PodShape, floor: Floor) -> ReachId {
        *self.preferred.entry((liking_key(allowed, shape), floor)).or_insert_with(|| {
            let is_liked = |&at: &usize| match floor {
                Floor::InEveryRespect(least) => self.hosts[at].liking(shape).matches_up_to(least),
                Floor::OnTheWhole(least) => self.hosts[at].liking(shape) >= least,
            };
            let mut reach = FixedBitSet::with_capacity(self.hosts.len());
            reach.extend(self.sets[allowed].ones().filter(is_liked));
            self.sets.insert_full(reach).0
        })
    }

    /// The different likings of the `allowed` hosts that have room for the request, the best first.
    pub fn likings(&mut self, allowed: ReachId, shape: &'a PodShape, request: &[i64]) -> Rc<[Liking]> {
        let most = if self.ranks_hosts(shape) { usize::MAX } else { 1 };
        let likings = self.likings.entry((liking_key(allowed, shape), request.to_vec())).or_insert_with(|| {
            let roomy = self.sets[allowed].ones().map(|at| &self.hosts[at]).filter(|host| fits(request, &host.room));
            let likings: std::collections::BTreeSet<Liking> = roomy.take(most).map(|host| host.liking(shape)).collect();
            likings.into_iter().rev().collect()
        });
        likings.clone()
    }
}

fn liking_key(allowed: ReachId, shape: &PodShape) -> LikingKey<'_> {
    (allowed, &shape.placement, &shape.preferences.nodes)
}
