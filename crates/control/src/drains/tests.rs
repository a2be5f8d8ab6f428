use tenon_fixtures::{Fixture, key, pod};
use tenon_model::{DisruptionReason, Drain, Move, Price, Taint};

use super::*;
use crate::Action;
use crate::peers::peers;
use crate::testing::{Others, default_pool, machine, pass, said, sent, small, unsteered_view_of};

/// Drains with one step queued, which moves `web-0` from `a` to `b`.
fn queued() -> (Drains, Others) {
    let pods = [("web-0", "a"), ("web-1", "b")].map(|(name, node)| pod(name).on(node).objects());
    let mut others = Others::around(unsteered_view_of([small("a"), small("b")].into_iter().chain(pods)));
    let (reason, price) = (DisruptionReason::Underutilized, Price::default());
    let drain = Drain { node: "a".into(), pool: default_pool().0, instance_type: None, reason, price };
    let moves = vec![Move { pod: key("web-0"), from: Some("a".into()), to: "b".into() }];
    let steps = vec![tenon_model::Step { drain: Some(drain), moves, ..Default::default() }];
    let mut drains = Drains::default();
    drains.enqueue(peers!(others, drains), &Plan { steps, ..Plan::default() });
    (drains, others)
}

/// Lets ten seconds pass. Returns whether the source is then to be tainted, and how many pods were evicted.
fn run(drains: &mut Drains, others: &mut Others) -> (bool, usize) {
    for _ in 0..10 {
        pass(&mut others.view, 1);
        drains.tend(peers!(others, drains));
    }
    let evictions = sent(&mut others.out).iter().filter(|action| matches!(action, Action::Evict(_))).count();
    (others.fleet.is_draining(&machine("a")), evictions)
}

fn store(drains: &Drains, Others { view, out, store, .. }: &mut Others) {
    let mut state = NodePoolState::default();
    drains.save_into(&default_pool(), &mut state);
    store.save(out, view.pool(&default_pool()).unwrap(), state);
    store.finish(out, &default_pool(), &Outcome::Done(()), view.now());
}

#[test]
fn a_step_taints_only_once_it_is_stored_and_evicts_only_once_the_taint_shows() {
    let (mut drains, mut others) = queued();
    assert_eq!(run(&mut drains, &mut others), (false, 0));
    store(&drains, &mut others);
    assert_eq!(run(&mut drains, &mut others), (true, 0));
    let mut node = others.view.node(&machine("a")).unwrap().clone();
    Arc::make_mut(&mut node).taints.push(Taint::disrupted());
    others.view.apply(tenon_model::Object::Node(node));
    assert_eq!(run(&mut drains, &mut others), (true, 1));
}

#[test]
fn a_step_whose_destination_goes_leaves_no_mark_and_no_slot() {
    let (mut drains, mut others) = queued();
    run(&mut drains, &mut others);
    store(&drains, &mut others);
    run(&mut drains, &mut others);
    others.fleet.delete(&others.view, &mut others.out, &machine("b"), "expired");
    assert_eq!(run(&mut drains, &mut others), (false, 0));
    assert!(said(&mut others.out).contains(&"StepUndone") && !others.fleet.is_source(&machine("a")));
    assert_eq!(others.bookings.targets().count(), 0);
}
