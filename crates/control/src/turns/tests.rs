use tenon_fixtures::{Fixture, pod};

use super::*;
use crate::testing::{pass, small, view_of};

#[test]
fn the_last_ready_replica_waits_while_its_siblings_eviction_may_have_happened() {
    let [first, last] = ["web-0", "web-1"].map(|name| pod(name).on("n"));
    let mut view = view_of([small("n"), first.clone().objects(), last.clone().objects()]);
    let (first, last, mut turns, start) = (first.build(), last.build(), Turns::default(), view.now());
    assert_eq!(turns.wait_for_sibling(&view, &Pending::default(), &last), None);

    turns.note_eviction(&view, &first);
    turns.note_refusal(&first, true, start);
    pass(&mut view, 29);
    assert_eq!(turns.wait_for_sibling(&view, &Pending::default(), &last), Some(view.now()));
    pass(&mut view, 1);
    assert_eq!(turns.wait_for_sibling(&view, &Pending::default(), &last), None);
}

#[test]
fn a_sibling_that_shows_as_ready_on_a_node_that_is_gone_does_not_serve() {
    let [lost, last] = [pod("web-0").on("gone"), pod("web-1").on("n")];
    let view = view_of([small("n"), lost.objects(), last.clone().objects()]);
    let (last, mut turns) = (last.build(), Turns::default());
    assert_eq!(turns.serving(&view, &last).count(), 0);
    assert_eq!(turns.wait_for_sibling(&view, &Pending::default(), &last), Some(view.now()));
}
