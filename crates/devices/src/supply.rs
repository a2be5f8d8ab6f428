//! Sorts devices by the filters that accept them, and says how many requests each can serve.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{AllocatedDevice, Cluster, Device, DeviceFilter, Name};

use crate::Selectors;
use crate::dimensions::Sort;

/// A device that can be shared and has no capacity serves more pods than a node runs.
const UNLIMITED_SHARES: i64 = 1000;

/// What some pod asks for: devices by a filter, or else an extended resource that a class serves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wish {
    pub filter: DeviceFilter,
    pub resource: Option<Name>,
}

/// How a device is known.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    Local,
    Network,
    /// Only by the catalog, so it may have attributes that are not known, and a device plugin may serve it.
    Assumed,
}

/// So many requests' worth of one sort.
#[derive(Clone, Debug)]
pub(crate) struct Lot {
    pub driver: Name,
    pub sort: Sort,
    pub total: i64,
    pub free: i64,
}

pub(crate) struct Sorter<'a> {
    cluster: &'a Cluster,
    wishes: &'a [Wish],
    selectors: &'a mut Selectors,
    /// Every sort seen.
    pub sorts: BTreeSet<Sort>,
    /// By wish, why it cannot be counted, as the end of "a device claim …".
    pub faults: BTreeMap<usize, String>,
    /// The wishes that accept a device which can be shared.
    pub sharing: BTreeSet<usize>,
}

impl<'a> Sorter<'a> {
    pub fn new(cluster: &'a Cluster, wishes: &'a [Wish], selectors: &'a mut Selectors) -> Self {
        selectors.begin_round();
        let classless =
            wishes.iter().enumerate().filter(|(_, it)| !cluster.device_classes.contains_key(&it.filter.class));
        let faults =
            classless.map(|(at, it)| (at, format!("for the missing DeviceClass {}", it.filter.class))).collect();
        Self { cluster, wishes, selectors, sorts: BTreeSet::new(), faults, sharing: BTreeSet::new() }
    }

    /// What the device offers beside the claims that hold it, if any wish accepts it.
    pub fn lot(&mut self, device: &Device, source: Source, held: &[&AllocatedDevice]) -> Option<Lot> {
        // Unequal shares all count as the largest, which never promises room that is not there.
        let (mut sort, mut largest) = (Sort::new(), BTreeMap::<&Name, i64>::new());
        for at in 0..self.wishes.len() {
            let Some(share) = self.share(at, device, source) else { continue };
            for (name, amount) in share {
                largest.entry(name).and_modify(|known| *known = amount.max(*known)).or_insert(amount);
            }
            sort.insert(at);
            self.sharing.extend(device.is_shareable.then_some(at));
            if source == Source::Network {
                self.faults.insert(at, "for devices that are not in one node".to_owned());
            } else if device.is_partition {
                self.faults.insert(at, "for devices that share counters".to_owned());
            }
        }
        let shares = |held: &[&AllocatedDevice]| {
            let fitting = largest.iter().filter(|(_, share)| **share > 0).map(|(&name, share)| {
                let used =
                    held.iter().filter_map(|it| it.consumed.get(name)).fold(0, |sum: i64, it| sum.saturating_add(*it));
                device.capacity[name].value.saturating_sub(used) / share
            });
            if device.is_shareable {
                fitting.min().unwrap_or(UNLIMITED_SHARES).clamp(0, UNLIMITED_SHARES)
            } else {
                i64::from(held.is_empty())
            }
        };
        let (total, free) = (shares(&[]), if device.is_tainted { 0 } else { shares(held) });
        self.sorts.insert(sort.clone());
        (!sort.is_empty()).then(|| Lot { driver: device.driver.clone(), sort, total, free })
    }

    /// What the wish takes of each capacity of the device, if it accepts it.
    fn share<'d>(&mut self, at: usize, device: &'d Device, source: Source) -> Option<Vec<(&'d Name, i64)>> {
        let Wish { filter, resource } = &self.wishes[at];
        let class = self
            .cluster
            .device_classes
            .get(&filter.class)
            .filter(|_| resource.is_none() || source != Source::Assumed)?;
        match self.selectors.accept(class.selectors.iter().chain(&filter.selectors), device) {
            Ok(true) => {}
            Err(cause) if source != Source::Assumed => {
                self.faults.insert(at, format!("with a selector that fails on device {} ({cause})", device.name));
                return None;
            }
            _ => return None,
        }
        let has = |(name, asked): (&Name, &i64)| device.capacity.get(name).is_some_and(|it| it.value >= *asked);
        let shared = device.capacity.iter().filter(|_| device.is_shareable);
        let shares = shared.map(|(name, it)| Some((name, it.share(filter.capacity.get(name).copied())?)));
        filter.capacity.iter().all(has).then(|| shares.collect())?
    }
}
