//! Room on one machine for one pod, or for the pod that replaces it.

use std::sync::Arc;

use tenon_model::{Key, Name, Pod, Timestamp};

use crate::ids::{BatchId, MachineId, StepId};
use crate::retry::Retry;

#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub pod: Arc<Pod>,
    pub to: MachineId,
    pub holder: Holder,
    pub stage: Stage,
    /// When the stage began or, once the pod is evicted, when it last showed life.
    pub since: Timestamp,
    /// Whether the checker has passed this destination.
    pub checked: bool,
    /// Whether the webhook aimed the replacement.
    pub aimed: bool,
    /// Whether it gated it too.
    pub gated: bool,
    /// Whether a sibling has come to its destination that the plan did not send there.
    pub is_joined: bool,
    pub pdb: Option<Key>,
    /// When a refused eviction is tried again.
    pub retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    Batch(BatchId),
    Step(StepId),
    /// The pod leaves a deleted node.
    Evacuation,
}

/// How far a pod's move has come. `drains/moves.rs` takes it from one stage to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Its step has not begun, so others may take the room.
    Planned,
    /// The room is taken, and the pod is where it was.
    Booked,
    /// The eviction has been asked for, and no replacement has been seen.
    Open,
    /// This replacement has no node yet.
    Pending(Key),
    /// This replacement has a node, and is not ready yet.
    Landed(Key),
}

impl Slot {
    pub fn new(pod: Arc<Pod>, to: MachineId, holder: Holder, stage: Stage, since: Timestamp) -> Self {
        let (checked, aimed, gated, is_joined, pdb, retry) = Default::default();
        Self { pod, to, holder, stage, since, checked, aimed, gated, is_joined, pdb, retry }
    }

    pub fn step(&self) -> Option<StepId> {
        if let Holder::Step(step) = self.holder { Some(step) } else { None }
    }

    /// Whether its pod is evicted and no replacement is bound yet.
    pub fn is_airborne(&self) -> bool {
        matches!(self.stage, Stage::Open | Stage::Pending(_))
    }

    pub fn is_evicted(&self) -> bool {
        !matches!(self.stage, Stage::Planned | Stage::Booked)
    }

    /// The pod whose events concern the slot.
    pub fn followed(&self) -> &Key {
        match &self.stage {
            Stage::Pending(key) | Stage::Landed(key) => key,
            _ => &self.pod.key,
        }
    }
}

/// Whether the pods have one controller, and neither has a name or volumes that set it apart from the other.
pub(crate) fn could_replace(new: &Pod, old: &Pod) -> bool {
    new.owner.is_some()
        && (&new.owner, &new.key.namespace) == (&old.owner, &old.key.namespace)
        && (new.key == old.key || (!new.is_owned_by("StatefulSet") && lasting_claims(new).eq(lasting_claims(old))))
}

/// The pod's volume claims, without those of generic ephemeral volumes, which are named after the pod.
fn lasting_claims(pod: &Pod) -> impl Iterator<Item = &Name> {
    let is_ephemeral = |claim: &Name| claim.strip_prefix(&*pod.key.name).is_some_and(|volume| volume.starts_with('-'));
    pod.volume_claims.iter().filter(move |claim| !is_ephemeral(claim))
}
