//! In which order, and how, a step's pods leave.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Key, Pod, SignedDuration, Spread, Timestamp, keys};

use super::Peers;
use super::returns::is_under_way;
use super::steps::{Step, Steps};
use super::surges::Surges;
use crate::bookings::Bookings;
use crate::ids::{SlotId, StepId};
use crate::move_counts::{WorkloadId, workload_id};
use crate::turns::may_be_starting;
use crate::view::groups::{needs, starts_afresh};
use crate::view::{View, is_replica};

/// With fewer pods than this landing as planned for each that does not, steering is unreliable.
const HITS_PER_MISS: usize = 10;
/// How long the last ready replica waits for a sibling that no step has moved.
const SIBLING_PATIENCE: SignedDuration = SignedDuration::from_mins(20);

/// How a pod leaves, now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Manner {
    Evict,
    /// Start before stop.
    Release,
    /// Not before a sibling is ready.
    Wait,
}

/// The replicas of one workload that are evicted and not ready again.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Absent {
    pub count: usize,
    /// Whether any of them is more than an eviction that keeps being refused.
    is_under_way: bool,
}

pub(super) fn absences(bookings: &Bookings, now: Timestamp) -> FxHashMap<WorkloadId, Absent> {
    let mut absences: FxHashMap<WorkloadId, Absent> = FxHashMap::default();
    for (_, slot) in bookings.evicted() {
        let absent = absences.entry(workload_id(&slot.pod)).or_default();
        absent.count += 1;
        absent.is_under_way |= is_under_way(slot, now);
    }
    absences
}

/// The slots that must be evicted together, if it is their turn: kube-scheduler takes none of the replacements
/// while one of the pods is left.
pub(super) fn group(view: &View, bookings: &Bookings, step: StepId, booked: &[SlotId]) -> Option<Vec<SlotId>> {
    let first = bookings.of_step(step).find(|slot| slot.is_airborne()).or_else(|| bookings.get(*booked.first()?))?;
    let is_mate = |id: &SlotId| bookings.get(*id).is_some_and(|slot| needs(view.cluster(), &first.pod, &slot.pod));
    starts_afresh(view.cluster(), &first.pod, &view.name_of(&first.to))
        .then(|| booked.iter().copied().filter(is_mate).collect())
}

/// Those of the `booked` slots whose pods need not wait for another to land, in the plan's order.
pub(super) fn next(peers: &Peers, step: StepId, booked: &[SlotId]) -> Vec<(SlotId, Arc<Pod>)> {
    let airborne = peers.bookings.evicted().map(|(_, slot)| slot).filter(|slot| slot.is_airborne());
    let mut ahead: Vec<&Pod> = airborne.map(|slot| &*slot.pod).filter(|pod| is_ordered(pod)).collect();
    // A pod whose place depends on other workloads moves alone within its step, as the checker played it.
    let own = || peers.bookings.of_step(step).filter(|slot| slot.is_airborne());
    if own().any(|slot| depends_on_others(&slot.pod)) {
        return Vec::new();
    }
    // Where steering often misses, the pods that overtook a waiting one would take its room.
    let (hits, misses) = peers.steering.landings();
    let keeps_order = peers.steering.is_on(peers.view) && misses * HITS_PER_MISS > hits;
    let mut next = Vec::new();
    for (position, (id, slot)) in booked.iter().map_while(|id| Some((*id, peers.bookings.get(*id)?))).enumerate() {
        let pod = &slot.pod;
        let is_next = !ahead.iter().any(|other| must_follow(pod, other))
            && (!depends_on_others(pod) || (position == 0 && own().next().is_none()));
        next.extend(is_next.then(|| (id, pod.clone())));
        if depends_on_others(pod) || (!is_next && keeps_order) {
            break;
        }
        ahead.extend(is_ordered(pod).then_some(&**pod));
    }
    next
}

/// Siblings move in turn, whichever step or pool has them: about half at a time, and never all that are ready.
pub(super) fn manner(
    peers: &mut Peers,
    steps: &mut Steps,
    surges: &Surges,
    (id, step): (StepId, &Step),
    pod: &Key,
    absent: Absent,
) -> Result<Manner, String> {
    let (view, now) = (peers.view, peers.view.now());
    let Some(pod) = view.cluster().pod(pod) else { return Ok(Manner::Evict) };
    let serving = peers.turns.serving(view, pod).take(absent.count.max(1)).count();
    if !pod.ready {
        // While none of its workload is ready, a pod that is starting is about to be the only one.
        let is_needed = is_replica(pod) && may_be_starting(pod, now) && serving == 0;
        if is_needed {
            steps.renew(id, now);
        }
        return Ok(if is_needed { Manner::Wait } else { Manner::Evict });
    }
    let (settings, is_out_of_turn) = (view.settings(&step.pool), is_replica(pod) && serving < absent.count);
    // Unless it is set, start before stop is only for a pod that has no sibling to wait for.
    let may_surge = settings.start_before_stop.unwrap_or(serving == 0 && !is_out_of_turn);
    if may_surge && surges.starts_first(view, pod, &settings, step)? {
        return Ok(Manner::Release);
    }
    let since = peers.turns.wait_for_sibling(view, peers.pending, pod);
    let awaits_sibling = since.is_some_and(|since| since.duration_until(now) < SIBLING_PATIENCE);
    // Waiting for a sibling is no fault, as long as that wait has an end.
    if if is_out_of_turn { absent.is_under_way } else { awaits_sibling } {
        steps.renew(id, now);
    }
    Ok(if is_out_of_turn || awaits_sibling { Manner::Wait } else { Manner::Evict })
}

/// Whether the pod's place depends on where the other has landed.
pub(super) fn depends_on(view: &View, pod: &Pod, landed: &Pod) -> bool {
    must_follow(pod, landed) || needs(view.cluster(), pod, landed)
}

fn is_ordered(pod: &Pod) -> bool {
    !pod.shape.spreads.is_empty()
}

/// Spread is judged at each binding, against the emptiest domain of that moment. With a second pod of the group in the
/// air, that could be the second one's, and the first would be turned away from its slot.
fn must_follow(pod: &Pod, earlier: &Pod) -> bool {
    let counts = |spreads: &[Spread], other: &Pod| {
        spreads.iter().any(|spread| spread.counted().is_some_and(|selector| selector.matches(&other.labels)))
    };
    pod.key.namespace == earlier.key.namespace
        && (counts(&earlier.shape.spreads, pod) || counts(&pod.shape.spreads, earlier))
}

fn depends_on_others(pod: &Pod) -> bool {
    !pod.shape.affinity.is_empty() || pod.shape.anti_affinity.iter().any(|term| &*term.topology_key != keys::HOSTNAME)
}
