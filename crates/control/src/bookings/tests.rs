use tenon_fixtures::{Fixture, PodBuilder, catalog, node, pod, volume};
use tenon_model::{Object, keys};

use super::repair::{is_sound, repair};
use super::*;
use crate::fleet::Fleet;
use crate::testing::{machine, small, view_of};

/// Where the pod's slot on `full` is sent, from the node `source`, if `other` is the only node with room.
fn repaired(moving: PodBuilder, other: Vec<Object>, more: Vec<Object>) -> Option<MachineId> {
    let moving = moving.cpu(1000).on("source");
    let filler = pod("db-0").cpu(1500).on("full").objects();
    let view = view_of([small("source"), small("full"), other, filler, more, moving.clone().objects()]);
    let (mut fleet, mut bookings) = (Fleet::default(), Bookings::default());
    fleet.mark_leaving_soon(&machine("source"));
    let slot = Slot::new(Arc::new(moving.build()), machine("full"), Holder::Step(StepId(1)), Stage::Booked, view.now());
    let id = bookings.add(slot);
    assert!(!is_sound(&view, &fleet, &bookings, id));
    repair(&view, &fleet, &mut bookings, id).then(|| bookings.get(id).unwrap().to.clone())
}

#[test]
fn a_slot_is_sent_only_where_the_checkers_filters_take_its_pod() {
    let neighbour = |pod: PodBuilder| pod.on("other").objects();
    let tainted = node("other", &catalog().types["small"]).taint("gpu").objects();
    assert_eq!(repaired(pod("web-0"), small("other"), Vec::new()), Some(machine("other")));
    assert_eq!(repaired(pod("web-0"), tainted, Vec::new()), None);
    assert_eq!(repaired(pod("web-0").host_port(80), small("other"), neighbour(pod("api-0").host_port(80))), None);
    assert_eq!(repaired(pod("web-0"), small("other"), neighbour(pod("api-0").avoid("web", keys::HOSTNAME))), None);
}

#[test]
fn a_slot_is_not_sent_where_its_volume_cannot_attach() {
    let with_limit = |limit| [volume("data", "a"), vec![tenon_fixtures::attach_limit("other", limit)]].concat();
    assert_eq!(repaired(pod("web-0").claim("data"), small("other"), with_limit(1)), Some(machine("other")));
    assert_eq!(repaired(pod("web-0").claim("data"), small("other"), with_limit(0)), None);
}

#[test]
fn a_machines_room_follows_its_slots_through_their_stages() {
    let (view, mut bookings) = (view_of([small("n")]), Bookings::default());
    let pod = Arc::new(pod("web-0").cpu(500).build());
    let id = bookings.add(Slot::new(pod.clone(), machine("n"), Holder::Step(StepId(1)), Stage::Planned, view.now()));
    let rooms = [Stage::Planned, Stage::Booked, Stage::Landed(pod.key.clone())].map(|stage| {
        bookings.update(id, |slot| slot.stage = stage);
        let room = bookings.room(&view, &machine("n"));
        (room.unbooked.cpu, room.spare.cpu)
    });
    assert_eq!(rooms, [(2000, 1500), (1500, 1500), (2000, 2000)]);
}
