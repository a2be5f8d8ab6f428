//! The count of DRA's devices, kept up to date as pods, claims and slices change.

use tenon_devices::{Expectations, Selectors, Tally};
use tenon_model::{Catalog, Claim, Kind, Launch, Name, Object, keys};

use crate::view::View;

#[derive(Debug, Default)]
pub(crate) struct Devices {
    expectations: Expectations,
    selectors: Selectors,
    tally: Tally,
    is_outdated: bool,
}

impl Devices {
    /// The object as the view is to have it.
    pub fn admit(&mut self, view: &View, object: Object) -> Object {
        match &object {
            Object::Pod(pod) if !self.tally.concerns(&pod.shape) => return object,
            Object::Pod(pod) => {
                let old = view.cluster().pod(&pod.key);
                self.is_outdated |= old.is_none_or(|old| (&old.node, old.phase) != (&pod.node, pod.phase));
            }
            Object::Buffer(buffer) => self.is_outdated |= self.tally.concerns(&buffer.shape),
            other => self.observe(view, other.id().0),
        }
        self.tally.counted(&object).unwrap_or(object)
    }

    /// An object of this kind has changed, or is gone.
    pub fn observe(&mut self, view: &View, kind: Kind) {
        self.is_outdated |= match kind {
            Kind::DeviceClass | Kind::ResourceSlice | Kind::ResourceClaim | Kind::ResourceClaimTemplate => true,
            Kind::Node | Kind::Claim | Kind::Pool => !view.cluster().device_classes.is_empty(),
            _ => false,
        };
    }

    pub(super) fn outdate(&mut self, view: &View) {
        self.observe(view, Kind::Pool);
    }

    /// Counts again if that is due. Returns whether that changes the catalog.
    pub(super) fn recount(&mut self, view: &View, catalog: &Catalog) -> Option<bool> {
        std::mem::take(&mut self.is_outdated).then(|| {
            self.expectations.learn(view.cluster(), catalog);
            let tally = Tally::new(view.cluster(), catalog, &self.expectations, &mut self.selectors);
            !std::mem::replace(&mut self.tally, tally).offers_as(&self.tally)
        })
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    pub fn expectations(&self) -> &Expectations {
        &self.expectations
    }

    pub(super) fn expectations_mut(&mut self) -> &mut Expectations {
        self.is_outdated = true;
        &mut self.expectations
    }

    /// Has the claim ask its provider for no device, and wait for their drivers instead.
    pub fn request(&self, launch: &Launch, claim: &mut Claim) {
        let (drivers, rest) = self.tally.split(&launch.pool, &launch.choice.instance_type, &launch.requests);
        claim.requests = rest;
        if !drivers.is_empty() {
            claim
                .annotations
                .insert(keys::REQUESTED_DRA_DRIVERS, Vec::from_iter(drivers.into_iter().cloned()).join(","));
        }
    }

    /// The drivers that the launch needs, and that no node of its pool has been seen to run.
    pub fn unproven(&self, launch: &Launch) -> Vec<&Name> {
        let (drivers, _) = self.tally.split(&launch.pool, &launch.choice.instance_type, &launch.requests);
        drivers.into_iter().filter(|driver| !self.expectations.is_proven(&launch.pool, driver)).collect()
    }
}

/// The drivers that the claim was launched for, and that have not published on its node.
pub(crate) fn unpublished<'c>(view: &View, claim: &'c Claim) -> Vec<&'c str> {
    let Some(node) = view.cluster().node_of(claim) else { return Vec::new() };
    claim
        .requested_drivers()
        .filter(|driver| !view.cluster().drivers_on(&node.name).iter().any(|it| ***it == **driver))
        .collect()
}
