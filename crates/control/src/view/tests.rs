use tenon_fixtures::{Fixture, pool};
use tenon_model::Taint;

use super::*;
use crate::ids::global;
use crate::testing::{machine, small, view_of};

fn edited(view: &View, edit: impl FnOnce(&mut Node)) -> Object {
    let mut node = view.node(&machine("n")).unwrap().clone();
    edit(Arc::make_mut(&mut node));
    Object::Node(node)
}

#[test]
fn a_node_bears_on_plans_only_by_what_others_change() {
    let mut view = view_of([small("n")]);
    let tainted = edited(&view, |node| node.taints.push(Taint::disrupted()));
    assert_eq!(view.apply(tainted), Change::Node { id: machine("n"), bears_on_plans: false });
    let cordoned = edited(&view, |node| node.cordoned = true);
    assert_eq!(view.apply(cordoned), Change::Node { id: machine("n"), bears_on_plans: true });
}

#[test]
fn a_lagging_watch_neither_turns_a_node_back_nor_revives_it() {
    let mut view = view_of([small("n")]);
    let [earlier, later] = ["7", "12"].map(|version| edited(&view, |node| node.version = version.into()));
    view.apply(later.clone());
    assert_eq!(view.apply(earlier), Change::Nothing);
    view.bury(Kind::Node, &machine("n"));
    assert_eq!((view.apply(later), view.node(&machine("n"))), (Change::Nothing, None));
}

#[test]
fn a_node_without_its_claim_goes_by_its_own_name() {
    let mut view = view_of([small("n")]);
    let orphan = MachineId("n".into());
    assert_eq!(view.remove(Kind::Claim, &global(&machine("n").0)), Change::Removal(vec![orphan.clone(), machine("n")]));
    assert_eq!(view.id_of(&"n".into()), orphan);
}

#[test]
fn a_pools_status_changes_no_terms() {
    let mut view = view_of([]);
    let mut apply = |edit: fn(&mut NodePool)| view.apply(pool("default").with(edit).objects().remove(0));
    assert_eq!(apply(|pool| pool.status.class_generation = 2), Change::PoolStatus { has_new_verdict: false });
    assert_eq!(apply(|pool| pool.weight = 5), Change::Terms);
}
