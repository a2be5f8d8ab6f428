//! The resources that stand for devices.
//!
//! By Hall's theorem, requests can all be served if and only if, for each set of devices, those that accept nothing
//! outside it ask for no more than it has. Only the sets that requests accept matter, and the unions of those that
//! overlap. So each such set is one resource, of which a request asks if it is confined to it.

use std::collections::BTreeSet;

use tenon_model::{Name, Resources, keys};

/// Each is a dimension of every plan.
const MOST_UNIONS: usize = 32;

/// The positions of the filters that accept a device. Devices with the same ones are interchangeable.
pub(crate) type Sort = BTreeSet<usize>;

#[derive(Debug, Default)]
pub(crate) struct Dimensions {
    /// The resource and the sorts of each filter, then of each union.
    sets: Vec<(Name, BTreeSet<Sort>)>,
    /// The filters that overlap others in too many ways to be counted.
    tangled: BTreeSet<usize>,
}

impl Dimensions {
    pub fn new(filters: &[String], sorts: &BTreeSet<Sort>) -> Self {
        let accepted = |at: usize| sorts.iter().filter(|sort| sort.contains(&at)).cloned().collect();
        let mut sets: Vec<(String, BTreeSet<Sort>)> =
            filters.iter().enumerate().map(|(at, name)| (name.clone(), accepted(at))).collect();
        let (mut tangled, mut next) = (BTreeSet::new(), 0);
        while let Some((name, set)) = sets.get(next).cloned() {
            for at in 0..filters.len() {
                let (other_name, other) = &sets[at];
                let union = &set | other;
                if set.is_disjoint(other) || sets.iter().any(|(_, known)| *known == union) {
                    continue;
                }
                if sets.len() < filters.len() + MOST_UNIONS {
                    sets.push((format!("{name}+{other_name}"), union));
                } else {
                    tangled.insert(at);
                }
            }
            next += 1;
        }
        Self {
            sets: sets.into_iter().map(|(name, set)| (format!("{}{name}", keys::DEVICES).into(), set)).collect(),
            tangled,
        }
    }

    pub fn name(&self, filter: usize) -> &Name {
        &self.sets[filter].0
    }

    pub fn is_tangled(&self, filter: usize) -> bool {
        self.tangled.contains(&filter)
    }

    /// What a request for so many of the filter's devices asks for.
    pub fn demand(&self, filter: usize, count: i64) -> Resources {
        let (own_name, own) = &self.sets[filter];
        let confining =
            self.sets.iter().filter(|(name, set)| name == own_name || (!own.is_empty() && own.is_subset(set)));
        confining.map(|(name, _)| (name, count)).collect()
    }

    /// What so many devices of a sort offer.
    pub fn supply(&self, sort: &Sort, count: i64) -> Resources {
        self.sets.iter().filter(|(_, set)| set.contains(sort)).map(|(name, _)| (name, count)).collect()
    }
}
