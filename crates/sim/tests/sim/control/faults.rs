use std::cell::RefCell;
use std::rc::Rc;

use tenon_control::{Action, Outcome, Steering};
use tenon_fixtures::{catalog, cluster, node, pod, pool};
use tenon_model::{BudgetSize, Effect, Key, Kind, Name, SettingsPatch, Taint, keys};

use super::consolidation::oversized_cluster;
use super::sparse_cluster;
use crate::world::{World, policy, seconds};

fn first_source(world: &mut World) -> Name {
    world.run_until(|world| !world.disrupted().is_empty());
    world.disrupted()[0].name.clone()
}

#[test]
fn a_protected_pod_that_binds_with_the_taint_undoes_the_step() {
    let mut world = World::eager(sparse_cluster(3));
    let source = first_source(&mut world);
    world.apply(pod("batch-0").do_not_disrupt().on(&source));
    world.run(900);
    world.assert_settled(37);
    assert_eq!(world.said("StepUndone").iter().filter(|it| it.message.contains("batch-0")).count(), 1);
    assert!(world.evictions().iter().all(|(_, _, node)| *node != source));
    assert!(world.cluster().nodes().len() <= 5);
}

#[test]
fn a_refused_eviction_undoes_its_step_and_no_other() {
    let mut world = World::eager(sparse_cluster(3));
    let source = first_source(&mut world);
    let pods: Vec<Key> = world.cluster().pods_on(&source).map(|pod| pod.key.clone()).collect();
    world.intercept(move |action| {
        matches!(action, Action::Evict(pod) if pods.contains(&pod.key)).then(|| Outcome::Refused("denied".to_owned()))
    });
    world.run(7200);
    world.assert_settled(36);
    let undone = world.said("StepUndone");
    assert!(undone.iter().all(|notice| notice.subject == Some((Kind::Node, Key::new("", source.clone())))));
    assert!((1..10).contains(&undone.len()), "it backs off: {}", undone.len());
    assert!(world.cluster().nodes().len() <= 5);
}

#[test]
fn a_launch_that_fails_evicts_nothing_and_leaves_nothing() {
    let faults: [fn(&Action) -> Option<_>; 3] = [
        |action| matches!(action, Action::CreateClaim { .. }).then(|| Outcome::Refused("invalid".to_owned())),
        |action| matches!(action, Action::Launch(_)).then(|| Outcome::Blocked("no capacity".to_owned())),
        |action| matches!(action, Action::Launch(_)).then(|| Outcome::Failed("timeout".to_owned())),
    ];
    for fault in faults {
        let mut world = World::eager(oversized_cluster());
        world.intercept(fault);
        world.run(1200);
        assert_eq!(world.most_disrupted(), 0);
        assert!((3..30).contains(&world.said("StepUndone").len()), "{:#?}", world.notices());

        world.intercept(|_| None);
        world.run(7200);
        world.assert_settled(3);
        // Offerings that have timed out are shunned for an hour, so the way down may take two moves.
        assert!((3..=6).contains(&world.evictions().len()), "{}", world.story());
    }
}

#[test]
fn a_source_that_vanishes_takes_its_launch_with_it() {
    let large = &catalog().types["large"];
    let no_lifetime = policy(SettingsPatch { min_node_lifetime: Some(seconds(0)), ..Default::default() });
    let mut world = World::eager(cluster![pool("default"), no_lifetime, node("n", large), pod("web-0").on("n")]);
    world.run_until(|world| world.cluster().nodes().len() == 2);
    world.remove(Kind::Pod, tenon_fixtures::key("web-0"));
    world.remove(Kind::Node, Key::new("", "n"));
    world.run(60);
    assert_eq!((world.cluster().nodes().len(), world.cluster().claims().len()), (0, 0), "{:#?}", world.notices());
}

#[test]
fn a_destination_that_vanishes_undoes_the_step() {
    let mut world = World::eager(oversized_cluster());
    world.run_until(|world| world.cluster().nodes().len() == 4);
    world.run(5);
    world.remove(Kind::Node, Key::new("", world.cluster().nodes().keys().find(|name| name.len() > 1).unwrap().clone()));
    world.run(900);
    world.assert_settled(3);
    assert_eq!((world.said("StepUndone").len(), world.evictions().len()), (1, 3));
}

#[test]
fn nothing_is_touched_until_the_state_is_stored() {
    let mut world = World::eager(oversized_cluster());
    world.intercept(|action| matches!(action, Action::SaveState(..)).then(|| Outcome::Refused("no".to_owned())));
    world.run(1800);
    assert_eq!((world.most_disrupted(), world.cluster().claims().len()), (0, 3));
    assert!(!world.said("StateNotSaved").is_empty());
}

#[test]
fn restarts_at_any_moment_converge() {
    for (period, steering) in [(7, Steering::Affinity), (11, Steering::Nominate), (23, Steering::Affinity)] {
        for (cluster, pods, dollars) in [(sparse_cluster(3), 36, 1.3), (oversized_cluster(), 3, 0.31)] {
            let mut world = World::steered(cluster, steering);
            for _ in 0..140 / period {
                world.run(period);
                world.restart();
            }
            world.run(3600);
            world.assert_settled(pods);
            assert!(world.cost() < dollars, "{period}: {}", world.cost());
            assert!(world.evictions().len() <= pods + pods / 4, "{period}: {}", world.evictions().len());
        }
    }
}

#[test]
fn a_restarted_loop_finishes_the_step() {
    let mut world = World::eager(oversized_cluster());
    let source = first_source(&mut world);
    let launches = world.count(|action| matches!(action, Action::CreateClaim { .. }));
    world.restart();
    world.run_until(|world| !world.evictions().is_empty());
    assert_eq!(world.evictions()[0].2, source);
    world.run(600);
    assert!(launches > 0 && world.count(|action| matches!(action, Action::CreateClaim { .. })) == 3);
}

#[test]
fn clears_leftover_taints_and_gates() {
    let taints = [
        Taint::disrupted(),
        Taint::new(keys::LEAVING_SOON, Effect::PreferNoSchedule),
        Taint::new(keys::AWAITING_PODS, Effect::NoSchedule),
    ];
    let gated = pod("web-1").with(|pod| (pod.gates, pod.unschedulable) = (vec![keys::STEERING_GATE.into()], false));
    let mut world =
        World::eager(cluster![pool("default"), node("n", &catalog().types["small"]), pod("web-0").on("n"), gated]);
    world.change_node("n", |node| node.taints = taints.to_vec());
    world.restart();
    world.run(10);
    world.assert_settled(2);
}

#[test]
fn a_lagging_watch_repeats_no_write() {
    let writes = |lag| {
        let mut world = World::lagging(cluster![pool("default"), pod("web").cpu(1500).replicas(1)], seconds(lag));
        world.run(300);
        world.assert_settled(1);
        // A pool's status is written at intervals, so the number of those writes depends on the timing.
        world.count(|action| !matches!(action, Action::Plan { .. } | Action::ProbeWebhook | Action::EditPool(..)))
    };
    assert_eq!(writes(8), writes(0));
}

#[test]
fn a_taint_whose_reply_was_lost_uses_the_budget_before_the_watch_shows_it() {
    let empty: Vec<_> =
        (0..3).map(|at| node(&format!("n{at}"), &tenon_fixtures::instance_type("small", 2, 4, 0.10))).collect();
    let mut world = World::lagging(cluster![pool("default").budget(BudgetSize::Nodes(1)), empty], seconds(5));
    let taints =
        |action: &Action| matches!(action, Action::EditNode(_, edit) if edit.add_taints.contains(&Taint::disrupted()));
    let asked = Rc::new(RefCell::new(Vec::new()));
    let (seen, mut answers) = (asked.clone(), vec![Outcome::Refused("denied".into()), Outcome::Failed("lost".into())]);
    world.intercept(move |action| {
        let Action::EditNode(target, _) = action else { return None };
        seen.borrow_mut().extend(taints(action).then(|| target.key.name.clone()));
        answers.pop_if(|_| taints(action))
    });
    world.run_until(|_| !asked.borrow().is_empty());
    let source = asked.borrow()[0].clone();
    world.change_node(&source, |node| node.taints.push(Taint::disrupted()));

    world.run_until(|_| asked.borrow().iter().any(|node| *node != source));

    assert!(world.disrupted().iter().all(|node| node.name != source), "{}", world.story());
    world.run(900);
    assert!(world.cluster().nodes().is_empty(), "{}", world.story());
}
