//! Random faults and crashes. The referee watches every request, and in the end everything must be whole and at rest.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;
use tenon_control::{Action, Outcome, Steering};
use tenon_fixtures::{Fixture, for_each_seed, pdb, pod, spread, term};
use tenon_model::{Kind, SignedDuration, Toleration, Weighted, keys};
use tenon_sim::{Faults, Incident, Job, Offerings, Victims};

use super::Shop;
use crate::referee::Harm;
use crate::world::{HOUR, World, entrust, seconds, trust_in};

#[test]
fn no_fault_breaks_a_budget_evicts_a_protected_pod_or_leaks_anything() {
    for_each_seed(50, |seed| {
        let mut shop = Shop::on(seed, "on-demand", 3..=5);
        let steering = *[Steering::Affinity, Steering::Nominate].choose(&mut shop.rng).expect("a choice");
        let (starts_first, lag) = (shop.rng.random_bool(0.3), shop.rng.random_range(10..3000));
        let mut world = shop.open(|options| {
            options.tenon.steering = steering;
            options.tenon.overrides.start_before_stop = Some(starts_first);
            options.tenon.overrides.stabilization_window = Some(seconds(30));
            options.delays.watch = SignedDuration::from_millis(lag);
        });
        let mut protected = 0;
        for _ in 0..25 {
            world.run_for(SignedDuration::from_millis(shop.rng.random_range(100..40_000)));
            shop.strike(&mut world, &mut protected);
        }
        shop.heal(&mut world);
        // A protected pod holds up the deletion of its node for as long as it runs.
        world.run(HOUR);
        (0..protected).for_each(|index| world.scale(&format!("batch{index}"), 0));
        // A saving that takes its whole payback to repay is made only once demand has been still for as long.
        world.run(25 * HOUR);
        world.assert_settled(shop.pods());
        assert!(world.cluster().nodes().values().all(|node| node.ready));
        assert!(world.cluster().claims().values().all(|claim| !claim.is("Drifted")), "{}", world.story());
        let churn = world.churn();
        world.run(3 * HOUR);
        assert_eq!(world.churn(), churn, "it has not converged: {}", world.story());
    });
}

#[test]
fn no_fault_harms_or_strands_the_workloads_of_a_real_cluster() {
    for_each_seed(24, |seed| harm_nothing(seed, false));
}

#[test]
fn nor_does_any_beside_karpenter() {
    for_each_seed(24, |seed| harm_nothing(seed, true));
}

fn harm_nothing(seed: u64, is_beside: bool) {
    let mut shop = Shop::on(seed, if seed.is_multiple_of(3) { "spot" } else { "on-demand" }, 2..=3);
    if is_beside {
        entrust(&mut shop.cluster, "default");
    }
    let fixed = shop.add_real_workloads();
    let steering = *[Steering::Auto, Steering::Affinity].choose(&mut shop.rng).expect("a choice");
    let [boot, start, stop] =
        [[30, 30, 660], [5, 40, 400], [3, 25, 400]].map(|all| seconds(*all.choose(&mut shop.rng).expect("a delay")));
    let lag = shop.rng.random_range(10..3000);
    let mut world = shop.open(|options| {
        (options.tenon.steering, options.tenon.beside_karpenter) = (steering, is_beside);
        options.tenon.overrides.stabilization_window = Some(seconds(30));
        options.delays.watch = SignedDuration::from_millis(lag);
        (options.delays.node_boot, options.delays.pod_start, options.delays.pod_stop) = (boot, start, stop);
    });
    let mut protected = 0;
    for _ in 0..20 {
        world.run_for(SignedDuration::from_millis(shop.rng.random_range(100..60_000)));
        shop.strike(&mut world, &mut protected);
        if is_beside && shop.rng.random_bool(0.2) {
            match shop.rng.random_range(0..4) {
                0 => world.remove(Kind::Policy, trust_in("default").id().1),
                1 => world.faults_mut().launches_fail = true,
                _ => world.apply(trust_in("default")),
            }
        }
        if shop.rng.random_bool(0.2) {
            let (template, runs_for) = (pod("work").cpu(300).build(), seconds(shop.rng.random_range(60..1800)));
            world.undergo(Incident::Job(Box::new(Job { template, pods: shop.rng.random_range(1..=3), runs_for })));
        }
    }
    shop.heal(&mut world);
    if is_beside {
        world.apply(trust_in("default"));
    }
    world.run(HOUR);
    (0..protected).for_each(|index| world.scale(&format!("batch{index}"), 0));
    world.run(27 * HOUR);
    world.assert_settled(shop.pods() + fixed + world.cluster().nodes().len());
    assert!(world.cluster().claims().values().all(|claim| !claim.is("Drifted")), "{}", world.story());
    let had_failed =
        |app: &str| world.said("StartBeforeStopFailed").iter().any(|it| it.message.contains(&format!("apps/{app} ")));
    let mut harms = world.harms();
    harms.retain(|(_, app, harm)| *harm != Harm::NoSurge || !had_failed(app));
    assert_eq!(harms, [], "{}", world.story());
    let churn = world.churn();
    world.run(2 * HOUR);
    assert_eq!(world.churn(), churn, "it has not converged: {}", world.story());
}

impl Shop {
    /// Adds soft rules, affinity groups, a StatefulSet, pods that tolerate everything, a daemon that tolerates nothing
    /// and a limit that the pool is at. Returns how many pods those are, the daemon's aside.
    fn add_real_workloads(&mut self) -> usize {
        let soft = self.template("soft").shape(|shape| {
            shape.preferences.spreads.push(spread("soft", keys::ZONE, 1));
            shape.preferences.anti_affinity.push(Weighted { weight: 100, term: term("soft", keys::HOSTNAME) });
        });
        let tolerant = self.template("tolerant").shape(|shape| shape.placement.tolerations.push(Toleration::default()));
        // It asks for nothing, so it has room wherever kube-scheduler puts the cache.
        let beside = self.template("beside").cpu(0).request("memory", 0).near("cache", keys::HOSTNAME);
        let workloads = [
            soft.replicas(3),
            tolerant.replicas(2),
            self.template("single").replicas(1),
            self.template("cache").replicas(self.rng.random_range(1..=2)),
            beside.replicas(2),
            self.template("client").near("db", keys::ZONE).replicas(2),
            pod("db").owned_by("StatefulSet").cpu(500).with(|pod| pod.unschedulable = false).replicas(2),
        ];
        let pods = workloads.iter().map(Vec::len).sum();
        Vec::from(workloads).add_to(&mut self.cluster);
        vec![pdb("tolerant", 1), pod("agent").cpu(50).daemon_set()].add_to(&mut self.cluster);
        let cpu = self.cluster.nodes().values().map(|node| node.capacity.cpu).sum();
        Arc::make_mut(self.cluster.pools.get_mut("default").expect("a pool")).limits.insert("cpu".into(), cpu);
        pods
    }

    /// One random mishap.
    fn strike(&mut self, world: &mut World, protected: &mut usize) {
        let claimed =
            world.cluster().claims().values().filter(|claim| claim.is("Initialized") && claim.deleted_at.is_none());
        let nodes: Vec<_> =
            claimed.filter_map(|claim| Some((claim.clone(), world.cluster().node_of(claim)?.clone()))).collect();
        let victim = nodes.choose(&mut self.rng).filter(|(_, node)| node.ready).cloned();
        let now = world.now();
        match (self.rng.random_range(0..18), victim) {
            (0..=2, _) => world.undergo(Incident::Restart { loses_requests: self.rng.random() }),
            (3, _) => world.undergo(Incident::WatchOutage(seconds(self.rng.random_range(1..120)))),
            (4, _) => world.undergo(Incident::Pause(self.rng.random_bool(0.4))),
            (5, _) => {
                let offerings = Offerings { zone: Some("b".into()), ..Offerings::default() };
                world.undergo(Incident::StockOut { offerings, length: seconds(self.rng.random_range(10..600)) });
            }
            (6, _) => {
                let at = self.rng.random_range(0..self.services.len());
                self.services[at].1 = self.rng.random_range(1..=8);
                world.scale(&self.services[at].0, self.services[at].1 as u32);
            }
            (7, _) => world.change_pool("default", |pool| pool.labels.insert("edition", now.as_second().to_string())),
            (8, _) => self.break_requests(world),
            (9, _) => world.faults_mut().loses_every_reply = self.rng.random_range(2..12),
            (10, _) => {
                let faults = world.faults_mut();
                (faults.webhook_is_unreachable, faults.overlooks_every) =
                    (self.rng.random(), self.rng.random_range(0..4));
                faults.never_register = self.rng.random_bool(0.3).then(Offerings::default);
            }
            (11, Some((_, node))) => world.undergo(Incident::Interruption(Victims::Node(node.name.clone()))),
            (12, Some((_, node))) => world.undergo(Incident::Crash(node.name.clone())),
            (13, Some((claim, _))) => world.change_claim(&claim.name, |claim| claim.deleted_at = Some(now)),
            (14, Some((claim, _))) => world.remove(Kind::Claim, tenon_model::Key::new("", claim.name.clone())),
            (15, Some((_, node))) => {
                // Bound whatever the node's taints, as when kube-scheduler decided just before them.
                world.apply(pod(&format!("batch{protected}-0")).cpu(1).do_not_disrupt().deployed().on(&node.name));
                *protected += 1;
            }
            _ => self.heal(world),
        }
    }

    /// Has every so-manyth request fail, or be refused.
    fn break_requests(&mut self, world: &mut World) {
        let (period, is_final, mut count) = (self.rng.random_range(2..8), self.rng.random_bool(0.3), 0);
        world.intercept(move |action| {
            count += 1;
            let fault = if is_final { Outcome::Refused } else { Outcome::Failed };
            (count % period == 0 && !matches!(action, Action::Plan { .. })).then(|| fault("a fault".to_owned()))
        });
    }

    fn heal(&self, world: &mut World) {
        let mut healthy = Faults::default();
        healthy.intercept = world.faults_mut().intercept.take();
        *world.faults_mut() = healthy;
        world.intercept(|_| None);
        world.undergo(Incident::Pause(false));
    }
}
