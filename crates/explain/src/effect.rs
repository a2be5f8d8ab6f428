//! What a plan comes to, and how two plans differ.

use serde::Serialize;
use tenon_model::{Money, Plan};

/// Where a plan ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// The price of the fleet.
    #[serde(serialize_with = "crate::dollars")]
    pub hourly_cost: Money,
    /// Whether an estimated price is part of that.
    pub estimated: bool,
    /// Its nodes.
    pub nodes: usize,
    /// The pods that restart on the way.
    pub evictions: usize,
    /// The pods that get no node.
    pub pending: usize,
}

/// By how much a change moves each figure of an [`Outcome`]. A saving is negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "each is the change in the figure of that name")]
pub struct Effect {
    #[serde(serialize_with = "crate::dollars")]
    pub hourly_cost: Money,
    pub estimated: bool,
    pub nodes: isize,
    pub evictions: isize,
    pub pending: isize,
}

impl Outcome {
    /// That of a plan.
    pub fn of(plan: &Plan) -> Self {
        Self {
            hourly_cost: plan.cost.after,
            estimated: plan.cost.estimated,
            nodes: plan.kept.len() + plan.launches().count(),
            evictions: plan.moves().filter(|moved| moved.from.is_some()).count(),
            pending: plan.unschedulable.len(),
        }
    }

    /// What it takes to get from `earlier` to this.
    pub fn since(self, earlier: Outcome) -> Effect {
        Effect {
            hourly_cost: self.hourly_cost - earlier.hourly_cost,
            estimated: self.estimated || earlier.estimated,
            nodes: self.nodes as isize - earlier.nodes as isize,
            evictions: self.evictions as isize - earlier.evictions as isize,
            pending: self.pending as isize - earlier.pending as isize,
        }
    }
}

impl Effect {
    /// Dollars per hour that it saves, or costs if negative.
    pub fn saving(&self) -> Money {
        Money::ZERO - self.hourly_cost
    }
}
