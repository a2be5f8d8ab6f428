//! What Tenon promises, tried on seeded random workloads.

mod chaos;
mod churn;
mod demand;
mod headroom;
mod limits;
mod pinned;
mod plans;
mod spot;
mod start_before_stop;

use std::ops::RangeInclusive;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tenon_fixtures::{Fixture, MIB, PodBuilder, ZONES, cluster, instance_type, node, pdb, pod, pool};
use tenon_model::{BudgetSize, Catalog, Cluster, Offering, keys};
use tenon_sim::{Incident, Options};

use crate::world::World;

/// Random Deployments on large nodes that have twice the room that they need.
struct Shop {
    seed: u64,
    rng: ChaCha8Rng,
    cluster: Cluster,
    catalog: Catalog,
    /// Each Deployment's name and replicas.
    services: Vec<(String, usize)>,
}

impl Shop {
    fn new(seed: u64) -> Self {
        Self::on(seed, "on-demand", 6..=10)
    }

    /// For tests that make Tenon plan hundreds of times.
    fn small(seed: u64) -> Self {
        Self::on(seed, "on-demand", 3..=3)
    }

    fn on(seed: u64, capacity_type: &str, services: RangeInclusive<usize>) -> Self {
        let mut shop = Self::empty(seed, &[capacity_type]);
        let mut millicores = 0;
        for index in 0..shop.rng.random_range(services) {
            millicores += shop.add_service(&format!("svc{index}"));
        }
        for index in 0..(millicores as usize * 2).div_ceil(8000).max(6) {
            let node = node(&format!("n{index}"), &shop.catalog.types["m8"]).zone(ZONES[index % 3]);
            node.label(keys::CAPACITY_TYPE, capacity_type).add_to(&mut shop.cluster);
        }
        shop
    }

    fn empty(seed: u64, capacity_types: &[&str]) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let budget = BudgetSize::Nodes(rng.random_range(1..=4));
        let cluster = cluster![pool("default").budget(budget).require(keys::CAPACITY_TYPE, capacity_types)];
        Self { seed, catalog: catalog(&mut rng), rng, cluster, services: Vec::new() }
    }

    /// Returns the millicores that it requests.
    fn add_service(&mut self, name: &str) -> i64 {
        let (template, replicas) = (self.template(name), self.rng.random_range(1..=12));
        let (template, replicas) = match self.rng.random_range(0..6) {
            0 | 1 => (template.spread(keys::ZONE, 1), replicas),
            2 => (template.avoid(name, keys::HOSTNAME), replicas.min(3)),
            _ => (template, replicas),
        };
        if replicas > 1 && self.rng.random_bool(0.4) {
            self.cluster.apply(pdb(name, 1));
        }
        self.services.push((name.to_owned(), replicas));
        template.clone().replicas(replicas).add_to(&mut self.cluster);
        template.build().shape.requests.cpu * replicas as i64
    }

    /// A pod of a random size that kube-scheduler has yet to see.
    fn template(&mut self, name: &str) -> PodBuilder {
        let cpu = *[100, 250, 500, 750, 1000].choose(&mut self.rng).expect("a size");
        let sized = pod(name).cpu(cpu).request("memory", cpu * self.rng.random_range(1..=3) * MIB);
        sized.deployed().with(|pod| pod.unschedulable = false)
    }

    /// Adds the Deployment `worker`, with one replica of this size.
    fn add_worker(&mut self, millicores: i64) {
        self.template("worker").cpu(millicores).replicas(1).add_to(&mut self.cluster);
    }

    fn pods(&self) -> usize {
        self.services.iter().map(|(_, replicas)| replicas).sum()
    }

    /// The world once kube-scheduler has spread the pods and they are ready.
    fn open(&self, set_up: impl FnOnce(&mut Options)) -> World {
        let mut world = World::new(self.cluster.clone(), self.catalog.clone(), |options| {
            options.seed = self.seed;
            set_up(options);
        });
        world.run_until(|world| world.cluster().pods().all(|pod| pod.ready));
        world
    }

    /// Runs for so long, and kills Tenon at intervals from this range.
    fn run_with_crashes(&mut self, world: &mut World, mut length: i64, interval: RangeInclusive<i64>) {
        while length > 0 {
            let millis = self.rng.random_range(interval.start() * 1000..=interval.end() * 1000).min(length * 1000);
            world.run_for(tenon_model::SignedDuration::from_millis(millis));
            world.undergo(Incident::Restart { loses_requests: self.rng.random() });
            length -= (millis + 999) / 1000;
        }
    }
}

/// Two families of 2, 4 and 8 CPUs. Spot costs about 40% as much, and differs by family and zone.
fn catalog(rng: &mut ChaCha8Rng) -> Catalog {
    let mut types = Vec::new();
    for (family, gib_per_cpu, dollars_per_cpu) in [("c", 2, 0.085), ("m", 4, 0.096)] {
        let shares = ZONES.map(|_| rng.random_range(0.36..0.44));
        for cpus in [2, 4, 8] {
            let mut kind =
                instance_type(&format!("{family}{cpus}"), cpus, cpus * gib_per_cpu, dollars_per_cpu * cpus as f64);
            for (listed, share) in kind.offerings.clone().into_iter().zip(shares) {
                let mut spot = Offering { capacity_type: "spot".into(), ..listed };
                spot.price.hourly = spot.price.hourly.times(share);
                kind.offerings.push(spot);
            }
            types.push(kind);
        }
    }
    types.into_iter().collect()
}
