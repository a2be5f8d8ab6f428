//! Fields and values of a later Karpenter. Pods get nodes all the same, and only the disruption that might depend on
//! one is held.

use crate::{Cluster, DisruptionReason, Hold, KeptReason, Name, NodePool};

/// A setting that Tenon does not know.
#[derive(Clone, Debug, PartialEq)]
pub struct UnknownSetting {
    /// Its field, and its value if that is what is unknown.
    pub what: Name,
    /// The disruption that might depend on it.
    pub holds: Vec<DisruptionReason>,
}

impl UnknownSetting {
    /// One that says what a node is to be like. A replacement would lack it, but an empty node may go.
    pub fn of_nodes(what: Name) -> Self {
        Self { what, holds: vec![DisruptionReason::Underutilized, DisruptionReason::Drifted] }
    }
}

impl Cluster {
    /// Those of the pool and of its class.
    pub fn unknown_settings(&self, pool: &NodePool) -> impl Iterator<Item = UnknownSetting> {
        let (class, kind) = (self.node_classes.get(&pool.node_class.name), &pool.node_class.kind);
        let fields = class.into_iter().flat_map(|class| class.unknown_fields.iter().map(|it| (&class.name, it)));
        let of_class = fields.map(move |(name, it)| UnknownSetting::of_nodes(format!("{it} of {kind} {name}").into()));
        pool.unknown_settings.iter().cloned().chain(of_class)
    }

    /// Why no node of the pool goes for this reason, if an unknown setting stands in the way.
    pub fn unknown_setting_hold(&self, pool: &NodePool, reason: DisruptionReason) -> Option<Hold> {
        let UnknownSetting { what, .. } = self.unknown_settings(pool).find(|it| it.holds.contains(&reason))?;
        Some(Hold::new(
            KeptReason::UnknownSetting,
            format!("NodePool {} has {what}, which Tenon does not know", pool.name),
        ))
    }
}
