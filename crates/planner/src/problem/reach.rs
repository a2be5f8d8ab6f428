//! The sets of sites that a pod may go to.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::{Liking, NodeSelector, NodeSelectorTerm, Placement, PodShape, VolumeNeeds, Weighted};

use super::sorter::Role;
use super::{Site, fits};

/// Position in [`super::Problem::reaches`].
pub type ReachId = usize;

/// All that a pod's liking of a site depends on, and the sites that it may go to.
type Taste<'a> = (ReachId, &'a Placement, &'a [Weighted<NodeSelectorTerm>]);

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
    sites: &'p [Site<'a>],
    takes_pods: Vec<bool>,
    has_soft_taints: bool,
    allowed: FxHashMap<(&'a Placement, Vec<NodeSelector>, Role), ReachId>,
    preferred: FxHashMap<(Taste<'a>, Floor), ReachId>,
    likings: FxHashMap<(Taste<'a>, Vec<i64>), Rc<[Liking]>>,
    sets: IndexSet<FixedBitSet, FxBuildHasher>,
}

impl<'p, 'a> Reaches<'p, 'a> {
    pub fn new(sites: &'p [Site<'a>]) -> Self {
        Self {
            sites,
            takes_pods: sites.iter().map(|site| site.machine().is_none_or(|machine| machine.takes_pods())).collect(),
            has_soft_taints: sites.iter().flat_map(Site::taints).any(|taint| !taint.is_hard()),
            allowed: FxHashMap::default(),
            preferred: FxHashMap::default(),
            likings: FxHashMap::default(),
            sets: IndexSet::default(),
        }
    }

    pub fn finish(self) -> Vec<FixedBitSet> {
        self.sets.into_iter().collect()
    }

    /// Whether the pod could like one site better than another.
    pub fn is_choosy(&self, shape: &PodShape) -> bool {
        self.has_soft_taints || shape.ranks_nodes()
    }

    /// The sites that labels, taints and volumes allow. Without `needs` the pod can go nowhere.
    pub fn allowed(&mut self, placement: &'a Placement, needs: Option<VolumeNeeds>, role: Role) -> ReachId {
        let Some(needs) = needs else { return self.sets.insert_full(FixedBitSet::new()).0 };
        *self.allowed.entry((placement, needs.reach, role)).or_insert_with_key(|(_, volumes, _)| {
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
            self.sets.insert_full(reach).0
        })
    }

    /// Those of the `allowed` sites that the pod likes well enough.
    pub fn preferred(&mut self, allowed: ReachId, shape: &'a PodShape, floor: Floor) -> ReachId {
        *self.preferred.entry((taste(allowed, shape), floor)).or_insert_with(|| {
            let is_liked = |&at: &usize| match floor {
                Floor::InEveryRespect(least) => self.sites[at].liking(shape).matches_up_to(least),
                Floor::OnTheWhole(least) => self.sites[at].liking(shape) >= least,
            };
            let mut reach = FixedBitSet::with_capacity(self.sites.len());
            reach.extend(self.sets[allowed].ones().filter(is_liked));
            self.sets.insert_full(reach).0
        })
    }

    /// The different likings of the `allowed` sites that have room for the request, the best first.
    pub fn likings(&mut self, allowed: ReachId, shape: &'a PodShape, request: &[i64]) -> Rc<[Liking]> {
        let most = if self.is_choosy(shape) { usize::MAX } else { 1 };
        let likings = self.likings.entry((taste(allowed, shape), request.to_vec())).or_insert_with(|| {
            let roomy = self.sets[allowed].ones().map(|at| &self.sites[at]).filter(|site| fits(request, &site.room));
            let likings: std::collections::BTreeSet<Liking> = roomy.take(most).map(|site| site.liking(shape)).collect();
            likings.into_iter().rev().collect()
        });
        likings.clone()
    }
}

fn taste(allowed: ReachId, shape: &PodShape) -> Taste<'_> {
    (allowed, &shape.placement, &shape.preferences.nodes)
}
