//! Nodes that are fuller than their headroom allows. A small node has 2 CPUs.

use tenon_check::check_step;
use tenon_fixtures::{NOW, PodBuilder, catalog, cluster, pod, pool};
use tenon_model::{BudgetSize, Cluster, Headroom, Margin, Plan, Request};

use super::of_type;

fn relieved(cluster: &Cluster, millicores: i64) -> Plan {
    let mut request = Request::new(NOW);
    request.overrides.headroom = Some(Headroom([("cpu".into(), Margin::Absolute(millicores))].into()));
    let plan = tenon_planner::plan(cluster, &catalog(), &request);
    plan.reliefs.iter().for_each(|step| check_step(cluster, &catalog(), &request, step).unwrap());
    plan
}

fn moved(plan: &Plan) -> Vec<&str> {
    plan.reliefs.iter().flat_map(|step| &step.moves).map(|it| &*it.pod.name).collect()
}

fn full(node: &str, sizes: [i64; 4]) -> Vec<PodBuilder> {
    sizes.iter().map(|size| pod(&format!("{node}-{size}")).cpu(*size).on(node).with(|pod| pod.ready = false)).collect()
}

fn still() -> tenon_fixtures::PoolBuilder {
    pool("default").with(|pool| pool.consolidate_after = None)
}

#[test]
fn the_fewest_and_then_the_smallest_pods_go() {
    let cluster = cluster![still(), of_type("a", "small"), full("a", [100, 300, 700, 900])];
    assert_eq!(moved(&relieved(&cluster, 250)), ["a-300"]);
    assert_eq!(moved(&relieved(&cluster, 800)), ["a-900"]);
    assert_eq!(moved(&relieved(&cluster, 1000)), ["a-100", "a-900"]);
    assert_eq!(relieved(&cluster, 250).reliefs[0].launches.len(), 1);
}

#[test]
fn room_that_is_there_needs_no_launch() {
    let cluster = cluster![still(), of_type("a", "small"), of_type("b", "small"), full("a", [100, 300, 700, 900])];
    let plan = relieved(&cluster, 250);
    assert_eq!((plan.reliefs[0].launches.len(), &*plan.reliefs[0].moves[0].to), (0, "b"));
}

#[test]
fn protected_pods_unfinished_work_and_only_replicas_stay() {
    let on_a = |name: &str| pod(name).cpu(500).on("a");
    let held = vec![on_a("protected").do_not_disrupt(), on_a("work").job(), on_a("only")];
    let cluster = cluster![still(), of_type("a", "small"), held, on_a("free").cpu(250).replicas(2)];
    assert_eq!(moved(&relieved(&cluster, 400)), ["free-0", "free-1"]);
    let plan = relieved(&cluster, 600);
    assert!(plan.reliefs.is_empty() && plan.notes.iter().any(|note| note.contains("may not move")), "{:?}", plan.notes);
}

#[test]
fn a_wave_keeps_to_the_budget() {
    let nodes = vec![of_type("a", "small"), of_type("b", "small")];
    for allowed in 0..=2 {
        let pods = ["a", "b"].into_iter().flat_map(|node| full(node, [100, 300, 700, 900])).collect::<Vec<_>>();
        let cluster = cluster![still().budget(BudgetSize::Nodes(allowed)), nodes.clone(), pods];
        let mut request = Request::new(NOW);
        request.overrides.headroom = Some(Headroom::share(0.1));
        assert_eq!(tenon_planner::plan(&cluster, &catalog(), &request).reliefs.len(), allowed as usize);
    }
}

#[test]
fn a_pod_that_fits_no_node_beside_the_headroom_stays() {
    let pool = still().require(tenon_model::keys::INSTANCE_TYPE, &["small"]);
    let cluster = cluster![pool, of_type("a", "small"), pod("big").cpu(1900).on("a").with(|pod| pod.ready = false)];
    assert_eq!(relieved(&cluster, 250).reliefs, []);
}
