use std::sync::Arc;

use tenon_fixtures::{Fixture, key, pod};
use tenon_model::{Amount, Deployment, Key, Kind, Object, Pdb, Pod, SignedDuration, Strategy, keys};
use tenon_sim::{Incident, Job, Throughput};

use super::world_with;
use crate::world::{World, seconds};

fn web(replicas: usize, strategy: Strategy) -> Vec<Object> {
    let deployment = Deployment { key: key("web"), replicas: replicas as u32, strategy, ..Deployment::default() };
    let mut objects = pod("web").deployed().cpu(500).on("a").replicas(replicas).objects();
    objects.push(Object::Deployment(Arc::new(deployment)));
    objects
}

fn ready(world: &World, app: &str) -> usize {
    world.pods_of(app).iter().filter(|pod| pod.ready).count()
}

/// Rolls `web` out, and returns the most pods and the fewest ready ones that it had.
fn roll_out(world: &mut World) -> (usize, usize) {
    world.undergo(Incident::Rollout { deployment: None, cpu: 0.7, memory: 2.0 });
    (0..3000).fold((0, usize::MAX), |(most, fewest), _| {
        world.run_for(SignedDuration::from_millis(50));
        (most.max(world.pods_of("web").len()), fewest.min(ready(world, "web")))
    })
}

#[test]
fn a_rollout_keeps_to_its_strategy_and_is_no_restart() {
    let rolling = |max_surge, max_unavailable| Strategy::RollingUpdate { max_surge, max_unavailable };
    for (strategy, extremes) in [
        (Strategy::default(), (13, 8)),
        (rolling(Amount::Pods(1), Amount::Pods(0)), (11, 10)),
        (rolling(Amount::Pods(0), Amount::Percent(5)), (10, 9)),
        (Strategy::Recreate, (10, 0)),
    ] {
        let mut world = world_with(web(10, strategy), |_| {});
        assert_eq!(roll_out(&mut world), extremes, "{strategy:?}");
        world.assert_settled(10);
        for pod in world.cluster().pods() {
            assert_eq!((pod.shape.requests.cpu, pod.shape.requests.memory), (350, 256 << 20));
            assert!(
                pod.workload().to_string() == "Deployment apps/web" && !pod.labels.has(keys::POD_TEMPLATE_HASH, "v1")
            );
        }
        assert!(world.restarts() == 0 && world.summary().seconds_to_last_rollout.is_some());
    }
}

#[test]
fn a_replica_set_sheds_the_unready_then_the_cheap_then_the_crowded() {
    let pods = vec![
        pod("web-alone").on("a"),
        pod("web-cheap").on("b").with(|pod| pod.deletion_cost = Some(-1)),
        pod("web-dear").on("c").with(|pod| pod.deletion_cost = Some(1)),
        pod("web-crowded").on("c"),
        pod("web-unready").on("b").with(|pod| (pod.ready, pod.deletion_cost) = (false, Some(9))),
    ];
    let mut world = world_with(pods, |_| {});
    for (replicas, gone) in [(4, "web-unready"), (3, "web-cheap"), (2, "web-crowded"), (1, "web-alone")] {
        world.scale("web", replicas);
        world.run(4);
        assert!(world.cluster().pod(&key(gone)).is_none() && world.pods_of("web").len() == replicas as usize, "{gone}");
    }
}

#[test]
fn a_stateful_set_keeps_its_names() {
    let mut world = world_with(pod("db").owned_by("StatefulSet").on("a").replicas(2), |_| {});
    let names = |world: &World| world.pods_of("db").iter().map(|pod| pod.key.name.to_string()).collect::<Vec<_>>();
    let now = Some(world.now());
    world.change_node("a", |node| node.deleted_at = now);
    world.run(30);
    assert_eq!((names(&world), ready(&world, "db"), world.restarts()), (vec!["db-0".into(), "db-1".into()], 2, 2));
    world.scale("db", 11);
    world.run(10);
    world.scale("db", 3);
    world.run(10);
    assert_eq!(names(&world), ["db-0", "db-1", "db-2"]);
}

#[test]
fn a_job_runs_for_its_time_and_starts_over_if_it_loses_a_pod() {
    let mut world = world_with(Vec::<Object>::new(), |_| {});
    world.undergo(Incident::Job(Box::new(Job {
        template: pod("batch").cpu(5000).build(),
        pods: 2,
        runs_for: seconds(100),
    })));
    world.run(50);
    world.remove(Kind::Node, Key::new("", world.pods_of("batch")[0].node.clone().expect("a node")));
    for (length, running) in [(50, 2), (10, 1), (50, 1), (10, 0)] {
        world.run(length);
        assert_eq!(ready(&world, "batch"), running);
    }
    let summary = world.summary();
    assert_eq!((summary.pod_restarts, summary.pods_lost_with_node, summary.missing_replica_seconds), (1, 1, 0));
    assert_eq!(summary.job_pods_cut_short, 1);
}

#[test]
fn a_deployment_scales_from_nothing_at_the_control_planes_pace() {
    let template = Some(Arc::new(Pod { key: Key::default(), owner: None, ..pod("web").cpu(10).build() }));
    let deployment = Object::Deployment(Arc::new(Deployment { key: key("web"), template, ..Deployment::default() }));
    let mut world =
        world_with(deployment, |options| options.throughput = Throughput { pods_per_second: 2.0, burst: 10 });
    world.scale("apps/web", 100);
    world.run(20);
    assert_eq!(world.pods_of("web").len(), 10 + 39);
    world.run(40);
    world.assert_settled(100);
    assert_eq!((world.restarts(), world.cluster().deployments[&key("web")].replicas), (0, 100));
}

#[test]
fn every_node_gets_the_daemons_that_select_it() {
    let daemons = vec![pod("logs").daemon_set(), pod("gpu").select(keys::ZONE, "b").daemon_set()];
    let mut world = world_with(daemons, |_| {});
    world.apply(pod("big").cpu(7000).select(keys::ZONE, "a").replicas(2));
    world.run(60);
    assert_eq!((world.cluster().nodes().len(), ready(&world, "logs"), ready(&world, "gpu")), (4, 4, 1));
}

#[test]
fn a_budgets_status_follows_its_pods_and_their_scale() {
    let selector = Some(tenon_model::LabelSelector::exact([("app", "web")]));
    let pdb = Pdb { key: key("web"), selector, max_unavailable: Some(Amount::Percent(25)), ..Pdb::default() };
    let mut world = world_with(web(6, Strategy::default()), |_| {});
    let allowed = |world: &World| world.cluster().pdbs[&key("web")].disruptions_allowed;
    world.apply(Object::Pdb(Arc::new(pdb)));
    assert_eq!(allowed(&world), Some(2));
    world.change_pod(&key("web-0"), |pod| pod.ready = false);
    assert_eq!(allowed(&world), Some(1));
    world.scale("web", 16);
    assert_eq!(allowed(&world), Some(0));
    world.run(10);
    assert_eq!(allowed(&world), Some(3));
}

#[test]
fn the_last_room_goes_to_the_higher_priority() {
    let wanting =
        |name, priority| pod(name).cpu(5000).select(keys::HOSTNAME, "a").shape(|shape| shape.priority = priority);
    let mut world = world_with(vec![wanting("early-0", 0), wanting("late-0", 1)], |_| {});
    world.run(10);
    assert_eq!((ready(&world, "early"), ready(&world, "late")), (0, 1));
    world.scale("late", 0);
    world.run(10);
    assert_eq!(ready(&world, "early"), 1);
}
