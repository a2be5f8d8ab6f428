use tenon_control::Action;
use tenon_fixtures::{Fixture, NOW, attach_limit, catalog, cluster, node, pod, pool, volume};
use tenon_model::{Effect, Taint, keys};

use crate::world::{World, seconds};

fn plans(world: &World) -> Vec<i64> {
    let is_provisioning = |action: &Action| matches!(action, Action::Plan { request, .. } if !request.consolidate);
    let asked = world.actions().into_iter().filter(|(_, action)| is_provisioning(action));
    asked.map(|(at, _)| at.duration_since(NOW).as_secs()).collect()
}

#[test]
fn a_claim_goes_from_launch_to_initialized_as_karpenters_do() {
    let agent = Taint::new("example.com/agent", Effect::NoSchedule);
    let pool = pool("default").with(|pool| pool.startup_taints = vec![agent]);
    let mut world = World::eager(cluster![pool, pod("web-0").cpu(1500)]);
    world.faults_mut().startup_taints_stay = true;
    world.run(120);
    let claim = world.cluster().claims().values().next().unwrap().clone();
    assert!(claim.is("Launched") && claim.is("Registered") && !claim.is("Initialized") && !claim.is("Ready"));

    world.change_node(&claim.name, |node| node.taints.clear());
    world.run(10);
    world.assert_settled(1);
    let node = &world.cluster().nodes()[&claim.name];
    assert_eq!(claim.node_name.as_ref(), Some(&node.name));
    for (key, value) in
        [(keys::REGISTERED, "true"), (keys::INITIALIZED, "true"), ("karpenter.kwok.sh/kwoknodeclass", "default")]
    {
        assert!(node.labels.has(key, value), "{key}");
    }
    assert_eq!(
        (&node.finalizers, &claim.finalizers),
        (&vec![keys::TERMINATION.into()], &vec![keys::TERMINATION.into()])
    );
    assert_eq!(plans(&world), [1]);
}

#[test]
fn a_batch_closes_after_ten_seconds_of_steady_arrivals() {
    let mut world = World::lagging(cluster![pool("default")], seconds(0));
    for index in 0..30 {
        world.apply(pod(&format!("web-{index}")));
        world.run_for(seconds(1) / 2);
    }
    world.run(60);
    assert_eq!(plans(&world), [10, 15]);
    world.assert_settled(30);
}

#[test]
fn a_burst_lands_as_planned_and_stays() {
    let (web, big) = (pod("web").cpu(700).spread(keys::ZONE, 1), pod("big").cpu(3000));
    let mut world =
        World::eager(cluster![pool("default"), pod("api").cpu(300).replicas(30), web.replicas(18), big.replicas(8)]);
    world.run(1500);
    world.assert_settled(56);
    assert_eq!(world.said("Provisioned")[0].message, "56 of 56 pending pods landed as planned");
    assert_eq!((plans(&world).len(), world.evictions().len()), (1, 0));
}

#[test]
fn pods_that_the_scheduler_has_not_reached_join_the_first_batch() {
    let untried = pod("web").cpu(1000).with(|pod| pod.unschedulable = false);
    let mut world = World::eager(cluster![pool("default"), pod("api-0").cpu(1000), untried.replicas(7)]);
    world.faults_mut().scheduler_is_behind = true;
    world.run(120);
    world.assert_settled(8);
    assert_eq!(world.said("Provisioning")[0].message, "1 new nodes for 8 pods");
}

#[test]
fn a_restart_launches_nothing_twice() {
    let mut world = World::eager(cluster![pool("default"), pod("web").cpu(7000).replicas(3)]);
    world.run_until(|world| world.cluster().claims().len() == 3);
    world.restart();
    world.run(120);
    world.assert_settled(3);
    assert_eq!(world.count(|action| matches!(action, Action::CreateClaim { .. })), 3);
}

#[test]
fn a_pod_that_fits_nowhere_is_reported_once_and_served_when_the_pool_allows() {
    let mut world = World::eager(cluster![pool("default").limit("cpu", 2000), pod("web-0").cpu(3000)]);
    world.run(600);
    assert_eq!((world.said("FailedScheduling").len(), world.cluster().claims().len()), (1, 0));
    world.apply(pool("default"));
    world.run(45);
    world.assert_settled(1);
}

#[test]
fn another_providers_pool_is_left_alone() {
    let foreign = pool("default").with(|pool| pool.node_class.kind = "EC2NodeClass".into());
    let mut world = World::eager(cluster![foreign, pool("own").taint("reserved"), pod("web-0")]);
    world.run(60);
    assert_eq!(world.count(|action| matches!(action, Action::CreateClaim { .. })), 0);
}

fn is_hold(action: &Action) -> bool {
    matches!(action, Action::EditNode(_, edit) if edit.add_taints.iter().any(|it| *it.key == *keys::AWAITING_PODS))
}

#[test]
fn a_pod_that_another_scheduler_holds_back_joins_no_batch() {
    let queued = pod("spark-0").cpu(7000).scheduler("queues").with(|pod| pod.unschedulable = false);
    let mut world = World::eager(cluster![pool("default"), pod("api-0").cpu(1000), queued]);
    world.faults_mut().scheduler_is_behind = true;
    world.run(120);
    assert!(world.launches().len() == 1 && world.cost() < 0.11, "{}", world.story());
}

#[test]
fn no_node_is_held_against_a_daemon_that_is_due_on_it() {
    let agent = pod("agent").select(keys::ZONE, "a").daemon_set();
    let pods = ["a", "b", "c"].map(|zone| pod(&format!("{zone}-0")).cpu(1500).select(keys::ZONE, zone));
    let mut world = World::eager(cluster![pool("default"), agent, pods.to_vec()]);
    world.run(20);
    let held = |world: &World| {
        let nodes = world.cluster().nodes().values();
        let held = nodes.filter(|node| node.taints.iter().any(|taint| *taint.key == *keys::AWAITING_PODS));
        let mut zones: Vec<_> = held.map(|node| node.labels.get(keys::ZONE).unwrap().to_string()).collect();
        zones.sort();
        zones
    };
    assert_eq!(held(&world), ["b", "c"]);
    world.apply(pod("late").select(keys::ZONE, "b").daemon_set());
    world.run(2);
    assert_eq!(held(&world), ["c"]);
    world.run(60);
    world.assert_settled(5);
}

#[test]
fn a_node_that_is_being_deleted_leaves_only_its_own_pods_launch_unheld() {
    let leaving = node("old", &catalog().types["small"]).deleting();
    let (guarded, burst) = (pod("db-0").cpu(1900).select(keys::ZONE, "a").on("old"), pod("web").cpu(7000).replicas(3));
    let mut world = World::eager(cluster![pool("default"), leaving, guarded, burst]);
    world.intercept(|action| matches!(action, Action::Evict(_)).then(|| tenon_control::Outcome::Blocked("no".into())));
    world.run(90);
    assert_eq!((world.launches().len(), world.count(is_hold)), (4, 3), "{}", world.story());
}

#[test]
fn pods_with_volumes_wait_for_the_nodes_attach_limit_but_not_for_ever() {
    for (does_register, wait) in [(true, 5), (false, 120)] {
        let full = node("old", &catalog().types["small"]).unmanaged();
        let mut cluster = cluster![pool("default"), full, attach_limit("old", 1), pod("big-0").cpu(2000).on("old")];
        for name in ["one", "two"] {
            volume(name, "a").add_to(&mut cluster);
            pod(&format!("db-{name}")).claim(name).select(keys::INSTANCE_TYPE, "medium").add_to(&mut cluster);
        }
        let mut world = World::eager(cluster);
        world.faults_mut().drivers_are_late = true;
        world.run(60);
        let bound = |world: &World| world.pods_of("db").iter().filter(|pod| pod.node.is_some()).count();
        assert_eq!((world.launches().len(), bound(&world)), (1, 0), "{}", world.story());
        if does_register {
            let name = world.node_names().into_iter().find(|name| **name != *"old").unwrap();
            world.apply(attach_limit(&name, 1));
        }
        world.run(wait);
        assert_eq!(bound(&world), if does_register { 1 } else { 2 }, "{}", world.story());
        world.run(300);
        assert_eq!(bound(&world), 2, "{}", world.story());
    }
}
