use tenon_control::{Event, Urgency, Warning};
use tenon_fixtures::{Fixture, pod};
use tenon_model::Condition;

use super::full_cluster;
use crate::world::{HOUR, World};

fn sicken(world: &mut World, name: &str) {
    let unknown = Condition { since: Some(world.now()), ..Condition::default() };
    world.change_node(name, |node| (node.ready, node.conditions) = (false, [("Ready".into(), unknown)].into()));
}

#[test]
fn an_unhealthy_node_is_replaced_only_with_the_gate_and_whatever_protects_it() {
    for is_on in [false, true] {
        let mut cluster = full_cluster(5, 0);
        pod("batch-0").cpu(50).do_not_disrupt().on("n0").add_to(&mut cluster);
        let mut world = World::eager_with(cluster, |options| options.tenon.gates.node_repair = is_on);
        sicken(&mut world, "n0");
        world.run(590);
        assert_eq!(world.churn(), [0; 3]);
        world.run(300);
        assert_eq!(world.cluster().nodes().contains_key("n0"), !is_on, "{}", world.story());
        world.assert_settled(6);
    }
}

#[test]
fn repair_waits_while_more_than_a_fifth_of_the_pool_is_unhealthy() {
    let mut world = World::eager_with(full_cluster(5, 0), |options| options.tenon.gates.node_repair = true);
    ["n0", "n1"].into_iter().for_each(|name| sicken(&mut world, name));
    world.run(HOUR);
    assert!(world.churn() == [0; 3] && !world.said("NodeRepairBlocked").is_empty());
    world.change_node("n1", |node| (node.ready, node.conditions) = (true, Default::default()));
    world.run(600);
    world.assert_settled(5);
    assert_eq!(world.removals().len(), 1);
}

#[test]
fn warnings_are_acted_on_by_their_urgency() {
    // Whether the node goes: with a closed budget, with an open one, and with a protected pod.
    let cases = [
        (Urgency::Note, [false, false, false]),
        (Urgency::Replace, [false, true, false]),
        (Urgency::Delete, [true, true, false]),
        (Urgency::DeleteNow, [true, true, true]),
    ];
    for (urgency, expected) in cases {
        let goes = [(0, false), (1, false), (1, true)].map(|(budget, is_protected)| {
            let mut cluster = full_cluster(1, budget);
            Vec::from_iter(is_protected.then(|| pod("batch-0").cpu(50).do_not_disrupt().on("n0"))).add_to(&mut cluster);
            let mut world = World::eager(cluster);
            world.tell(Event::Warned(Warning {
                provider_id: "test://n0".into(),
                kind: "test",
                reason: "Test",
                urgency,
            }));
            world.run(HOUR);
            assert_eq!(world.said("Test").len(), 1);
            let is_deleted = matches!(urgency, Urgency::Delete | Urgency::DeleteNow);
            assert_eq!(world.said("TerminatingOnInterruption").len(), usize::from(is_deleted));
            !world.cluster().nodes().contains_key("n0")
        });
        assert_eq!(goes, expected, "{urgency:?}");
    }
}
