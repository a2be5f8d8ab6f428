//! Cheap repairs of a plan, by sending slots to other machines.

use std::cmp::Reverse;

use tenon_model::Resources;

use super::seating::is_short;
use super::{Bookings, Holder, Seating, Slot, Stage};
use crate::fleet::Fleet;
use crate::ids::{MachineId, SlotId};
use crate::view::View;

/// Makes a slot sound that is not. A large pod may fit nowhere else, while the smaller ones booked beside it do.
pub(crate) fn repair(view: &View, fleet: &Fleet, bookings: &mut Bookings, id: SlotId) -> bool {
    if reseat(view, fleet, bookings, id) {
        return true;
    }
    let seating = Seating::new(view, fleet, bookings);
    let Some(slot) = bookings.get(id).filter(|slot| seating.accepts(&slot.to, &slot.pod) && !seating.is_crowded(slot))
    else {
        return false;
    };
    let is_movable = |slot: &Slot| slot.step().is_some() && slot.stage == Stage::Booked;
    let others = bookings.inbound(&slot.to).filter(|(other, slot)| *other != id && is_movable(slot));
    let mut others: Vec<_> = others.map(|(other, slot)| (slot.pod.shape.requests.clone(), other)).collect();
    others.sort();
    others
        .into_iter()
        .rev()
        .any(|(_, other)| reseat(view, fleet, bookings, other) && is_sound(view, fleet, bookings, id))
}

pub(crate) fn is_sound(view: &View, fleet: &Fleet, bookings: &Bookings, id: SlotId) -> bool {
    bookings.get(id).is_some_and(|slot| Seating::new(view, fleet, bookings).is_sound(slot))
}

/// Moves a slot to a machine with room: spare room if there is any, else room that a later step counted on.
fn reseat(view: &View, fleet: &Fleet, bookings: &mut Bookings, id: SlotId) -> bool {
    let Some(Slot { pod, to: from, .. }) = bookings.get(id).cloned() else { return false };
    let Some(to) = Seating::new(view, fleet, bookings).best_near(&pod, &from) else { return false };
    bookings.redirect(id, &to);
    relieve(view, fleet, bookings, &to, &from);
    true
}

/// `crowded` got a pod that was meant for `vacated`: sends slots the other way until it is no longer overbooked.
pub(crate) fn relieve(view: &View, fleet: &Fleet, bookings: &mut Bookings, crowded: &MachineId, vacated: &MachineId) {
    while view.is_initialized(crowded) && view.is_initialized(vacated) {
        let (left, hole) = (bookings.room(view, crowded), bookings.room(view, vacated).spare);
        // A running step's slot would need the checker again, so it moves only if it must.
        let is_in_the_way = |slot: &Slot| match (slot.holder, &slot.stage) {
            (Holder::Step(_), Stage::Planned) => is_short(&slot.pod, &left.spare),
            (Holder::Step(_), Stage::Booked) => is_short(&slot.pod, &left.unbooked),
            _ => false,
        };
        let mut movable: Vec<_> = bookings.inbound(crowded).collect();
        movable.retain(|(_, slot)| is_in_the_way(slot) && bookings.needs(view, &slot.pod).fits(&hole));
        movable.sort_by_key(|(id, slot)| Reverse((share_of(&slot.pod.shape.requests, &hole), *id)));
        let seating = Seating::new(view, fleet, bookings);
        let Some(&(id, _)) = movable.iter().find(|(_, slot)| seating.may_swap(&slot.pod, crowded, vacated)) else {
            return;
        };
        bookings.redirect(id, vacated);
    }
}

/// How much of the CPU and memory of `room` the requests take, in thousandths.
fn share_of(requests: &Resources, room: &Resources) -> i64 {
    requests.cpu.saturating_mul(1000) / room.cpu.max(1) + requests.memory.saturating_mul(1000) / room.memory.max(1)
}
