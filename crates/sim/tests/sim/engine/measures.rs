use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tenon_fixtures::{Fixture, NOW, Size, catalog, for_each_seed, key, pod, pool, random_scenario};
use tenon_model::{Key, Kind, SignedDuration};
use tenon_sim::{Incident, Options, Scenario, Simulation, Victims};

use super::{three_nodes, world_with};
use crate::world::{HOUR, seconds};

fn run(scenario: Scenario, length: i64) -> Simulation {
    let mut simulation = Simulation::new(scenario, Options::new(NOW, seconds(length))).expect("a valid scenario");
    simulation.run_for(SignedDuration::MAX);
    assert!(simulation.is_over() && simulation.journal().is_empty());
    simulation
}

#[test]
fn a_lost_node_shows_in_every_figure() {
    let mut scenario = Scenario::new(three_nodes(pod("web").cpu(3000).on("a").replicas(2)), catalog());
    scenario.timeline.extend([(seconds(250), Incident::Remove(Kind::Node, Key::new("", "a")))]);
    let summary = run(scenario, 1000).summary();
    assert_eq!((summary.cost_before, summary.cost_after, summary.cost_mean), (1.08, 0.72, 0.81));
    assert_eq!(
        (summary.nodes_before, summary.nodes_after, summary.nodes_launched, summary.nodes_removed),
        (3, 2, 0, 0)
    );
    // Each pod is created after 0.2 s, bound after another 0.2 s, and ready 5 s later.
    assert_eq!((summary.pod_restarts, summary.missing_replica_seconds, summary.outage_seconds), (2, 11, 5));
    assert_eq!((summary.seconds_to_all_ready, summary.seconds_to_last_restart), (Some(0), Some(251)));
    assert_eq!((summary.pods_lost_with_node, summary.missing_at_end, summary.fullest_node_cpu), (2, 0, 0.375));

    let (series, fall) = (&summary.series, summary.series[62]);
    assert_eq!((series.len(), series[249].at, series[0].cost), (250, 1000, 1.08));
    assert_eq!((fall.at, fall.cost, fall.nodes, fall.restarts, fall.missing), (252, 0.9, 2, 2, 2));
}

#[test]
fn the_saving_is_timed_against_the_floor() {
    let mut cluster = three_nodes(pod("web").cpu(2000).on("a").replicas(4));
    pool("default").add_to(&mut cluster);
    let summary = run(Scenario::new(cluster, catalog()), HOUR).summary();
    assert_eq!((summary.cost_after, summary.nodes_removed, summary.most_nodes_draining), (0.36, 2, 1));
    assert!((summary.floor - 0.36).abs() < 1e-3 && (summary.floor_after - 0.36).abs() < 1e-3, "{summary:?}");
    let (half, most) = (summary.seconds_to_half_the_saving, summary.seconds_to_80_percent_of_the_saving);
    assert!(Some(300) < half && half <= most && most < Some(360), "{half:?}, {most:?}");
}

/// The engine keeps its totals step by step; this counts them afresh.
#[test]
fn missing_replicas_and_restarts_add_up_through_any_incidents() {
    for_each_seed(12, |seed| {
        let (mut rng, apps) = (ChaCha8Rng::seed_from_u64(seed), ["web", "api"]);
        let pods = apps.map(|app| pod(app).deployed().cpu(900).on("a").replicas(3));
        let mut world = world_with(pods.to_vec(), |options| {
            let delays = &mut options.delays;
            if seed % 2 == 0 {
                [delays.reaction, delays.request, delays.watch, delays.pod_start, delays.pod_stop] = [seconds(0); 5];
            }
        });
        for _ in 0..30 {
            let app = apps[rng.random_range(0..2)].into();
            let node = world.cluster().nodes().keys().choose(&mut rng).cloned();
            world.undergo(match (rng.random_range(0..5), node) {
                (0, Some(node)) => Incident::Interruption(Victims::Node(node)),
                (1, _) => Incident::Rollout { deployment: Some(app), cpu: 1.0, memory: 1.0 },
                (2, _) => Incident::Restart { loses_requests: rng.random() },
                _ => Incident::Scale { workload: app, replicas: rng.random_range(0..12) },
            });
            world.run(rng.random_range(0..20));
            let missing = apps.map(|app| {
                let ready = world.pods_of(app).iter().filter(|pod| pod.ready).count() as u64;
                u64::from(world.cluster().deployments[&key(app)].replicas).saturating_sub(ready)
            });
            assert_eq!(world.summary().missing_at_end, missing.iter().sum::<u64>());
        }
        world.run(600);
        world.assert_settled(world.cluster().deployments.values().map(|known| known.replicas as usize).sum());
        assert!(world.restarts() <= world.evictions().len() as u64 + world.summary().pods_lost_with_node);
    });
}

#[test]
fn a_run_depends_on_its_seed_and_not_on_how_it_is_cut_up() {
    let run = |seed, step| {
        let given = random_scenario(3, Size::SMALL);
        let mut options = Options::new(NOW, seconds(2 * HOUR));
        (options.seed, options.journal, options.price_wander, options.interruptions_per_day) = (seed, true, 0.1, 10.0);
        let mut simulation = Simulation::new(Scenario::new(given.cluster, given.catalog), options).expect("a scenario");
        while !simulation.is_over() {
            simulation.run_for(step);
        }
        (simulation.summary(), simulation.journal().to_vec())
    };
    let whole = run(1, SignedDuration::MAX);
    assert!(whole == run(1, SignedDuration::from_millis(333)));
    assert!(whole != run(2, SignedDuration::MAX));
}
