//! The commands that only read a cluster.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tenon_live::{Connection, Reader};
use tenon_testbed::{Delays, World, items_at};

use crate::consolidation::{REPLICAS, oversize};

#[test]
fn plan_and_snapshot_write_nothing_and_agree() {
    let world = World::start(Delays::default());
    oversize(&world);
    let budget = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/web";
    world.wait_until("the budget has a status", || world.get(budget).unwrap()["status"]["currentHealthy"] == REPLICAS);
    let plan = |files: &[&str]| -> Value {
        let flags = ["plan", "--instance-types=instance-types.json", "--now=2100-01-01T00:00:00Z", "--output=json"];
        serde_json::from_str(&world.output_of(&[&flags, files].concat())).unwrap()
    };

    let live = plan(&[]);
    std::fs::write(world.folder().join("snapshot.json"), world.output_of(&["snapshot"])).unwrap();

    assert_eq!(items_at(&live, "/remove").len(), 4, "{live}");
    assert_eq!(items_at(&live, "/moves").len(), REPLICAS);
    assert_eq!(plan(&["snapshot.json"]), live);
    assert_eq!(world.writes(), [Value::Null; 0]);
}

#[test]
fn a_listing_spans_pages_and_an_unknown_resource_is_empty() {
    let world = World::without_definitions(Default::default());
    let names: BTreeSet<_> = (0..520).map(|number| format!("class-{number}")).collect();
    for name in &names {
        world.create(&json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}, "provisioner": "a",
        }));
    }
    let reader =
        Reader::connect(&Connection { kubeconfig: Some(world.kubeconfig()), context: Some("testbed".into()) }).unwrap();
    let list = |version, plural| {
        let mut names = Vec::new();
        reader
            .list(version, plural, |json| names.push(tenon_testbed::name_of(&serde_json::from_str(json).unwrap())))
            .unwrap();
        names
    };

    assert_eq!(list("storage.k8s.io/v1", "storageclasses"), Vec::from_iter(names));
    assert_eq!(list("karpenter.sh/v1", "nodepools"), [""; 0]);
}
