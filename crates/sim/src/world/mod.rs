//! Everything around Tenon. Each part extends [`World`] in a module of its own.
//!
//! Every change to the cluster goes through `store`, which tells the other parts. They answer by putting a [`Task`] on
//! the agenda, and the clock jumps from one task to the next.

mod agenda;
mod api;
mod budgets;
mod cloud;
mod daemons;
mod incidents;
mod karpenter;
mod kubelets;
mod market;
mod scheduling;
mod start;
mod store;
mod tenon;
mod workloads;

use std::collections::{BTreeSet, VecDeque};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tenon_model::{Catalog, Cluster, DaemonSet, Name, SignedDuration, Timestamp};

use self::agenda::{Agenda, Task};
use self::budgets::Budgets;
use self::cloud::Cloud;
use self::karpenter::Karpenter;
use self::market::Market;
use self::scheduling::Scheduling;
use self::tenon::Tenon;
use self::workloads::Workloads;
use crate::meter::{Gauges, Meter};
use crate::{Entry, Faults, Incident, Options, Record};

pub struct World {
    pub options: Options,
    pub faults: Faults,
    pub now: Timestamp,
    pub cluster: Cluster,
    pub market: Market,
    pub meter: Meter,
    pub journal: Vec<Entry>,
    agenda: Agenda,
    timeline: VecDeque<(Timestamp, Incident)>,
    tenon: Tenon,
    karpenter: Karpenter,
    cloud: Cloud,
    scheduling: Scheduling,
    workloads: Workloads,
    budgets: Budgets,
    daemons: Vec<DaemonSet>,
    /// The nodes with the drain's taint.
    draining: BTreeSet<Name>,
    /// Numbers versions and names.
    serial: u64,
    uids: ChaCha8Rng,
}

/// Each source of chance draws from a stream of its own, so that two policies meet the same prices.
#[derive(Clone, Copy)]
enum Chance {
    Uids,
    Scheduler,
    Prices,
    Interruptions,
}

impl Chance {
    fn stream(self, options: &Options) -> ChaCha8Rng {
        let mut rng = ChaCha8Rng::seed_from_u64(options.seed);
        rng.set_stream(self as u64);
        rng
    }
}

impl World {
    pub fn new(cluster: Cluster, catalog: Catalog, options: Options) -> Self {
        let mut world = Self {
            faults: Faults::default(),
            now: options.start,
            cluster: Cluster::default(),
            market: Market::new(catalog, &cluster, &options),
            meter: Meter::default(),
            journal: Vec::new(),
            agenda: Agenda::default(),
            timeline: VecDeque::new(),
            tenon: Tenon::default(),
            karpenter: Karpenter::default(),
            cloud: Cloud::new(&options),
            scheduling: Scheduling::new(&options),
            workloads: Workloads::new(&options),
            budgets: Budgets::default(),
            daemons: Vec::new(),
            draining: BTreeSet::new(),
            serial: 0,
            uids: Chance::Uids.stream(&options),
            options,
        };
        world.load(cluster);
        world.start_karpenter();
        world.meter = Meter::new(world.options.length, world.gauges());
        world.journal.clear();
        world.start_tenon(true);
        world.interrupt_by_chance_later();
        world.move_prices_later();
        world
    }

    /// Does everything that is due up to and at `end`.
    pub fn run_until(&mut self, end: Timestamp) {
        loop {
            while let Some((_, incident)) = self.timeline.pop_front_if(|(at, _)| *at <= self.now) {
                self.undergo(incident);
            }
            while let Some(task) = self.agenda.pop_due(self.now) {
                self.perform(task);
            }
            self.run_tenon();
            let next = [self.agenda.next(), self.tenon.deadline, self.timeline.front().map(|(at, _)| *at)];
            let next = next.into_iter().flatten().min().filter(|next| *next <= end);
            let then = next.unwrap_or(end);
            if then > self.now {
                self.now = then;
                self.meter.advance(self.elapsed(), self.gauges());
            }
            if next.is_none() {
                return;
            }
        }
    }

    pub fn elapsed(&self) -> SignedDuration {
        self.now.duration_since(self.options.start)
    }

    pub fn instances(&self) -> Vec<Name> {
        self.cloud.list().into_iter().map(|(id, _)| id).collect()
    }

    pub fn gauges(&self) -> Gauges {
        Gauges {
            cost: self.market.bill,
            nodes: self.cluster.nodes().len() as u64,
            draining: self.draining.len() as u64,
            missing: self.workloads.missing,
            down: self.workloads.down,
        }
    }

    fn perform(&mut self, task: Task) {
        match task {
            Task::Tell(life, event) => self.tell(life, *event),
            Task::Serve(ticket, action) => self.serve(ticket, *action),
            Task::Reconcile => self.reconcile_workloads(),
            Task::Schedule => self.schedule_pods(),
            Task::RunDaemons(node) => self.run_daemons(&node),
            Task::Register(instance) => self.register(&instance),
            Task::Boot(node) => self.boot(&node),
            Task::StartPod(pod) => self.start_pod(&pod),
            Task::FinishPod(pod) => self.finish_job_pod(&pod),
            Task::RemovePod(pod) => self.remove_pod(&pod),
            Task::ResumeJob(id) => self.resume_job(id),
            Task::Reclaim(instance) => self.reclaim(&instance),
            Task::InterruptByChance => self.interrupt_by_chance(),
            Task::RunKarpenter => self.run_karpenter(),
            Task::MovePrices => self.move_prices(),
        }
        self.publish_budgets();
    }

    fn after(&mut self, delay: SignedDuration, task: Task) {
        self.agenda.push(self.now.checked_add(delay).unwrap_or(Timestamp::MAX), task);
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn note(&mut self, record: impl FnOnce() -> Record) {
        if self.options.journal {
            self.journal.push(Entry { at: self.elapsed(), record: record() });
        }
    }
}
