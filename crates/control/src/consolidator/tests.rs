use super::*;
use crate::bookings::{Holder, Slot, Stage};
use crate::peers::peers;
use crate::testing::{Others, machine, sent, small, unsteered_view_of};

#[test]
fn a_plan_must_keep_the_machines_that_pods_are_on_their_way_to() {
    let mut others = Others::around(unsteered_view_of([small("a"), small("b")]));
    let pod = Arc::new(tenon_fixtures::pod("web-0").build());
    others.bookings.add(Slot::new(pod, machine("b"), Holder::Evacuation, Stage::Open, others.view.now()));
    others.replanner.invalidate();
    let mut consolidator = Consolidator::default();
    assert!(consolidator.tend(peers!(others, consolidator)) && !consolidator.tend(peers!(others, consolidator)));
    let actions = sent(&mut others.out);
    assert!(matches!(&actions[..], [Action::Plan { request, .. }] if request.busy == ["b".into()].into()));
}
