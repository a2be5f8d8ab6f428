//! A cluster in virtual time. It fails the test whenever the loop breaks a budget or touches a protected pod.

mod api;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_control::{Action, Aim, Config, Controller, Event, NodePoolState, Notice, Outcome, Steering};
use tenon_fixtures::{Fixture, NOW, catalog, cluster, node, pod, pool};
use tenon_model::{
    BudgetSize, BudgetUse, Catalog, Cluster, DisruptionReason, Key, Kind, Money, Name, Node, NodeClass, Object, Policy,
    SettingsPatch, SignedDuration, Taint, Timestamp, keys,
};

type Task = Box<dyn FnOnce(&mut World)>;
type Interceptor = Box<dyn FnMut(&Action) -> Option<Outcome>>;

pub struct World {
    pub cluster: Cluster,
    pub now: Timestamp,
    pub notices: Vec<Notice>,
    /// Every action that the loop asked for.
    pub actions: Vec<(Timestamp, Action)>,
    /// When each pod was evicted, and from where.
    pub evictions: Vec<(Timestamp, Key, Name)>,
    pub refused_evictions: usize,
    pub most_disrupted: usize,
    /// How far watches run behind.
    pub lag: SignedDuration,
    pub pods_become_ready: bool,
    pub webhook_is_reachable: bool,
    /// Whether kube-scheduler is too busy to say which pods it cannot place.
    pub scheduler_is_behind: bool,
    /// kube-scheduler overlooks the target of every so-manyth pod.
    pub overlooks_every: u64,
    /// Answers actions in the API server's stead.
    pub intercept: Interceptor,
    config: Config,
    catalog: Arc<Catalog>,
    controller: Controller,
    life: u32,
    tasks: BTreeMap<(Timestamp, u64), Task>,
    counter: u64,
    states: BTreeMap<Name, String>,
    aims: BTreeMap<Key, Aim>,
    tolerations: BTreeMap<Key, Taint>,
    replicas_made: u64,
    /// Each budget's allowance with all its pods ready, and how many those are.
    pdb_sizes: BTreeMap<Key, (u32, usize)>,
    scheduler_is_due: bool,
    stopped_instances: BTreeSet<Name>,
}

/// Twelve large nodes that are a quarter full, in a pool with this budget. Three would do.
pub fn sparse_cluster(budget: u32) -> Cluster {
    let (mut cluster, catalog) = (cluster![pool("default").budget(BudgetSize::Nodes(budget))], catalog());
    for index in 0..12 {
        let name = format!("n{index}");
        node(&name, &catalog.types["large"]).zone(["a", "b", "c"][index % 3]).add_to(&mut cluster);
        pod(&format!("web-{index}")).cpu(1000).spread(keys::ZONE, 1).on(&name).add_to(&mut cluster);
        pod(&format!("api-{index}")).cpu(500).on(&name).add_to(&mut cluster);
        pod(&format!("job{index}-0")).cpu(400).on(&name).add_to(&mut cluster);
    }
    cluster
}

pub fn policy(settings: SettingsPatch) -> Object {
    Object::Policy(Policy { name: "policy".into(), pools: Vec::new(), settings })
}

pub fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

impl World {
    pub fn new(cluster: Cluster) -> Self {
        Self::steered(cluster, Steering::Affinity)
    }

    pub fn steered(mut cluster: Cluster, steering: Steering) -> Self {
        cluster.apply(Object::NodeClass(NodeClass { name: "default".into(), ready: true, ..NodeClass::default() }));
        let mut config = Config::default();
        config.steering = steering;
        let mut world = Self {
            cluster,
            now: NOW,
            notices: Vec::new(),
            actions: Vec::new(),
            evictions: Vec::new(),
            refused_evictions: 0,
            most_disrupted: 0,
            lag: SignedDuration::from_millis(300),
            pods_become_ready: true,
            webhook_is_reachable: true,
            scheduler_is_behind: false,
            overlooks_every: u64::MAX,
            intercept: Box::new(|_| None),
            controller: Controller::new(config.clone()),
            config,
            catalog: Arc::new(catalog()),
            life: 0,
            tasks: BTreeMap::new(),
            counter: 0,
            states: BTreeMap::new(),
            aims: BTreeMap::new(),
            tolerations: BTreeMap::new(),
            replicas_made: 0,
            pdb_sizes: BTreeMap::new(),
            scheduler_is_due: false,
            stopped_instances: BTreeSet::new(),
        };
        world.size_pdbs();
        world.restart();
        world
    }

    /// Kills the loop, and starts another on what the cluster holds.
    pub fn restart(&mut self) {
        self.life += 1;
        self.config.seed += 1;
        self.controller = Controller::new(self.config.clone());
        let cluster = &self.cluster;
        let objects = (cluster.pods().cloned().map(Object::Pod))
            .chain(cluster.nodes().values().cloned().map(Object::Node))
            .chain(cluster.claims().values().cloned().map(Object::Claim))
            .chain(cluster.pools.values().cloned().map(Object::Pool))
            .chain(cluster.pdbs.values().cloned().map(Object::Pdb))
            .chain(cluster.policies.values().cloned().map(Object::Policy))
            .chain(cluster.volume_attachments.values().cloned().map(Object::VolumeAttachment))
            .chain(cluster.node_classes.values().cloned().map(Object::NodeClass));
        let read = |json: &str| serde_json::from_str::<NodePoolState>(json).expect("a stored state");
        let states = self.states.iter().map(|(pool, json)| Event::Restored(pool.clone(), read(json)));
        for event in
            objects.map(Event::Applied).chain(states).chain([Event::Catalog(self.catalog.clone()), Event::Synced])
        {
            self.controller.handle(self.now, event);
        }
    }

    pub fn run_for(&mut self, length: i64) {
        self.run_for_millis(length * 1000);
    }

    pub fn run_for_millis(&mut self, length: i64) {
        self.run(self.now + SignedDuration::from_millis(length), |_| false);
    }

    /// Fails if that takes more than an hour.
    pub fn run_until(&mut self, is_done: impl Fn(&World) -> bool) {
        assert!(self.run(self.now + seconds(3600), is_done), "it never happened: {:#?}", self.notices);
    }

    fn run(&mut self, end: Timestamp, is_done: impl Fn(&World) -> bool) -> bool {
        while !is_done(self) {
            self.controller.advance(self.now);
            self.notices.extend(std::iter::from_fn(|| self.controller.poll_notice()));
            while let Some((ticket, action)) = self.controller.poll_action() {
                self.actions.push((self.now, action.clone()));
                let life = self.life;
                self.after(SignedDuration::from_millis(20), move |world| {
                    let outcome = (world.intercept)(&action).unwrap_or_else(|| world.perform(action));
                    world.tell(life, Event::Finished(ticket, outcome));
                });
            }
            let next = self.tasks.keys().next().map(|(at, _)| *at).into_iter().chain(self.controller.deadline()).min();
            self.now = next.map_or(end, |next| next.min(end));
            while let Some(task) = self.tasks.first_entry().filter(|task| task.key().0 <= self.now) {
                task.remove()(self);
            }
            if self.now == end {
                return false;
            }
        }
        true
    }

    fn after(&mut self, delay: SignedDuration, task: impl FnOnce(&mut World) + 'static) {
        self.counter += 1;
        self.tasks.insert((self.now + delay, self.counter), Box::new(task));
    }

    fn tell(&mut self, life: u32, event: Event) {
        if life == self.life {
            self.controller.handle(self.now, event);
        }
    }

    fn publish(&mut self, event: Event) {
        let life = self.life;
        self.after(self.lag, move |world| world.tell(life, event));
        self.wake_scheduler();
    }

    /// Stores objects, as a user or a controller would.
    pub fn apply(&mut self, fixture: impl Fixture) {
        fixture.objects().into_iter().for_each(|object| drop(self.store(object)));
    }

    fn store(&mut self, mut object: Object) -> Object {
        self.counter += 1;
        let before = self.disrupted().len();
        match &mut object {
            Object::Node(node) => Arc::make_mut(node).version = self.counter.to_string().into(),
            Object::Claim(claim) => Arc::make_mut(claim).version = self.counter.to_string().into(),
            _ => {}
        }
        self.cluster.apply(object.clone());
        self.publish(Event::Applied(object.clone()));
        if self.disrupted().len() > before {
            self.most_disrupted = self.most_disrupted.max(before + 1);
            self.assert_within_budget();
        }
        object
    }

    pub fn remove(&mut self, kind: Kind, key: Key) {
        self.cluster.remove(kind, &key);
        self.publish(Event::Removed(kind, key));
    }

    fn assert_within_budget(&self) {
        let is_voluntary = |node: &&Arc<Node>| self.cluster.machine(&node.name).is_some_and(|m| !m.is_deleting());
        let (pool, total) = (&self.cluster.pools["default"], self.cluster.nodes().len() as u32);
        let allowed = pool.allowed_disruptions(DisruptionReason::Underutilized, BudgetUse { total, used: 0 }, self.now);
        let disrupted = self.disrupted();
        assert!(!disrupted.iter().any(is_voluntary) || disrupted.len() <= allowed as usize, "over the budget");
    }

    /// The nodes with Karpenter's taint.
    pub fn disrupted(&self) -> Vec<&Arc<Node>> {
        self.cluster.nodes().values().filter(|node| node.taints.contains(&Taint::disrupted())).collect()
    }

    pub fn dollars(&self) -> f64 {
        let prices =
            self.cluster.nodes().values().map(|node| self.catalog.price_of(&node.labels, &node.capacity).hourly);
        prices.sum::<Money>().dollars()
    }

    pub fn said(&self, reason: &str) -> Vec<&Notice> {
        self.notices.iter().filter(|notice| notice.reason == reason).collect()
    }

    pub fn count(&self, is_meant: impl Fn(&Action) -> bool) -> usize {
        self.actions.iter().filter(|(_, action)| is_meant(action)).count()
    }

    /// Every pod is ready, and no taint, gate or claim is left over.
    pub fn assert_settled(&self, pods: usize) {
        let ready = self.cluster.pods().filter(|pod| pod.ready && pod.is_active()).count();
        assert_eq!((ready, self.cluster.pods().count()), (pods, pods), "{:#?}", self.notices);
        assert!(self.cluster.nodes().values().all(|node| node.taints.is_empty()), "{:#?}", self.notices);
        assert_eq!(self.cluster.claims().len(), self.cluster.nodes().len());
        assert!(self.cluster.claims().values().all(|claim| claim.is("Ready") && !claim.is("DisruptionReason")));
    }
}
