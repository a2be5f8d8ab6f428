//! What a simulation starts from.

use tenon_model::{Catalog, Cluster};

use crate::Timeline;

/// A cluster, what it can launch, and what happens to it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Scenario {
    /// The cluster at the start. A workload that has no object in it is told from its pods' owners.
    pub cluster: Cluster,
    /// What the cloud sells.
    pub catalog: Catalog,
    /// What happens.
    pub timeline: Timeline,
}

impl Scenario {
    /// A scenario in which nothing happens.
    pub fn new(cluster: Cluster, catalog: Catalog) -> Self {
        Self { cluster, catalog, ..Self::default() }
    }
}
