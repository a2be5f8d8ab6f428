use rand::RngExt;
use tenon_fixtures::{Fixture, for_each_seed, key, node, pdb, pod};
use tenon_model::{Kind, keys};

use super::Shop;
use crate::world::{HOUR, MINUTE, World};

fn is_pinned(world: &World, node: &str) -> bool {
    world.cluster().nodes()[node].taints.iter().any(|taint| *taint.key == *keys::PINNED)
}

/// The emptiest node is the one that kube-scheduler would choose.
#[test]
fn a_pinned_node_stops_attracting_pods_and_goes_when_it_is_free() {
    for_each_seed(12, |seed| {
        let mut shop = Shop::empty(seed, &["on-demand"]);
        for name in (0..shop.rng.random_range(2..=5)).map(|index| format!("n{index}")) {
            node(&name, &shop.catalog.types["c8"]).add_to(&mut shop.cluster);
            pod(&format!("big{name}-0")).cpu(shop.rng.random_range(6100..=7000)).on(&name).add_to(&mut shop.cluster);
        }
        node("held", &shop.catalog.types["c4"]).add_to(&mut shop.cluster);
        let batch = pod("batch-0").cpu(shop.rng.random_range(50..=400)).on("held");
        if shop.rng.random() {
            batch.do_not_disrupt().add_to(&mut shop.cluster);
        } else {
            vec![batch.objects().remove(0), pdb("batch", 0)].add_to(&mut shop.cluster);
        }
        shop.template("worker").cpu(100).on("n0").replicas(1).add_to(&mut shop.cluster);
        let mut world = shop.open(|_| {});
        shop.run_with_crashes(&mut world, 10 * MINUTE, MINUTE..=10 * MINUTE);
        world.run(MINUTE);
        assert!(is_pinned(&world, "held") && !is_pinned(&world, "n0"), "{}", world.story());

        world.scale("worker", shop.rng.random_range(3..=8));
        world.run(MINUTE);
        assert_eq!(world.cluster().pods_on(&"held".into()).count(), 1, "{}", world.story());
        world.remove(Kind::Pod, key("batch-0"));
        world.run(HOUR);
        assert!(!world.cluster().nodes().contains_key("held"), "{}", world.story());
    });
}
