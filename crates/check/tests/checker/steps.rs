use tenon_check::{Fault, Refusal, check_step};
use tenon_fixtures::{Fixture, NOW, catalog, cluster, key, launch, pdb, pod, pool};
use tenon_model::keys::{DISRUPTED, HOSTNAME, ZONE};
use tenon_model::{BudgetSize, Cluster, KeptReason, Request, Step};

use crate::{drain, fault, place, small};

/// `web-1` runs on `n1`, and `n2` is empty.
fn two_nodes_and(more: impl Fixture) -> Cluster {
    cluster![pool("default"), small("n1"), small("n2"), pod("web-1").on("n1"), more]
}

fn plain_drain() -> Step {
    drain("n1", &[("web-1", "n2")])
}

fn refused(pod: &str, node: &str, refusal: Refusal) -> Option<Fault> {
    Some(Fault::Refused { pod: key(pod), node: node.into(), refusal })
}

#[test]
fn daemons_and_terminating_pods_need_no_move() {
    let cluster =
        two_nodes_and(vec![pod("logs-1").owned_by("DaemonSet").on("n1"), pod("old-1").on("n1").terminating()]);
    assert_eq!(fault(&cluster, &plain_drain()), None);
}

#[test]
fn every_other_pod_needs_one() {
    for stayer in [pod("db-0"), pod("db-0").owned_by("StatefulSet").terminating(), pod("db-0").tolerate(DISRUPTED)] {
        let left = Fault::LeftBehind { pod: key("db-0"), node: "n1".into() };
        assert_eq!(fault(&two_nodes_and(stayer.on("n1")), &plain_drain()), Some(left));
    }
}

#[test]
fn a_held_source_stays() {
    let reason = |fault| match fault {
        Some(Fault::Held { hold, .. }) => hold.reason,
        other => panic!("{other:?}"),
    };
    let protected = two_nodes_and(pod("web-1").on("n1").do_not_disrupt());
    assert_eq!(reason(fault(&protected, &plain_drain())), KeptReason::DoNotDisrupt);
    assert_eq!(reason(fault(&two_nodes_and(pdb("web", 0)), &plain_drain())), KeptReason::PodDisruptionBudget);
    let mut request = Request::new(NOW);
    request.busy.insert("n1".into());
    let busy = check_step(&two_nodes_and(pdb("web", 1)), &catalog(), &request, &plain_drain());
    assert_eq!(reason(busy.err()), KeptReason::Busy);
}

#[test]
fn the_budget_is_checked_until_the_source_counts_against_it() {
    let mut cluster = two_nodes_and(small("n3").deleting());
    let over = Fault::OverBudget { pool: "default".into(), wave: 1, allowed: 0 };
    assert_eq!(fault(&cluster, &plain_drain()), Some(over));
    pool("default").budget(BudgetSize::Nodes(2)).add_to(&mut cluster);
    assert_eq!(fault(&cluster, &plain_drain()), None);
    small("n1").taint(DISRUPTED).add_to(&mut cluster);
    assert_eq!(fault(&cluster, &plain_drain()), None);
}

#[test]
fn a_step_must_name_what_is_there() {
    let cluster = two_nodes_and(pod("new-1"));
    for (step, expected) in [
        (drain("n9", &[]), Fault::UnknownNode("n9".into())),
        (drain("n1", &[]), Fault::NotEmpty("n1".into())),
        (drain("n1", &[("web-9", "n2")]), Fault::UnknownPod(key("web-9"))),
        (drain("n2", &[("web-1", "n1")]), Fault::WrongSource(key("web-1"))),
        (place(None, &[("web-1", "n2")]), Fault::WrongSource(key("web-1"))),
        (place(None, &[("new-1", "n1"), ("new-1", "n2")]), Fault::WrongSource(key("new-1"))),
        (place(Some("n1"), &[("web-1", "n2")]), Fault::NeedlessMove { pod: key("web-1"), node: "n1".into() }),
    ] {
        assert_eq!(fault(&cluster, &step), Some(expected));
    }
}

#[test]
fn only_pods_without_a_future_go_to_a_starting_node() {
    let mut cluster = two_nodes_and(vec![small("n3").in_flight(), small("n4").deleting()]);
    vec![pod("new-1"), pod("old-1").on("n4")].add_to(&mut cluster);
    assert_eq!(fault(&cluster, &place(None, &[("new-1", "n3")])), None);
    assert_eq!(fault(&cluster, &place(Some("n4"), &[("old-1", "n3")])), None);
    for node in ["n3", "n1"] {
        let unfit = Fault::UnfitDestination { pod: key("web-1"), node: node.into() };
        assert_eq!(fault(&cluster, &drain("n1", &[("web-1", node)])), Some(unfit));
    }
}

#[test]
fn earlier_moves_take_room() {
    let cluster = two_nodes_and(pod("web-2").cpu(1950).on("n1"));
    let step = drain("n1", &[("web-1", "n2"), ("web-2", "n2")]);
    assert_eq!(fault(&cluster, &step), refused("web-2", "n2", Refusal::Insufficient("cpu".into())));
}

#[test]
fn a_nominated_pod_is_not_in_its_own_way() {
    let cluster = two_nodes_and(pod("big-1").cpu(2000).with(|pod| pod.nominated_node = Some("n2".into())));
    assert_eq!(fault(&cluster, &place(None, &[("big-1", "n2")])), None);
}

#[test]
fn the_drained_node_still_makes_a_domain() {
    let cluster = two_nodes_and(vec![pod("web-1").spread(HOSTNAME, 1).on("n1"), pod("web-2").on("n2")]);
    assert_eq!(fault(&cluster, &plain_drain()), refused("web-1", "n2", Refusal::Spread(HOSTNAME.into())));
}

#[test]
fn a_pod_is_gone_before_its_replacement_binds() {
    assert_eq!(fault(&two_nodes_and(pod("web-1").avoid("web", ZONE).on("n1")), &plain_drain()), None);
}

#[test]
fn the_order_of_moves_matters() {
    let cluster = two_nodes_and(pod("cache-1").near("web", HOSTNAME).on("n1"));
    let mut step = drain("n1", &[("web-1", "new"), ("cache-1", "new")]);
    step.launches.push(launch("new", &catalog().types["small"]));
    assert_eq!(fault(&cluster, &step), None);
    step.moves.reverse();
    assert_eq!(fault(&cluster, &step), refused("cache-1", "new", Refusal::PodAffinity(HOSTNAME.into())));
}
