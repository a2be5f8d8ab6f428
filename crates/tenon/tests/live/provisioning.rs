//! Pending pods get nodes.

use serde_json::json;
use tenon_testbed::manifests::{self, FINALIZER, MEDIUM, POOL_LABEL, TYPE_LABEL};
use tenon_testbed::paths::{CLAIMS, NODES};
use tenon_testbed::{Delays, World, is_condition_true, items_at};

#[test]
fn an_empty_cluster_gets_a_claim_and_a_node_that_look_like_karpenters() {
    let world = World::start(Delays::default());
    let mut pool = manifests::pool("default");
    pool["spec"]["template"]["metadata"] = json!({"labels": {"team": "shop"}, "annotations": {"owner": "ana"}});
    pool["spec"]["template"]["spec"]["expireAfter"] = "48h".into();
    let pool = world.create(&pool);
    let tenon = world.run_tenon(&[]);

    world.deploy(&manifests::deployment("web", 10));

    let claim =
        world.wait_for("the claim is ready", || world.list(CLAIMS).pop().filter(|it| is_condition_true(it, "Ready")));
    assert_eq!(world.fleet(), [MEDIUM.name]);
    let node = world.list(NODES).remove(0);
    for condition in ["Launched", "Registered", "Initialized"] {
        assert!(is_condition_true(&claim, condition), "{condition}: {claim}");
    }
    for (object, owner) in [(&claim, &pool), (&node, &claim)] {
        let metadata = &object["metadata"];
        assert_eq!(metadata["ownerReferences"], json!([manifests::reference_to(owner)]));
        assert_eq!(metadata["finalizers"], json!([FINALIZER]));
        assert_eq!(metadata["annotations"]["owner"], "ana");
        for (key, value) in [
            (POOL_LABEL, "default"),
            (TYPE_LABEL, MEDIUM.name),
            ("karpenter.kwok.sh/kwoknodeclass", "default"),
            ("karpenter.sh/capacity-type", "on-demand"),
            ("topology.kubernetes.io/zone", "zone-a"),
            ("kubernetes.io/arch", "amd64"),
            ("team", "shop"),
        ] {
            assert_eq!(metadata["labels"][key], value, "{key}: {object}");
        }
        assert_eq!(object["status"]["allocatable"]["cpu"], "7900m");
    }
    assert_eq!(claim["spec"]["expireAfter"], "48h");
    assert_eq!(claim["spec"]["nodeClassRef"], pool["spec"]["template"]["spec"]["nodeClassRef"]);
    assert_eq!(claim["spec"]["resources"]["requests"], json!({"cpu": "5", "memory": "2560Mi", "pods": "10"}));
    assert!(items_at(&claim, "/spec/requirements").iter().any(|wanted| wanted["key"] == TYPE_LABEL));
    assert_eq!(claim["status"]["providerID"], node["spec"]["providerID"]);
    assert_eq!(claim["status"]["nodeName"], node["metadata"]["name"]);
    assert_eq!(node["metadata"]["labels"]["karpenter.sh/registered"], "true");
    assert_eq!(node["metadata"]["labels"]["karpenter.sh/initialized"], "true");
    assert_eq!(world.count_changes("create pods/eviction"), 0);
    world.stop_and_check_tidy(tenon);
}
