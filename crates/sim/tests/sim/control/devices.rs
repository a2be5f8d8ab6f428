//! No driver runs in the simulator, so its nodes publish no slices.

use std::sync::Arc;

use tenon_fixtures::{Fixture, instance_type, key, pod};
use tenon_model::{DeviceClaim, DeviceClass, DeviceFilter, DeviceRequests, Object, ResourceClaimTemplate};

use super::full_cluster;
use crate::world::{HOUR, World};

#[test]
fn a_pool_whose_nodes_publish_no_slices_wastes_one_launch_and_says_so() {
    let mut kind = instance_type("gpu", 8, 32, 1.0);
    [&mut kind.capacity, &mut kind.allocatable].into_iter().for_each(|it| it.set("nvidia.com/gpu", 1));
    let mut cluster = full_cluster(0, 1);
    let filter = DeviceFilter { class: "gpu".into(), ..DeviceFilter::default() };
    let spec = DeviceRequests { requests: vec![vec![(filter, 1)]], unmodelled: None };
    cluster.apply(Object::DeviceClass(Arc::new(DeviceClass { name: "gpu".into(), ..DeviceClass::default() })));
    cluster.apply(Object::ResourceClaimTemplate(Arc::new(ResourceClaimTemplate { key: key("gpu"), spec })));
    let claims = pod("train").shape(|shape| {
        // The simulated scheduler reads no claims. This keeps it from binding the pods, and the loop counts anew.
        shape.requests.set("devices.tenon.sh/unserved", 1);
        (shape.device_claims, shape.unmodelled) =
            (vec![DeviceClaim::Template("gpu".into())], Some("has DRA claims".into()));
    });
    claims.replicas(10).add_to(&mut cluster);
    let mut world = World::new(cluster, [kind].into_iter().collect(), |_| {});
    let silence = |world: &World| world.cluster().pools["default"].status.conditions.get("DevicesPublished").cloned();

    world.run(600);
    let claim = world.cluster().claims().values().next().unwrap().clone();
    assert_eq!((&*claim.conditions["Initialized"].reason, silence(&world)), ("DRADriverPoolsNotPublished", None));
    world.run(HOUR);
    world.restart();
    world.run(6 * HOUR);
    assert_eq!((world.launches().len(), world.instances().len()), (1, 0), "{}", world.story());
    assert!(silence(&world).is_some_and(|it| it.status == Some(false) && it.message.contains("gpu.nvidia.com")));

    // A new DaemonSet may be the driver.
    world.apply(pod("driver").daemon_set());
    world.run(600);
    assert_eq!(world.launches().len(), 2, "{}", world.story());
}
