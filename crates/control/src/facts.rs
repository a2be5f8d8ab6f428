//! What the loop has done, for metrics and the decision record.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::{DisruptionReason, Money, Name, Plan, Timestamp};

use crate::Learned;

/// Something to count.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Fact {
    /// A claim is being created.
    ClaimCreated {
        /// Its pool.
        pool: Name,
        /// `provisioned`, `underutilized` or `drifted`.
        reason: &'static str,
    },
    /// The loop deletes a claim, which is still in the cluster.
    ClaimDisrupted {
        /// Its name.
        claim: Name,
        /// Karpenter's label for the cause, such as `empty`, `expired` or `spot_interrupted`.
        reason: &'static str,
    },
    /// A step begins.
    Decided(Arc<Decision>),
    /// A step has ended, and this has its outcome.
    Concluded(Arc<Decision>),
    /// A launch of a concluded step in this pool has gone unused, which saves its hourly price after all.
    Refunded(Name, Money),
    /// A pod was evicted.
    Evicted {
        /// The pool of its node.
        pool: Name,
        /// Its step's reason, or `None` if the node is being deleted.
        reason: Option<DisruptionReason>,
    },
    /// A steered pod was bound.
    Landed {
        /// Whether to the node that it was aimed at.
        as_planned: bool,
    },
    /// A plan for the whole cluster has come, also in a dry run.
    Planned(Arc<Plan>),
    /// The hourly saving that is to be had in each pool that is only observed.
    Observed(BTreeMap<Name, Money>),
    /// This pool's demand has been judged.
    Learned(Name, Arc<Learned>),
}

/// A step, as it was decided and as it ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Decision {
    /// When it began.
    pub at: Timestamp,
    /// The pool of its node.
    pub pool: Name,
    /// The node that it removes.
    pub node: Name,
    /// The claims that it launches.
    pub launches: Vec<Name>,
    /// `Empty`, `Underutilized` or `Drifted`; or `Headroom`, if the node stays.
    pub reason: Name,
    /// How many pods it moves.
    pub pods: u32,
    /// The hourly price of its node, less that of its launches.
    #[serde(with = "dollars")]
    pub planned_saving: Money,
    /// Why these nodes.
    pub why: String,
    /// How it ended, once it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Conclusion>,
}

impl Decision {
    /// The reason of a step whose node stays.
    pub(crate) const HEADROOM: &str = "Headroom";

    /// Whether its node only gives up the pods that eat into its headroom.
    pub fn is_relief(&self) -> bool {
        *self.reason == *Self::HEADROOM
    }
}

/// How a step ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Conclusion {
    /// When.
    pub at: Timestamp,
    /// Why it was undone, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undone: Option<String>,
    /// The hourly saving, with what the provider launched. An undone step pays for its launches while they stay.
    #[serde(with = "dollars")]
    pub realised_saving: Money,
}

pub(crate) mod dollars {
    use serde::{Deserialize, Deserializer, Serializer};
    use tenon_model::Money;

    pub fn serialize<S: Serializer>(money: &Money, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_f64(money.dollars())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Money, D::Error> {
        f64::deserialize(from).map(Money::from_dollars)
    }
}
