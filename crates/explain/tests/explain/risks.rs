//! The risks of plans that are written out by hand.

use tenon_explain::{Risks, Shift};
use tenon_fixtures::{NOW, catalog, cluster, key, launch, pod, pool};
use tenon_model::{Cluster, DisruptionReason, Drain, Leaving, Move, Plan, Price, Request, Step};

use crate::large;

/// Drains the node, and sends all its pods to another.
fn drain(cluster: &Cluster, node: &str, to: &str) -> Step {
    let pods = cluster.pods_on(&node.into()).filter(|pod| pod.needs_home());
    let moves = pods.map(|pod| Move { pod: pod.key.clone(), from: pod.node.clone(), to: to.into() }).collect();
    let (reason, price) = (DisruptionReason::Underutilized, Price::default());
    let drain = Drain { node: node.into(), pool: "default".into(), instance_type: None, reason, price };
    Step { drain: Some(drain), moves, ..Step::default() }
}

fn gaps(risks: &Risks) -> Vec<String> {
    risks.gaps.iter().map(|gap| format!("{}: {}", gap.workload, gap.cause)).collect()
}

#[test]
fn only_a_last_ready_pod_that_cannot_start_first_leaves_a_gap() {
    let cluster = cluster![
        pool("default"),
        vec![large("old"), large("other")],
        pod("pair").on("old").replicas(2),
        vec![pod("single-0").deployed().on("old"), pod("disk-0").deployed().claim("data").on("old")],
        vec![pod("single").deployment(1), pod("disk").deployment(1)],
        vec![pod("db-0").owned_by("StatefulSet").on("old"), pod("stays-0").owned_by("StatefulSet").on("other")],
        pod("train-0").job().on("old"),
    ];
    let plan = Plan { steps: vec![drain(&cluster, "old", "other")], ..Plan::default() };
    let mut request = Request::new(NOW);

    let risks = Risks::of(&cluster, &plan, &request);

    let disk = "Deployment apps/disk: its volume cannot be shared";
    assert_eq!(gaps(&risks), [disk, "StatefulSet apps/db: its StatefulSet cannot start another first"]);
    assert_eq!(risks.stateful_pods_moved, ["apps/db-0", "apps/disk-0"]);
    assert_eq!(risks.work_cut_short, ["apps/train-0"]);
    request.overrides.start_before_stop = Some(false);
    assert_eq!(gaps(&Risks::of(&cluster, &plan, &request))[1], "Deployment apps/single: startBeforeStop is false");
}

#[test]
fn a_workload_whose_ready_pods_are_all_on_deleted_nodes_has_a_gap() {
    let cluster = cluster![
        vec![large("gone").deleting(), large("other")],
        pod("pair").on("gone").replicas(2),
        vec![pod("web-0").on("gone"), pod("web-1").on("other")],
    ];
    let plan = Plan { leaving: vec![Leaving { node: "gone".into(), price: Price::default() }], ..Plan::default() };
    assert_eq!(
        gaps(&Risks::of(&cluster, &plan, &Request::new(NOW))),
        ["ReplicaSet apps/pair: its node is being deleted"]
    );
}

#[test]
fn spread_and_zones_are_counted_before_and_after() {
    let cluster = cluster![
        pool("default"),
        vec![large("a1"), large("a2"), large("b1").zone("b"), large("c1").zone("c")],
        vec![pod("zonal-0").on("a1"), pod("zonal-1").on("b1")],
        vec![pod("local-0").on("a1"), pod("local-1").on("a2")],
        vec![pod("wide-0").on("a1"), pod("wide-1").on("b1"), pod("wide-2").on("c1")],
        vec![pod("single-0").on("c1"), pod("train-0").job().on("c1"), pod("agent-0").owned_by("DaemonSet").on("c1")],
        pod("waiting-0"),
    ];
    let mut first = drain(&cluster, "b1", "new");
    first.launches.push(launch("new", &catalog().types["large"]));
    first.moves.push(Move { pod: key("waiting-0"), from: None, to: "new".into() });
    let plan = Plan { steps: vec![first, drain(&cluster, "a2", "a1")], ..Plan::default() };

    let risks = Risks::of(&cluster, &plan, &Request::new(NOW));

    let both = |Shift { before, after }: &Shift<usize>| [*before, *after];
    let lost: Vec<_> = risks.spread_lost.iter().map(|it| (&*it.workload, both(&it.nodes), both(&it.zones))).collect();
    assert_eq!(lost, [("ReplicaSet apps/local", [2, 1], [1, 1]), ("ReplicaSet apps/zonal", [2, 2], [2, 1])]);
    let Shift { before, after } = &risks.most_pods_on_one_node;
    assert_eq!([before, after].map(|it| (it.node.as_deref(), it.pods)), [(Some("a1"), 3), (Some("a1"), 4)]);
    let zones = risks.zones.iter().map(|it| {
        let figures = [&it.loss.before, &it.loss.after]
            .map(|it| [it.nodes, it.pods, it.workloads_down.len(), it.replicated_down]);
        (&*it.zone, figures)
    });
    let expected =
        [("a", [[2, 4, 1, 1], [2, 7, 3, 2]]), ("b", [[1, 2, 0, 0], [0; 4]]), ("c", [[1, 3, 1, 0], [1, 3, 1, 0]])];
    assert_eq!(Vec::from_iter(zones), expected);
}
