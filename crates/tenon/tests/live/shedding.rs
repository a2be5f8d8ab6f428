//! The real ReplicaSet controller follows Tenon's deletion costs.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, SMALL};
use tenon_testbed::{Delays, World, name_of, text_at};

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const RANK: &str = "tenon.sh/shedding-rank";

#[test]
fn a_scale_in_empties_the_ranked_nodes_and_a_users_cost_is_left_alone() {
    let world = World::start(Delays::default());
    let mut pool = manifests::pool("default");
    pool["spec"]["disruption"]["consolidateAfter"] = "Never".into();
    let pool = world.create(&pool);
    (1..=4).for_each(|number| world.add_node(&format!("small-{number}"), SMALL, &pool));
    world.deploy(&manifests::deployment("web", 15));
    let tenon = world.run_tenon(&[]);
    let scale = |replicas: usize| {
        world.patch("/apis/apps/v1/namespaces/default/deployments/web", &json!({"spec": {"replicas": replicas}}));
        world.wait_until("it has scaled", || world.serving("web").len() == replicas);
    };
    let noted = |pod: &Value, key: &str| pod["metadata"]["annotations"][key].as_str().map(str::to_owned);
    let ranked = || world.serving("web").iter().filter(|pod| noted(pod, RANK).is_some()).count();
    let hosts = || world.serving("web").iter().map(|pod| text_at(pod, "/spec/nodeName")).collect::<BTreeSet<_>>();

    world.wait_until("Tenon has read the cluster", || world.count_changes("patch nodepool") > 0);
    scale(16);
    world.wait_until("all but two replicas are ranked", || ranked() == 14);
    scale(8);
    assert_eq!((hosts().len(), world.count_changes("create pods/eviction")), (2, 0), "{:?}", hosts());

    let pod = world.serving("web").into_iter().find(|pod| noted(pod, RANK).is_some()).unwrap();
    world.patch(
        &format!("/api/v1/namespaces/default/pods/{}", name_of(&pod)),
        &json!({"metadata": {"annotations": {COST: "7"}}}),
    );
    world.wait_until("Tenon has withdrawn its own", || ranked() == 0);
    assert_eq!(world.serving("web").iter().filter_map(|pod| noted(pod, COST)).collect::<Vec<_>>(), ["7"]);
    assert!(!world.has_logged(&["NotRanked"]));
    world.stop(tenon);
}
