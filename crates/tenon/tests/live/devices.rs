//! Pods that claim devices, beside the same pods with `nvidia.com/gpu`.

use serde_json::{Value, json};
use tenon_testbed::devices::{self, SLICES};
use tenon_testbed::manifests::{self, LARGE, MEDIUM, SMALL, Size, TYPE_LABEL};
use tenon_testbed::paths::{CLAIMS, NODES};
use tenon_testbed::{Delays, World, label, name_of, path_of};

const DRIVER: &str = "gpu.nvidia.com";
const GPUS: [(Size, usize); 3] = [(SMALL, 1), (MEDIUM, 4), (LARGE, 16)];

fn world_with_gpus() -> World {
    let world = World::start(Delays::default());
    let mut types = manifests::instance_types();
    for (at, (_, count)) in GPUS.iter().enumerate() {
        types[at]["resources"]["nvidia.com/gpu"] = count.to_string().into();
    }
    std::fs::write(world.folder().join("instance-types.json"), types.to_string()).unwrap();
    world.create(&devices::class(DRIVER));
    let request = json!({"deviceClassName": DRIVER, "selectors": [devices::selector("device.attributes['gpu.nvidia.com'].type == 'gpu'")]});
    world.create(&devices::template("default", "gpu", json!([{"name": "gpu", "exactly": request}])));
    world
}

fn size_of(node: &Value) -> (Size, usize) {
    GPUS.into_iter().find(|(size, _)| size.name == label(node, TYPE_LABEL)).unwrap()
}

/// Does what the driver's pods would.
fn publish(world: &World) {
    let slices = world.list(SLICES);
    for node in world.list(NODES).iter().filter(|node| slices.iter().all(|it| it["spec"]["nodeName"] != *name_of(node)))
    {
        let gpu =
            |at| json!({"name": format!("gpu-{at}"), "attributes": {"type": {"string": "gpu"}, "index": {"int": at}}});
        world.create(&devices::slice(DRIVER, &name_of(node), (0..size_of(node).1).map(gpu).collect()));
    }
}

#[test]
fn pods_with_claims_get_nodes_from_none_and_shrink_as_those_with_an_extended_resource_do() {
    let world = world_with_gpus();
    let mut paths = Vec::new();
    for app in ["claims", "plugin"] {
        let mut pool = manifests::pool(app);
        pool["spec"]["disruption"]["budgets"] = json!([{"nodes": "100%"}]);
        world.create(&pool);
        let mut deployment = manifests::deployment(app, 40);
        let spec = &mut deployment["spec"]["template"]["spec"];
        spec["nodeSelector"] = json!({manifests::POOL_LABEL: app});
        match app {
            "claims" => devices::claim(spec, "gpu"),
            _ => spec["containers"][0]["resources"]["limits"] = json!({"nvidia.com/gpu": "1"}),
        }
        paths.push(path_of(&world.create(&deployment)));
    }
    let tenon = world.run_tenon(&["--min-node-lifetime=0s"]);
    world.wait_until("the pods with the extended resource run", || world.serving("plugin").len() == 40);
    assert_eq!(world.of_pool(CLAIMS, "claims").len(), 1, "one node shows first that the pool has the driver");

    let cost = |pool| world.of_pool(NODES, pool).iter().map(|node| size_of(node).0.price).sum::<f64>();
    let settle = |replicas, most: f64| {
        world.wait_until("all pods run, on small fleets", || {
            publish(&world);
            ["claims", "plugin"].into_iter().all(|app| world.serving(app).len() == replicas && cost(app) <= most)
        });
    };
    settle(40, f64::MAX);
    paths.iter().for_each(|path| drop(world.patch(path, &json!({"spec": {"replicas": 20}}))));
    // No fleet for 20 GPUs is cheaper than one large and one medium node.
    settle(20, 1.05 * (LARGE.price + MEDIUM.price));
    println!("claims: ${}/h, plugin: ${}/h", cost("claims"), cost("plugin"));
    world.stop(tenon);
}
