//! Launches that do not bring what they should.

use std::sync::Arc;

use tenon_control::{Action, Outcome};
use tenon_fixtures::{Fixture, GIB, catalog, cluster, node, pod, pool};
use tenon_model::{
    Claim, Effect, Headroom, Margin, Money, NodeClass, Object, Requirement, Resources, SettingsPatch, Taint, keys,
};
use tenon_sim::{Incident, NewPrice, Offerings};

use super::consolidation::oversized_cluster;
use super::with_pool;
use crate::world::{HOUR, World, policy, seconds};

fn claims_made(world: &World, pool: &str) -> usize {
    world.count(|action| matches!(action, Action::CreateClaim { pool: own, .. } if *own.name == *pool))
}

#[test]
fn a_pool_whose_launches_fail_backs_off_alone() {
    let only_broken = pod("stuck").cpu(1500).select(keys::NODE_POOL, "broken").replicas(1);
    let mut world = World::eager(cluster![pool("broken").with(|pool| pool.weight = 50), pool("default"), only_broken]);
    world.intercept(|action| {
        let is_broken = matches!(action, Action::Launch(claim) if claim.labels.has(keys::NODE_POOL, "broken"));
        is_broken.then(|| Outcome::Refused("unauthorized".to_owned()))
    });
    for round in 0..10 {
        world.apply(pod(&format!("web{round}")).cpu(1900).replicas(1));
        world.run(50);
        assert!(world.pods_of(&format!("web{round}"))[0].ready, "{}", world.story());
    }
    world.run(HOUR);
    assert!((8..30).contains(&claims_made(&world, "broken")), "{}", world.story());
    world.intercept(|_| None);
    world.run(600);
    assert!(world.pods_of("stuck")[0].ready);
}

#[test]
fn a_cheaper_type_that_never_joins_evicts_nothing_and_each_pod_moves_once_when_it_returns() {
    let mut cluster = oversized_cluster();
    pool("default").require(keys::INSTANCE_TYPE, &["small", "large"]).add_to(&mut cluster);
    let mut world = World::eager(cluster);
    world.faults_mut().never_register = Some(Offerings { instance_type: Some("small".into()), ..Offerings::default() });
    world.run(8 * HOUR);
    assert_eq!((world.evictions().len(), world.most_disrupted()), (0, 0));
    assert!((3..40).contains(&claims_made(&world, "default")), "{}", world.story());
    world.faults_mut().never_register = None;
    world.run(4 * HOUR);
    world.assert_settled(3);
    assert!(world.evictions().len() == 3 && world.cost() < 0.31, "{}", world.story());
}

#[test]
fn claims_that_never_register_time_out_and_show_in_their_pool() {
    let mut world = World::eager(cluster![pool("default"), pod("web").cpu(1500).replicas(1)]);
    world.faults_mut().never_register = Some(Offerings::default());
    world.run(35 * 60);
    let health = |world: &World| world.cluster().pools["default"].status.conditions["NodeRegistrationHealthy"].status;
    assert_eq!((world.said("ClaimFailed").len(), world.instances().len(), health(&world)), (2, 1, Some(false)));
    world.faults_mut().never_register = None;
    world.run(HOUR);
    world.assert_settled(1);
}

#[test]
fn a_replacement_that_never_becomes_ready_is_given_up() {
    let agent = Taint::new("agent", Effect::NoSchedule);
    let mut world = World::eager(with_pool(oversized_cluster(), |pool| pool.startup_taints.push(agent)));
    world.faults_mut().startup_taints_stay = true;
    world.run(300);
    let waiting = world.cluster().claims().values().find(|claim| !claim.is("Initialized")).expect("a launch");
    assert_eq!(&*waiting.conditions["Initialized"].reason, "StartupTaintsExist");
    world.run(2 * HOUR);
    assert!(world.most_disrupted() == 0 && world.cluster().nodes().len() <= 6, "{}", world.story());
    world.faults_mut().startup_taints_stay = false;
    world.run(3 * HOUR);
    world.assert_settled(3);
    assert_eq!(world.evictions().len(), 3);
}

#[test]
fn a_pending_pod_does_not_wait_for_ever_for_a_node_that_never_starts() {
    let tainted = pool("default").with(|pool| pool.startup_taints.push(Taint::new("agent", Effect::NoSchedule)));
    let mut world = World::eager(cluster![tainted, pod("web").cpu(1500).replicas(1)]);
    world.faults_mut().startup_taints_stay = true;
    world.run(600);
    world.faults_mut().startup_taints_stay = false;
    world.run(HOUR);
    world.assert_settled(1);
}

#[test]
fn a_startup_taint_that_its_agent_lifts_before_registration_stays_off() {
    let cilium = Taint::new("node.cilium.io/agent-not-ready", Effect::NoExecute);
    let headroom = Headroom([("cpu".into(), Margin::Share(0.05))].into());
    let mut cluster = cluster![pool("default").with(|pool| pool.startup_taints.push(cilium.clone()))];
    policy(SettingsPatch { headroom: Some(headroom), ..Default::default() }).add_to(&mut cluster);
    pod("web").cpu(7000).replicas(2).add_to(&mut cluster);
    for boot in [0, 30] {
        let mut world = World::eager_with(cluster.clone(), |options| options.delays.node_boot = seconds(boot));
        world.run(120);
        world.assert_settled(4);
        let adds_it =
            |action: &Action| matches!(action, Action::EditNode(_, edit) if edit.add_taints.contains(&cilium));
        assert_eq!((world.count(adds_it), world.launches().len()), (0, 2));
    }
}

#[test]
fn a_wrong_guess_of_allocatable_wastes_one_launch_even_across_a_restart() {
    let tight = || pod("web").request("memory", 4 * GIB - GIB / 10);
    let mut world = World::eager(cluster![pool("default"), tight().replicas(1)]);
    world.faults_mut().memory_share = Some(0.9);
    world.run(HOUR);
    world.assert_settled(1);
    assert_eq!((world.launches().len(), world.cluster().nodes().len()), (2, 1), "{}", world.story());
    world.restart();
    world.scale("web", 2);
    world.run(300);
    world.assert_settled(2);
    assert_eq!(world.launches().len(), 3, "{}", world.story());
}

#[test]
fn a_launch_that_turns_out_too_dear_evicts_nothing() {
    let large = &catalog().types["large"];
    let mut world = World::eager(cluster![pool("default"), node("n", large), pod("web-0").on("n")]);
    world.run_until(|world| world.instances().len() == 2);
    let offerings = Offerings { instance_type: Some("small".into()), ..Offerings::default() };
    world.undergo(Incident::Price { offerings, price: NewPrice::Hourly(Money::from_dollars(0.5)) });
    world.run(25);
    assert!(world.said("StepUndone")[0].message.contains("costs $0.500/h"), "{}", world.story());
    assert!(world.evictions().is_empty());
}

#[test]
fn a_drained_node_that_lingers_as_an_empty_spread_domain_starts_no_loop() {
    let mut cluster = cluster![pool("default")];
    for (index, zone) in ["a", "b", "c"].into_iter().enumerate() {
        node(zone, &catalog().types["large"]).zone(zone).add_to(&mut cluster);
        let replicas = (0..2).map(|at| pod(&format!("web-{index}{at}")).spread(keys::HOSTNAME, 1).on(zone));
        replicas.collect::<Vec<_>>().add_to(&mut cluster);
    }
    let mut world = World::eager(cluster);
    world.intercept(|action| matches!(action, Action::Terminate(_)).then_some(Outcome::Done(()).packed()));
    world.run(3 * HOUR);
    let churn = world.churn();
    world.run(6 * HOUR);
    assert!(world.churn() == churn && churn[1] <= 6, "{churn:?} {}", world.story());
    assert!(world.pods_of("web").iter().all(|pod| pod.ready));
}

/// A claim that a user has written, in the pool `odd`.
fn written_claim(class: &str, cpu: i64) -> Object {
    let mut node_class = pool("odd").build().node_class;
    node_class.name = class.into();
    Object::Claim(Arc::new(Claim {
        name: "written".into(),
        labels: [(keys::NODE_POOL, "odd")].into_iter().collect(),
        requirements: vec![Requirement::equals(keys::INSTANCE_TYPE, "small").into()],
        requests: Resources::new(cpu, 0, 0),
        node_class,
        created_at: Some(tenon_fixtures::NOW),
        ..Claim::default()
    }))
}

#[test]
fn a_claim_is_deleted_unless_its_class_is_there_and_ready() {
    for (ready, launches) in [(None, 0), (Some(false), 0), (Some(true), 1)] {
        let mut world = World::eager(cluster![pool("odd"), written_claim("other", 100)]);
        // The class may be seen a moment after the claim.
        world.run(1);
        let class = |ready| Object::NodeClass(NodeClass { name: "other".into(), ready, ..NodeClass::default() });
        world.apply(Vec::from_iter(ready.map(class)));
        world.run(15);
        assert_eq!([world.launches().len(), world.cluster().claims().len()], [launches; 2], "{}", world.story());
    }
}

#[test]
fn a_claim_that_fits_none_of_its_types_bars_no_offering() {
    let small = pool("default").require(keys::INSTANCE_TYPE, &["small"]);
    let mut world = World::eager(cluster![pool("odd").taint("odd"), small, written_claim("default", 3000)]);
    world.run(5);
    assert_eq!(world.said("InsufficientCapacityError").len(), 1);
    world.apply(pod("web-0"));
    world.run(5);
    assert_eq!(world.launches().len(), 1, "{}", world.story());
}

#[test]
fn a_launch_that_times_out_bars_nothing_in_other_pools() {
    let narrow = |name| pool(name).require(keys::INSTANCE_TYPE, &["small"]).require(keys::ZONE, &["a"]);
    let mut world =
        World::eager(cluster![narrow("odd"), narrow("default"), pod("odd-0").select(keys::NODE_POOL, "odd")]);
    world.faults_mut().never_register = Some(Offerings::default());
    world.run_until(|world| !world.said("ClaimFailed").is_empty());
    world.faults_mut().never_register = None;
    world.apply(pod("web-0").select(keys::NODE_POOL, "default"));
    world.run(60);
    assert_eq!(["default", "odd"].map(|pool| claims_made(&world, pool)), [1, 1], "{}", world.story());
    assert!(world.pods_of("web")[0].ready);
}

/// Two pods wait for nodes that will never list their GPU.
fn without_device_plugin() -> World {
    let mut kind = catalog().types["small"].as_ref().clone();
    [&mut kind.capacity, &mut kind.allocatable].into_iter().for_each(|resources| resources.set("gpu", 1));
    let cluster = cluster![pool("default"), pod("train").request("gpu", 1).replicas(2)];
    let mut world = World::new(cluster, [kind].into_iter().collect(), |_| {});
    world.faults_mut().unlisted_resource = Some("gpu".into());
    world.run(60);
    world
}

#[test]
fn a_resource_that_is_served_without_being_listed_holds_up_neither_batch_nor_claim() {
    let mut world = without_device_plugin();
    assert_eq!(world.count(|action| matches!(action, Action::Tolerate(..))), 2);
    // As kube-scheduler does once DRA has given them a device.
    for (index, node) in world.node_names().into_iter().enumerate() {
        world.change_pod(&tenon_fixtures::key(&format!("train-{index}")), |pod| pod.node = Some(node));
    }
    world.run(30);
    world.assert_settled(2);
}

#[test]
fn a_node_that_never_offers_what_it_was_launched_for_does_not_stay_for_ever() {
    let mut world = without_device_plugin();
    world.scale("train", 0);
    world.run(10);
    world.apply(pod("web-0").on(&world.node_names()[0]));
    world.run(31 * 60);
    world.assert_settled(1);
    assert_eq!(world.instances().len(), 1);
}

#[test]
fn a_pool_at_its_limit_replaces_a_drifted_node() {
    let old = node("old", &catalog().types["small"]).drifted();
    let mut world = World::eager(cluster![pool("default").limit("cpu", 2000), old, pod("web-0").on("old")]);
    world.run(600);
    world.assert_settled(1);
    assert_eq!(world.churn(), [1, 1, 1], "{}", world.story());
}
