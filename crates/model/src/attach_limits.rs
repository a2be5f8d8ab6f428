//! How many volumes a node can attach, before its own CSINode says so.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Catalog, Cluster, InstanceType, Labels, Name, keys};

/// The attach limits to expect: the lowest that the CSINodes of an instance type show, or else the catalog's.
#[derive(Debug)]
pub struct AttachLimits<'a> {
    /// The CSI drivers that have a limit on some node, or that the cluster uses and the catalog has a limit for.
    pub drivers: BTreeSet<&'a Name>,
    catalog: &'a Catalog,
    /// By instance type and driver.
    observed: BTreeMap<(&'a Name, &'a Name), u32>,
}

impl<'a> AttachLimits<'a> {
    /// Reads the cluster's CSINodes.
    pub fn new(cluster: &'a Cluster, catalog: &'a Catalog) -> Self {
        let listed: BTreeSet<&Name> = catalog.types.values().flat_map(|kind| kind.attach_limits.keys()).collect();
        let attaching = cluster.volumes.values().filter_map(|volume| Some(&volume.attachment.as_ref()?.0));
        let used = attaching.chain(cluster.storage_classes.values().map(|class| &class.provisioner));
        let drivers = used.filter(|driver| listed.contains(driver)).collect();
        let mut limits = Self { drivers, catalog, observed: BTreeMap::new() };
        for csi_node in cluster.csi_nodes.values() {
            limits.drivers.extend(csi_node.limits.keys());
            let node = cluster.nodes().get(&csi_node.name);
            let Some(kind) = node.and_then(|node| node.labels.get(keys::INSTANCE_TYPE)) else { continue };
            for (driver, &limit) in &csi_node.limits {
                let lowest = limits.observed.entry((kind, driver)).or_insert(limit);
                *lowest = limit.min(*lowest);
            }
        }
        limits
    }

    /// The driver's limit on a launch of this type, if it has one.
    pub fn of_type(&self, kind: &InstanceType, driver: &Name) -> Option<u32> {
        self.observed.get(&(&kind.name, driver)).or_else(|| kind.attach_limits.get(driver)).copied()
    }

    /// The driver's limit on a node with these labels, if it has one.
    pub fn of_node(&self, labels: &Labels, driver: &Name) -> Option<u32> {
        let observed = labels.get(keys::INSTANCE_TYPE).and_then(|kind| self.observed.get(&(kind, driver)));
        observed.or_else(|| self.catalog.type_of(labels)?.attach_limits.get(driver)).copied()
    }
}
