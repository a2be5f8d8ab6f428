//! A run, from outside.

use std::sync::Arc;

use tenon_model::{
    Catalog, Cluster, Key, Kind, Money, Name, Object, Phase, Pod, Request, Resources, SignedDuration, Timestamp,
};

use crate::error::{check_replicas, require};
use crate::world::World;
use crate::{Entry, Error, Faults, Incident, Options, Scenario, Summary};

/// A cluster and Tenon in virtual time.
pub struct Simulation {
    world: World,
    before: (Cluster, Arc<Catalog>),
}

impl Simulation {
    /// Checks the options and the timeline, and starts Tenon on the cluster.
    pub fn new(scenario: Scenario, options: Options) -> Result<Self, Error> {
        options.check()?;
        scenario.cluster.deployments.values().try_for_each(|deployment| check_replicas(deployment.replicas))?;
        let mut world = World::new(scenario.cluster, scenario.catalog, options);
        for (at, incident) in scenario.timeline.incidents() {
            require(!at.is_negative(), "the timeline cannot begin before the run")?;
            world.check(incident)?;
        }
        world.follow(scenario.timeline);
        Ok(Self { before: (world.cluster.clone(), world.market.catalog.clone()), world })
    }

    /// Runs on for this long, at most to the end. How a run is cut into such calls does not change it.
    pub fn run_for(&mut self, length: SignedDuration) {
        let left = self.world.options.length - self.elapsed();
        self.world.run_until(self.now() + length.clamp(SignedDuration::ZERO, left));
    }

    /// Lets an incident happen now.
    pub fn inject(&mut self, incident: Incident) -> Result<(), Error> {
        self.world.check(&incident)?;
        self.world.undergo(incident);
        Ok(())
    }

    /// What goes wrong from now on.
    pub fn faults_mut(&mut self) -> &mut Faults {
        &mut self.world.faults
    }

    /// The virtual clock.
    pub fn now(&self) -> Timestamp {
        self.world.now
    }

    /// The time since the start.
    pub fn elapsed(&self) -> SignedDuration {
        self.world.elapsed()
    }

    /// Whether the run has reached its length.
    pub fn is_over(&self) -> bool {
        self.elapsed() >= self.world.options.length
    }

    /// The price of the nodes, in dollars per hour.
    pub fn cost(&self) -> f64 {
        self.world.gauges().cost.dollars()
    }

    /// Pods that have restarted so far.
    pub fn restarts(&self) -> u64 {
        self.world.meter.totals.pod_restarts
    }

    /// The cluster as its API server holds it.
    pub fn cluster(&self) -> &Cluster {
        &self.world.cluster
    }

    /// The provider IDs of the instances that run for Tenon.
    pub fn instances(&self) -> Vec<Name> {
        self.world.instances()
    }

    /// What has happened so far, if [`Options::journal`] asks for it.
    pub fn journal(&self) -> &[Entry] {
        &self.world.journal
    }

    /// The result so far. It runs the planner for the two lower bounds.
    pub fn summary(&self) -> Summary {
        let (world, (cluster, catalog)) = (&self.world, &self.before);
        Summary {
            floor_after: self.floor(&world.cluster, &world.market.catalog, world.now).dollars(),
            fullest_node_cpu: self.fullest_node_cpu(),
            outages: world.outages(),
            workloads_missing_at_end: world.short_workloads().into_iter().map(ToString::to_string).collect(),
            ..world.meter.summary(world.gauges(), self.floor(cluster, catalog, world.options.start))
        }
    }

    /// The least that today's pods could cost on a fleet made afresh for them, whatever holds their nodes.
    pub fn fresh_floor(&self) -> f64 {
        let (old, mut fresh) = (self.cluster(), self.cluster().clone());
        old.daemons().into_iter().for_each(|set| fresh.apply(Object::DaemonSet(set)));
        for machine in old.machines().iter().filter(|machine| machine.pool.is_some_and(|pool| !pool.is_static())) {
            for pod in old.pods_on(machine.name) {
                fresh.remove(Kind::Pod, &pod.key);
                if pod.is_active() && !pod.is_node_bound() && !pod.is_placeholder() {
                    let (phase, pod) = (Phase::Pending, Pod::clone(pod));
                    fresh.apply(Object::Pod(Arc::new(Pod { node: None, phase, unschedulable: true, ..pod })));
                }
            }
            machine.claim.inspect(|claim| fresh.remove(Kind::Claim, &Key::new("", claim.name.clone())));
            fresh.remove(Kind::Node, &Key::new("", machine.name.clone()));
        }
        self.floor(&fresh, &self.world.market.catalog, self.now()).dollars()
    }

    /// Waits that merely put a saving off are no reason to raise the bound.
    fn floor(&self, cluster: &Cluster, catalog: &Catalog, now: Timestamp) -> Money {
        let (mut cluster, mut request) = (cluster.clone(), Request::new(now));
        request.overrides = self.world.options.tenon.overrides.clone();
        request.overrides.min_node_lifetime = Some(SignedDuration::ZERO);
        if self.world.options.tenon.beside_karpenter {
            cluster.open_entrusted_pools();
        }
        for pool in cluster.pools.values_mut().map(Arc::make_mut) {
            pool.consolidate_after = pool.consolidate_after.map(|_| SignedDuration::ZERO);
        }
        let catalog = catalog.in_force(&cluster);
        tenon_planner::plan(&cluster, &catalog, &request).in_full(&catalog).cost.lower_bound
    }

    fn fullest_node_cpu(&self) -> f64 {
        let machines = self.cluster().machines();
        let shares = machines.iter().filter_map(|machine| {
            let mut newcomers = machine.pods.iter().filter(|pod| !pod.is_node_bound());
            newcomers.find(|pod| self.before.0.pod(&pod.key).is_none_or(|old| old.uid != pod.uid))?;
            let counted = machine.pods.iter().filter(|pod| !pod.is_placeholder());
            let requested: Resources = counted.map(|pod| &pod.shape.requests).sum();
            Some(requested.cpu as f64 / machine.allocatable.cpu.max(1) as f64)
        });
        (shares.fold(0.0, f64::max) * 1000.0).round() / 1000.0
    }
}

impl std::fmt::Debug for Simulation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Simulation").field("elapsed", &self.elapsed()).finish_non_exhaustive()
    }
}
