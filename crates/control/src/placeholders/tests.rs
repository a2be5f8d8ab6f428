use tenon_fixtures::{Fixture, pod};

use super::*;
use crate::testing::{machine, small, view_of};

#[test]
fn a_placeholder_asks_for_no_more_than_its_node_has_free() {
    let cpus = [1000, 1800].map(|used| {
        let view = view_of([small("n"), pod("web-0").cpu(used).on("n").objects()]);
        let (id, headroom) = (machine("n"), Resources::new(500, 0, 1));
        size(&view, &Bookings::default(), &id, view.node(&id).unwrap(), &headroom, None).cpu
    });
    assert_eq!(cpus, [500, 200]);
}
