use std::collections::BTreeSet;

use tenon_check::{Replay, replay_unsteered};
use tenon_fixtures::{Fixture, PodBuilder, catalog, cluster, launch, pod, pool, spread, term};
use tenon_model::keys::{HOSTNAME, LEAVING_SOON, ZONE};
use tenon_model::{Cluster, Effect, NodeSelectorTerm, Requirement, Taint, Weighted};

use crate::{drain, small};

/// Where the pod goes under several seeds, in name order.
fn choices(cluster: &Cluster, pod: PodBuilder) -> String {
    let (replay, pod) = (Replay::new(cluster), pod.build());
    let nodes: BTreeSet<_> = (0..32).filter_map(|seed| replay.choose_node(&pod, seed)).collect();
    Vec::from_iter(nodes).join(" ")
}

/// `busy` in zone `b` is half full, and `idle` is empty.
fn busy_and_idle(more: impl Fixture) -> Cluster {
    cluster![small("busy").zone("b"), small("idle"), pod("db-1").cpu(1000).on("busy"), more]
}

#[test]
fn the_emptiest_node_wins_and_the_seed_breaks_ties() {
    assert_eq!(choices(&busy_and_idle(small("idle2")), pod("web-1")), "idle idle2");
}

#[test]
fn preferences_outweigh_emptiness() {
    let cluster = busy_and_idle(pod("cache-1").on("idle"));
    let in_b = NodeSelectorTerm { labels: vec![Requirement::equals(ZONE, "b")], names: Vec::new() };
    let wish = |app| Weighted { weight: 1, term: term(app, HOSTNAME) };
    assert_eq!(choices(&cluster, pod("web-1")), "idle");
    for pod in [
        pod("web-1").shape(|shape| shape.preferences.nodes.push(Weighted { weight: 1, term: in_b })),
        pod("web-1").shape(|shape| shape.preferences.affinity.push(wish("db"))),
        pod("web-1").shape(|shape| shape.preferences.anti_affinity.push(wish("cache"))),
        pod("web-1").shape(|shape| shape.preferences.spreads.push(spread("cache", ZONE, 1))),
    ] {
        assert_eq!(choices(&cluster, pod), "busy");
    }
}

#[test]
fn so_do_soft_taints_siblings_and_other_pods_wishes() {
    let leaving = small("idle").with(|node| node.taints.push(Taint::new(LEAVING_SOON, Effect::PreferNoSchedule)));
    assert_eq!(choices(&busy_and_idle(leaving), pod("web-1")), "busy");
    assert_eq!(choices(&busy_and_idle(pod("web-0").cpu(0).on("idle").replicas(2)), pod("web-1")), "busy");
    assert_eq!(choices(&busy_and_idle(pod("fan-1").near("web", ZONE).on("busy")), pod("web-1")), "busy");
}

#[test]
fn an_unsteered_pod_can_take_the_room_planned_for_another() {
    let cluster = cluster![
        pool("default"),
        vec![small("source"), small("half")],
        vec![
            pod("db-1").cpu(1000).on("half"),
            pod("small-1").cpu(500).on("source"),
            pod("big-1").cpu(1600).on("source")
        ],
    ];
    let mut step = drain("source", &[("small-1", "half"), ("big-1", "new")]);
    step.launches.push(launch("new", &catalog().types["small"]));
    let nodes = |step: &_| {
        let landings = replay_unsteered(&cluster, &catalog(), step, 1).unwrap();
        landings.into_iter().map(|landing| landing.node).collect::<Vec<_>>()
    };
    assert_eq!(nodes(&step), [Some("new".into()), None]);
    step.moves.reverse();
    assert_eq!(nodes(&step), [Some("new".into()), Some("half".into())]);
}
