//! Devices that pods claim through Dynamic Resource Allocation. Plans see them only as counts, among other resources.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{Claim, Cluster, Key, Name, Resources, keys};

/// One device of a ResourceSlice.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Device {
    /// Its driver.
    pub driver: Name,
    /// Its name within its pool.
    pub name: Name,
    /// Its attributes. A name without a domain is in the driver's.
    pub attributes: BTreeMap<Name, Attribute>,
    /// Its capacities, named likewise.
    pub capacity: BTreeMap<Name, DeviceCapacity>,
    /// `allowMultipleAllocations`.
    pub is_shareable: bool,
    /// Whether a taint keeps new claims off it.
    pub is_tainted: bool,
    /// Whether it draws on counters that it shares with other devices.
    pub is_partition: bool,
    /// The JSON that it was read from.
    pub manifest: Name,
}

/// The value of a device's attribute.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named after its field")]
pub enum Attribute {
    Int(i64),
    Bool(bool),
    String(Name),
    Version(Name),
}

/// One capacity of a device. All amounts are thousandths.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceCapacity {
    /// How much there is.
    pub value: i64,
    /// What a share takes that asks for no amount, unless that is all.
    pub default: Option<i64>,
    /// The only sizes that a share may have, ascending.
    pub valid_values: Vec<i64>,
    /// The smallest share,
    pub min: i64,
    /// the steps from there,
    pub step: Option<i64>,
    /// and the largest.
    pub max: Option<i64>,
}

impl DeviceCapacity {
    /// What a share takes that asks for so much, if the device allows that.
    pub fn share(&self, asked: Option<i64>) -> Option<i64> {
        let rounded = match asked.map(|asked| asked.max(self.min)) {
            None => self.default.unwrap_or(self.value),
            Some(asked) if !self.valid_values.is_empty() => *self.valid_values.iter().find(|size| **size >= asked)?,
            Some(asked) => asked.saturating_add((self.min - asked).rem_euclid(self.step.unwrap_or(1).max(1))),
        };
        (rounded <= self.value && self.max.is_none_or(|max| rounded <= max)).then_some(rounded)
    }
}

/// A ResourceSlice.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceSlice {
    /// Its name.
    pub name: Name,
    /// The driver that publishes it.
    pub driver: Name,
    /// The driver's name for the set of devices that it is part of.
    pub pool: Name,
    /// Only the slices of a pool's highest generation count.
    pub generation: i64,
    /// How many slices that generation has.
    pub slice_count: usize,
    /// The node that its devices are in. Without one they are reached over a network.
    pub node: Option<Name>,
    /// Its devices.
    pub devices: Vec<Arc<Device>>,
}

/// A DeviceClass.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceClass {
    /// Its name.
    pub name: Name,
    /// The CEL expressions that each of its devices meets.
    pub selectors: Vec<Name>,
    /// The extended resource that its devices serve.
    pub extended_resource: Option<Name>,
}

/// Which devices a request accepts.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceFilter {
    /// Their class.
    pub class: Name,
    /// Further CEL expressions.
    pub selectors: Vec<Name>,
    /// The thousandths of each capacity that it asks for.
    pub capacity: BTreeMap<Name, i64>,
}

/// The spec of a ResourceClaim, or of a template for one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceRequests {
    /// For each request its alternatives in order, each with a number of devices.
    pub requests: Vec<Vec<(DeviceFilter, u32)>>,
    /// What it has that Tenon does not model, such as `constraints`.
    pub unmodelled: Option<&'static str>,
}

/// A ResourceClaimTemplate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceClaimTemplate {
    /// Namespace and name.
    pub key: Key,
    /// What its claims ask for.
    pub spec: DeviceRequests,
}

/// A ResourceClaim.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceClaim {
    /// Namespace and name.
    pub key: Key,
    /// What it asks for.
    pub spec: DeviceRequests,
    /// The devices that it holds, once it is allocated.
    pub allocation: Option<Vec<AllocatedDevice>>,
    /// The pods of its namespace that may use it.
    pub reserved_for: Vec<Name>,
}

/// A device that a claim holds, or a share of one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllocatedDevice {
    /// The device's driver, pool and name.
    pub id: [Name; 3],
    /// For a share, the thousandths of each capacity that it takes.
    pub consumed: BTreeMap<Name, i64>,
}

/// An entry of a pod's `resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DeviceClaim {
    /// Each pod gets a claim of its own, from the template of this name.
    Template(Name),
    /// The claim of this name, which other pods may use too.
    Named(Name),
}

impl Resources {
    /// The amounts other than counts of devices, which only Tenon knows as resources.
    pub fn without_devices(&self) -> Resources {
        self.iter().filter(|(name, _)| !name.starts_with(keys::DEVICES)).collect()
    }
}

impl Claim {
    /// The drivers whose devices it was launched for.
    pub fn requested_drivers(&self) -> impl Iterator<Item = &str> {
        let listed = self.annotations.get(keys::REQUESTED_DRA_DRIVERS).into_iter().flat_map(|list| list.split(','));
        listed.map(str::trim).filter(|driver| !driver.is_empty())
    }
}

impl Cluster {
    /// The slices that count, pool by pool.
    pub fn device_pools(&self) -> impl Iterator<Item = Vec<&ResourceSlice>> {
        latest_pools(self.resource_slices.values().map(|slice| &**slice))
    }

    /// The drivers that have published a complete pool on the node.
    pub fn drivers_on(&self, node: &Name) -> BTreeSet<&Name> {
        let own = self.resource_slices.values().filter(|slice| slice.node.as_ref() == Some(node));
        let complete = latest_pools(own.map(|slice| &**slice)).filter(|pool| pool.len() >= pool[0].slice_count);
        complete.map(|pool| &pool[0].driver).collect()
    }
}

fn latest_pools<'a>(slices: impl Iterator<Item = &'a ResourceSlice>) -> impl Iterator<Item = Vec<&'a ResourceSlice>> {
    let mut pools: BTreeMap<(&Name, &Name), Vec<&ResourceSlice>> = BTreeMap::new();
    for slice in slices {
        let pool = pools.entry((&slice.driver, &slice.pool)).or_default();
        pool.retain(|known| known.generation >= slice.generation);
        if pool.first().is_none_or(|known| known.generation == slice.generation) {
            pool.push(slice);
        }
    }
    pools.into_values()
}
