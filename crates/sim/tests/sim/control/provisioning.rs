use tenon_control::Action;
use tenon_fixtures::{NOW, cluster, pod, pool};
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
