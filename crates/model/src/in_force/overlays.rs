//! Which overlays hold, and what they make of the types.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{matching, pool_label};
use crate::{Catalog, Cluster, InstanceType, Name, NodePool, Operator, Overlay, Price, PriceChange, Types, keys};

/// Pools with the same view have the same types, and meet the same requirements of the overlays.
type View = (*const Types, Vec<bool>);

/// What an overlay can set on a type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Setting<'a> {
    PriceOfOffering(usize),
    Capacity(&'a Name),
}

impl Catalog {
    /// Each overlay that has no effect at all, with the one of the same weight that sets something first.
    pub fn overlay_conflicts(&self, cluster: &Cluster) -> BTreeMap<Name, Name> {
        let mut conflicts = BTreeMap::new();
        for peers in ranked(cluster).chunk_by(|a, b| a.weight == b.weight).filter(|peers| peers.len() > 1) {
            let views: BTreeMap<View, &NodePool> =
                cluster.pools.values().map(|pool| (self.view_of(pool, peers), &**pool)).collect();
            let mut setters: FxHashMap<(usize, &Name, Setting), &Name> = FxHashMap::default();
            for overlay in peers {
                let mut wanted = Vec::new();
                for (view, pool) in views.values().enumerate() {
                    for kind in candidates(self.types_for(pool), overlay) {
                        wanted.extend(settings(overlay, kind, Some(pool)).map(|setting| (view, &kind.name, setting)));
                    }
                }
                match wanted.iter().find_map(|setting| setters.get(setting).copied()) {
                    Some(winner) => drop(conflicts.insert(overlay.name.clone(), winner.clone())),
                    None => setters.extend(wanted.into_iter().map(|setting| (setting, &overlay.name))),
                }
            }
        }
        conflicts
    }

    pub(super) fn overlay(&mut self, cluster: &Cluster) {
        let (mut overlays, conflicts) = (ranked(cluster), self.overlay_conflicts(cluster));
        overlays.retain(|overlay| !conflicts.contains_key(&overlay.name));
        if overlays.is_empty() {
            return;
        }
        let (outside_pools, mut views, mut by_pool) = (verdicts(&overlays, None), BTreeMap::new(), BTreeMap::new());
        for pool in cluster.pools.values() {
            let view = self.view_of(pool, &overlays);
            if view.1 != outside_pools || self.by_pool.contains_key(&pool.name) {
                let types = views.entry(view).or_insert_with(|| overlaid(self.types_for(pool), &overlays, Some(pool)));
                by_pool.insert(pool.name.clone(), types.clone());
            }
        }
        self.by_pool.extend(by_pool);
        for types in std::iter::once(&mut self.types).chain(self.by_class.values_mut()) {
            *types = overlaid(types, &overlays, None);
        }
    }

    fn view_of(&self, pool: &NodePool, overlays: &[&Overlay]) -> View {
        (std::ptr::from_ref(self.types_for(pool)), verdicts(overlays, Some(pool)))
    }
}

/// The sound overlays, strongest first: by weight, and then the later name.
fn ranked(cluster: &Cluster) -> Vec<&Overlay> {
    let mut sound: Vec<&Overlay> = cluster.overlays.values().filter(|it| it.defect.is_none()).map(|it| &**it).collect();
    sound.sort_by_key(|overlay| Reverse((overlay.weight, &overlay.name)));
    sound
}

/// Whether the pool's own labels meet each requirement.
fn verdicts(overlays: &[&Overlay], pool: Option<&NodePool>) -> Vec<bool> {
    let value = |key| pool_label(pool?, key).map(|value| &**value);
    overlays.iter().flat_map(|overlay| &overlay.requirements).map(|wanted| wanted.accepts(value(&wanted.key))).collect()
}

/// The types that it could match. A price list is often hundreds of overlays, each of which names its types.
fn candidates<'a>(types: &'a Types, overlay: &Overlay) -> Vec<&'a Arc<InstanceType>> {
    match overlay.requirements.iter().find(|it| &*it.key == keys::INSTANCE_TYPE && it.operator == Operator::In) {
        Some(named) => named.values.iter().filter_map(|name| types.get(name)).collect(),
        None => types.values().collect(),
    }
}

/// Capacity belongs to the type, so one matching offering sets it for all.
fn settings<'a>(
    overlay: &'a Overlay,
    kind: &'a InstanceType,
    pool: Option<&'a NodePool>,
) -> impl Iterator<Item = Setting<'a>> {
    let mut offerings = matching(kind, &overlay.requirements, pool).peekable();
    let is_reached = offerings.peek().is_some();
    let prices = offerings.take_while(|_| overlay.price.is_some()).map(Setting::PriceOfOffering);
    prices.chain(overlay.capacity.keys().filter(move |_| is_reached).map(Setting::Capacity))
}

fn overlaid(types: &Types, overlays: &[&Overlay], pool: Option<&NodePool>) -> Types {
    let mut changed = types.clone();
    // Each starts from what is listed, so the strongest, which comes last, replaces the others.
    for overlay in overlays.iter().rev() {
        for listed in candidates(types, overlay) {
            let Some(kind) = changed.get_mut(&listed.name) else { continue };
            settings(overlay, listed, pool).for_each(|setting| set(Arc::make_mut(kind), listed, overlay, setting));
        }
    }
    changed
}

fn set(kind: &mut InstanceType, listed: &InstanceType, overlay: &Overlay, setting: Setting) {
    match (setting, overlay.price) {
        (Setting::Capacity(name), _) => {
            kind.capacity.set(name, overlay.capacity[name]);
            kind.allocatable.set(name, overlay.capacity[name]);
            // Huge pages are carved out of the memory.
            let added = (huge_pages(kind) - huge_pages(listed)).max(0);
            kind.allocatable.memory = (listed.allocatable.memory - added).max(0);
        }
        (Setting::PriceOfOffering(at), Some(change)) => {
            let Price { hourly, estimated } = listed.offerings[at].price;
            let estimated = estimated && !matches!(change, PriceChange::To(_));
            kind.offerings[at].price = Price { hourly: change.of(hourly), estimated };
        }
        (Setting::PriceOfOffering(_), None) => {}
    }
}

fn huge_pages(kind: &InstanceType) -> i64 {
    let sizes = kind.capacity.iter().filter(|(name, _)| name.starts_with("hugepages-"));
    sizes.fold(0, |sum, (_, bytes)| sum.saturating_add(bytes))
}
