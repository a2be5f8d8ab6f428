//! Rollouts, pinned nodes, `startBeforeStop` the lifetime of savings, and the limit on launches.

use std::sync::Arc;

use tenon_fixtures::{PodBuilder, catalog, cluster, key, minutes_ago, pod, pool, volume};
use tenon_model::{
    Amount, Cluster, Deployment, KeptReason, LabelSelector, Object, Pdb, Requirement, SignedDuration, Strategy, keys,
};

use super::{kept, of_type, plan, plan_with};

fn on_a_large_node(pods: Vec<PodBuilder>) -> Cluster {
    cluster![pool("default"), of_type("n1", "large"), pods]
}

#[test]
fn a_rollout_holds_its_nodes_while_it_makes_pods() {
    let rolled = |minutes| {
        let new = pod("web-2").label(keys::POD_TEMPLATE_HASH, "v2").on("n1").with(|pod| {
            pod.owner.iter_mut().for_each(|owner| owner.name = "web-v2".into());
            pod.created_at = Some(minutes_ago(minutes));
        });
        plan(&on_a_large_node(vec![pod("web-1").deployed().on("n1"), new]))
    };
    assert_eq!(kept(&rolled(9), "n1").hold.reason, KeptReason::Rollout);
    assert_eq!(rolled(11).evictions(), 2);
}

#[test]
fn a_pinned_node_is_marked_only_if_removing_it_would_pay() {
    let is_marked = |millicores| {
        let plan = plan(&on_a_large_node(vec![pod("job-1").cpu(millicores).do_not_disrupt().on("n1")]));
        assert!(plan.steps.is_empty());
        kept(&plan, "n1").worth_removing
    };
    assert_eq!((is_marked(1000), is_marked(7000)), (true, false));
}

#[test]
fn a_budget_that_allows_nothing_holds_only_a_pod_that_cannot_start_first() {
    let moves = |strategy, least, pod: PodBuilder| {
        let selector = Some(LabelSelector(vec![Requirement::equals("app", "web")]));
        let pdb = Pdb { key: key("web"), selector, min_available: Some(Amount::Pods(least)), ..Pdb::default() };
        let deployment = Deployment { key: key("web"), replicas: 1, strategy, ..Deployment::default() };
        let mut cluster =
            cluster![pool("default"), of_type("n1", "large"), pod.deployed().on("n1"), volume("data", "a")];
        [Object::Pdb(Arc::new(pdb)), Object::Deployment(Arc::new(deployment))]
            .into_iter()
            .for_each(|o| cluster.apply(o));
        assert!(plan(&cluster).steps.is_empty());
        plan_with(&cluster, &catalog(), |request| request.overrides.start_before_stop = Some(true)).evictions()
    };
    assert_eq!(moves(Strategy::default(), 1, pod("web-1")), 1);
    assert_eq!(moves(Strategy::default(), 2, pod("web-1")), 0);
    assert_eq!(moves(Strategy::Recreate, 1, pod("web-1")), 0);
    assert_eq!(moves(Strategy::default(), 1, pod("web-1").claim("data")), 0);
}

#[test]
fn a_saving_that_will_not_last_moves_no_pod_and_empty_nodes_still_go() {
    let nodes = vec![of_type("n1", "large"), of_type("n2", "small").taint("idle")];
    let cluster = cluster![pool("default"), nodes, pod("web").cpu(300).on("n1").replicas(10)];
    let soon = SignedDuration::from_mins(48);
    let by_pool =
        plan_with(&cluster, &catalog(), |request| request.prospects.pools = [("default".into(), soon)].into());
    let by_node = plan_with(&cluster, &catalog(), |request| request.prospects.nodes = [("n1".into(), soon)].into());
    assert_eq!(plan(&cluster).evictions(), 10);
    assert_eq!([by_pool, by_node].map(|plan| (plan.evictions(), plan.steps.len())), [(0, 1); 2]);
}

#[test]
fn a_pool_that_has_used_up_its_launches_only_removes_nodes() {
    let nodes = vec![of_type("n1", "large"), of_type("n2", "large")];
    let cluster = cluster![pool("default"), nodes, pod("a").cpu(300).on("n1"), pod("b").cpu(300).on("n2")];
    let [free, spent] = [1, 2].map(|made| {
        plan_with(&cluster, &catalog(), |request| {
            (request.overrides.max_launches_per_day, request.launches_made) =
                (Some(2), [("default".into(), made)].into());
        })
    });
    assert_eq!((free.launches().count(), free.steps.len()), (1, 2));
    assert_eq!((spent.launches().count(), spent.steps.len()), (0, 1));

    let alone = on_a_large_node(pod("web").cpu(300).on("n1").replicas(2));
    let none = plan_with(&alone, &catalog(), |request| request.overrides.max_launches_per_day = Some(0));
    assert_eq!(none.kept[0].hold.reason, KeptReason::LaunchLimit);
}
