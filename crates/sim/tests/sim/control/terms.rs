//! CapacityBuffers, NodeOverlays and reserved capacity.

use std::sync::Arc;

use tenon_fixtures::{catalog, cluster, key, node, pod, pool};
use tenon_model::{Buffer, Kind, Money, Object, Offering, Overlay, Prepaid, PriceChange, Requirement, keys};

use crate::world::{HOUR, World};

fn buffer(count: u32) -> Object {
    Object::Buffer(Arc::new(Buffer {
        key: key("spare"),
        shape: pod("spare").cpu(1900).build().shape,
        count,
        ..Buffer::default()
    }))
}

fn millicores(world: &World) -> i64 {
    world.cluster().nodes().values().map(|node| node.allocatable.cpu).sum()
}

#[test]
fn a_buffer_keeps_room_that_pods_take_at_once_and_is_refilled() {
    let mut world = World::eager(cluster![pool("default"), buffer(2)]);
    world.run(2 * HOUR);
    assert_eq!((millicores(&world), world.churn()), (4000, [0, 1, 0]), "{}", world.story());
    world.apply(pod("web").cpu(1900).replicas(2));
    world.run(7);
    assert!(world.pods_of("web").iter().all(|pod| pod.ready));
    world.run(2 * HOUR);
    let churn = world.churn();
    world.run(6 * HOUR);
    assert_eq!((millicores(&world), world.churn()), (8000, churn), "{}", world.story());
    world.remove(Kind::Buffer, key("spare"));
    world.run(HOUR);
    world.assert_settled(2);
    assert_eq!(millicores(&world), 4000);
}

#[test]
fn gates_switch_buffers_and_overlays_off() {
    let cheap = Overlay {
        name: "cheap".into(),
        requirements: vec![Requirement::equals(keys::INSTANCE_TYPE, "large")],
        price: Some(PriceChange::To(Money::from_dollars(0.01))),
        ..Overlay::default()
    };
    for (is_on, expected) in [(true, 16_000), (false, 2000)] {
        let objects =
            cluster![pool("default"), buffer(5), Object::Overlay(cheap.clone().into()), pod("web").replicas(1)];
        let mut world = World::eager_with(objects, |options| {
            (options.tenon.gates.node_overlay, options.tenon.gates.capacity_buffer) = (is_on, is_on);
        });
        world.run(HOUR);
        assert_eq!(millicores(&world), expected, "{}", world.story());
    }
}

#[test]
fn an_overlays_resource_is_launched_for_and_marked_on_the_claim() {
    let fuse = Overlay { name: "fuse".into(), capacity: [("example.com/fuse".into(), 1)].into(), ..Overlay::default() };
    let mut world = World::eager(cluster![pool("default"), pod("web").request("example.com/fuse", 1).replicas(1)]);
    world.run(600);
    assert!(world.launches().is_empty());
    world.apply(Object::Overlay(fuse.into()));
    world.run(60);
    world.assert_settled(1);
    let claim = world.cluster().claims().values().next().expect("a claim");
    assert!(claim.annotations.has("karpenter.sh/capacity-overlay-applied", "true"));
}

#[test]
fn reserved_capacity_is_filled_first_and_no_further() {
    let mut listed = catalog();
    let small = Arc::make_mut(listed.types.get_mut("small").expect("a type"));
    let prepaid = Some(Prepaid { quota: "cr-1".into(), uses: 1 });
    small.offerings.push(Offering { capacity_type: "reserved".into(), prepaid, ..small.offerings[0].clone() });
    listed.quotas.insert("cr-1".into(), 2);
    for (is_on, expected) in [(true, 2), (false, 0)] {
        let running = node("n", &listed.types["small"]);
        let objects = cluster![pool("default"), running, pod("web-0").cpu(1900).on("n")];
        let mut world = World::new(objects, listed.clone(), |options| options.tenon.gates.reserved_capacity = is_on);
        for replicas in 2..=4 {
            world.scale("web", replicas);
            world.run(15);
        }
        world.run(2 * HOUR);
        world.assert_settled(4);
        let reserved = world.cluster().nodes().values().filter(|node| node.labels.has(keys::CAPACITY_TYPE, "reserved"));
        assert_eq!(reserved.count(), expected, "{}", world.story());
        assert!(world.said("InsufficientCapacityError").is_empty());
    }
}
