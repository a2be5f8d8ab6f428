use tenon_control::{Event, RepairRule, Urgency, Warning};
use tenon_fixtures::{Fixture, pod};
use tenon_model::{Budget, BudgetSize, Condition, DisruptionReason};

use super::{full_cluster, with_pool};
use crate::world::{HOUR, World};

fn sicken(world: &mut World, name: &str) {
    let unknown = Condition { since: Some(world.now()), ..Condition::default() };
    world.change_node(name, |node| (node.ready, node.conditions) = (false, [("Ready".into(), unknown)].into()));
}

#[test]
fn the_legacy_repair_needs_the_gate_and_passes_budgets_and_protections() {
    for is_on in [false, true] {
        let mut cluster = full_cluster(5, 0);
        pod("batch-0").cpu(50).do_not_disrupt().on("n0").add_to(&mut cluster);
        let mut world = World::eager_with(cluster, |options| {
            (options.tenon.gates.node_repair, options.tenon.legacy_node_repair) = (is_on, true);
        });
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
    let mut world = World::eager_with(full_cluster(5, 1), |options| options.tenon.gates.node_repair = true);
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

/// A pool whose budget for repairs is so many nodes, and none for anything else.
fn repairing(nodes: usize, budget: u32) -> World {
    let cap = |nodes, reasons| Budget { nodes: BudgetSize::Nodes(nodes), schedule: None, reasons: Some(reasons) };
    let budgets = vec![cap(0, DisruptionReason::ALL[..3].into()), cap(budget, vec![DisruptionReason::Unhealthy])];
    World::eager_with(with_pool(full_cluster(nodes, 1), |pool| pool.budgets = budgets), |options| {
        options.tenon.gates.node_repair = true;
        options.tenon.repair_rules.push(RepairRule::new("KernelReady", Some(false), 10));
    })
}

fn corrupt(world: &mut World, name: &str) {
    let broken = Condition { status: Some(false), since: Some(world.now()), ..Condition::default() };
    world.change_node(name, |node| drop(node.conditions.insert("KernelReady".into(), broken)));
}

#[test]
fn repairs_keep_to_their_budget_and_to_do_not_repair() {
    for fail in [sicken, corrupt] {
        for (budget, is_exempt, left) in [(0, false, 10), (1, true, 9), (1, false, 8)] {
            let mut world = repairing(10, budget);
            world.change_node("n0", |node| node.do_not_repair = is_exempt);
            ["n0", "n1"].into_iter().for_each(|name| fail(&mut world, name));
            world.run(HOUR);
            assert_eq!((0..10).filter(|at| world.has_node(&format!("n{at}"))).count(), left, "{}", world.story());
            assert!(world.most_disrupted() <= budget as usize, "{}", world.story());
        }
    }
}

#[test]
fn a_node_that_still_serves_is_replaced_first_and_its_drain_ends_in_time() {
    let mut world = repairing(5, 1);
    world.apply(pod("batch-0").cpu(50).do_not_disrupt().on("n0"));
    corrupt(&mut world, "n0");
    world.run(HOUR);
    let (launched, evicted, (gone, _)) = (world.launches()[0], world.evictions()[0].0, world.removals()[0]);
    assert!((evicted - launched).as_secs() >= 30, "{}", world.story());
    assert!((540..660).contains(&(gone - evicted).as_secs()), "{}", world.story());
    world.assert_settled(6);
}
