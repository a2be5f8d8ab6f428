use tenon_fixtures::{Fixture, catalog, launch, pod, pool};
use tenon_model::Object;

use super::*;
use crate::testing::{Others, default_pool, machine, pass, sent, small, view_of};

#[test]
fn an_order_counts_as_a_machine_and_against_the_limit_but_is_not_in_the_view() {
    let Others { mut view, mut out, market, mut fleet, .. } =
        Others::around(view_of([pool("default").limit("cpu", 3000).objects()]));
    let launches = [launch("new", &catalog().types["small"])];
    assert_eq!(fleet.launch_obstacle(&view, &market, &launches, &BTreeSet::new()), None);
    let id = fleet.name_claim(&view, &launches[0].pool);
    let claim = claims::for_launch(&view, &market, id.clone(), &launches[0]).unwrap();
    fleet.order(&mut out, claim.clone(), "provisioned");
    assert!(fleet.is_alive(&view, &id) && !view.exists(&id));
    assert!(fleet.launch_obstacle(&view, &market, &launches, &BTreeSet::new()).unwrap().contains("limit on cpu"));

    view.apply(Object::Claim(Arc::new(claim)));
    fleet.observe(&view, &id);
    assert_eq!((fleet.ordered(&id), fleet.claims(&view).count()), (None, 1));
}

#[test]
fn the_budget_counts_a_drain_until_its_taint_can_no_longer_show_up() {
    let (mut view, mut fleet, mut out) = (view_of([small("a"), small("b")]), Fleet::default(), Outbox::default());
    let used = |view: &View, fleet: &Fleet| fleet.budget_use(view, &default_pool()).used;
    fleet.mark_leaving_soon(&machine("a"));
    assert_eq!(used(&view, &fleet), 0);
    fleet.mark_draining(&machine("a"), DisruptionReason::Empty);
    fleet.unmark(&machine("a"), true, view.now());
    assert_eq!(used(&view, &fleet), 1);
    fleet.delete(&view, &mut out, &machine("b"), "expired");
    assert_eq!(used(&view, &fleet), 2);
    pass(&mut view, 30);
    fleet.expire_unseen_taints(&mut out, view.now());
    assert_eq!(used(&view, &fleet), 1);
}

#[test]
fn pods_are_confirmed_only_by_a_listing_that_has_no_other() {
    let [known, hidden] = ["web-0", "web-1"].map(|name| pod(name).on("n"));
    let (view, mut fleet, mut out) =
        (view_of([small("n"), known.clone().objects()]), Fleet::default(), Outbox::default());
    assert!((0..2).all(|_| !fleet.confirm_pods(&view, &mut out, &machine("n"))));
    assert_eq!(sent(&mut out).len(), 1);
    let confirmed = [hidden, known].map(|listed| {
        fleet.finish_listing(&machine("n"), Outcome::Done(vec![listed.build().uid]), view.now());
        fleet.confirm_pods(&view, &mut out, &machine("n"))
    });
    assert_eq!(confirmed, [false, true]);
}
