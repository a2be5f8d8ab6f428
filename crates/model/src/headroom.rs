//! Room that is kept free on each node, and the placeholder pod that holds it.

use std::collections::BTreeMap;

use crate::{Name, Pod, Resources, keys};

/// The room to keep free on a node, by resource name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Headroom(pub BTreeMap<Name, Margin>);

/// How much of one resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Margin {
    /// An amount in the units of [`Resources`].
    Absolute(i64),
    /// This fraction, from 0 to 1, of the node's allocatable.
    Share(f64),
}

impl Headroom {
    /// The same share of CPU and of memory.
    pub fn share(share: f64) -> Self {
        Self(["cpu", "memory"].map(|name| (name.into(), Margin::Share(share))).into())
    }

    /// What the placeholder of such a node requests, its own pod slot included. Nothing if it needs none.
    pub fn on(&self, allocatable: &Resources) -> Resources {
        let amount = |(name, margin): (&Name, &Margin)| {
            let whole = allocatable.get(name);
            let amount = match *margin {
                Margin::Absolute(amount) => amount,
                Margin::Share(share) => (whole as f64 * share).ceil() as i64,
            };
            (name.clone(), amount.min(whole))
        };
        let mut requests: Resources = self.0.iter().map(amount).collect();
        requests.pods = i64::from(!requests.is_empty());
        requests
    }
}

impl Pod {
    /// Whether it is Tenon's own pod that holds a node's headroom.
    pub fn is_placeholder(&self) -> bool {
        self.is_owned_by("Node") && self.labels.get(keys::PLACEHOLDER).is_some()
    }
}
