//! A simulation under a referee, with the questions that tests ask of it.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::sync::Arc;

use tenon_control::{Action, Answer, Event, Notice, Outcome, Steering};
use tenon_fixtures::{Fixture, NOW, catalog};
use tenon_model::{
    Catalog, Claim, Cluster, Key, Kind, Name, Node, NodePool, Object, Pod, Policy, SettingsPatch, SignedDuration,
    Taint, Timestamp, keys,
};
use tenon_sim::{Departure, Incident, Options, Record, RemovalCause, Scenario, Simulation};

use crate::referee::{Harm, Referee};

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 3600;

pub struct World {
    simulation: Simulation,
    referee: Rc<RefCell<Referee>>,
    incidents: Vec<(SignedDuration, String)>,
}

pub fn policy(settings: SettingsPatch) -> Object {
    Object::Policy(Box::new(Policy { name: "policy".into(), settings, ..Policy::default() }))
}

/// Makes the two edits that give a pool to a Tenon beside Karpenter.
pub fn entrust(cluster: &mut Cluster, pool: &str) {
    Arc::make_mut(cluster.pools.get_mut(pool).expect("a pool")).consolidate_after = None;
    cluster.apply(trust_in(pool));
}

pub fn trust_in(pool: &str) -> Object {
    Object::Policy(Box::new(Policy {
        name: format!("trust-{pool}").into(),
        pools: vec![pool.into()],
        ..Policy::default()
    }))
}

pub fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

impl World {
    pub fn new(cluster: Cluster, catalog: Catalog, set_up: impl FnOnce(&mut Options)) -> Self {
        let mut options = Options::new(NOW, seconds(30 * 24 * HOUR));
        options.journal = true;
        set_up(&mut options);
        let referee = Rc::<RefCell<Referee>>::default();
        referee.borrow_mut().is_beside = options.tenon.beside_karpenter;
        let mut simulation = Simulation::new(Scenario::new(cluster, catalog), options).expect("a valid scenario");
        let seen = referee.clone();
        simulation.faults_mut().intercept =
            Some(Box::new(move |now, cluster, action| seen.borrow_mut().see(now, cluster, action)));
        Self { simulation, referee, incidents: Vec::new() }
    }

    /// With no stabilization window, so that Tenon starts at once.
    pub fn eager(cluster: Cluster) -> Self {
        Self::steered(cluster, Steering::Affinity)
    }

    pub fn steered(cluster: Cluster, steering: Steering) -> Self {
        Self::eager_with(cluster, |options| options.tenon.steering = steering)
    }

    pub fn lagging(cluster: Cluster, lag: SignedDuration) -> Self {
        Self::eager_with(cluster, |options| options.delays.watch = lag)
    }

    pub fn eager_with(cluster: Cluster, set_up: impl FnOnce(&mut Options)) -> Self {
        Self::new(cluster, catalog(), |options| {
            options.tenon.overrides.stabilization_window = Some(SignedDuration::ZERO);
            options.delays.watch = SignedDuration::from_millis(300);
            options.delays.plan = options.delays.request;
            set_up(options);
        })
    }

    pub fn run(&mut self, length: i64) {
        self.run_for(seconds(length));
    }

    /// Fails if that takes more than an hour.
    pub fn run_until(&mut self, is_done: impl Fn(&World) -> bool) {
        let end = self.now() + seconds(HOUR);
        while !is_done(self) {
            assert!(self.now() < end, "it never happened: {}", self.story());
            self.run_for(SignedDuration::from_millis(50));
        }
    }

    pub fn undergo(&mut self, incident: Incident) {
        self.incidents.push((self.elapsed(), format!("{incident:?}").chars().take(80).collect()));
        self.inject(incident).expect("a valid incident");
    }

    /// Kills the loop, and starts another on what the cluster holds.
    pub fn restart(&mut self) {
        self.undergo(Incident::Restart { loses_requests: false });
    }

    pub fn scale(&mut self, workload: &str, replicas: u32) {
        self.undergo(Incident::Scale { workload: workload.into(), replicas });
    }

    /// Stores objects, as a user or a controller would.
    pub fn apply(&mut self, fixture: impl Fixture) {
        fixture.objects().into_iter().for_each(|object| self.undergo(Incident::Apply(object)));
    }

    pub fn remove(&mut self, kind: Kind, key: Key) {
        self.undergo(Incident::Remove(kind, key));
    }

    pub fn change_pod(&mut self, key: &Key, change: impl FnOnce(&mut Pod)) {
        self.apply(Object::Pod(changed(self.cluster().pod(key).expect("a pod"), change)));
    }

    pub fn change_node(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        self.apply(Object::Node(changed(&self.cluster().nodes()[name], change)));
    }

    pub fn change_claim(&mut self, name: &str, change: impl FnOnce(&mut Claim)) {
        self.apply(Object::Claim(changed(&self.cluster().claims()[name], change)));
    }

    pub fn change_pool(&mut self, name: &str, change: impl FnOnce(&mut NodePool)) {
        self.apply(Object::Pool(changed(&self.cluster().pools[name], change)));
    }

    /// Changes the template of the pool `default`, once its claims have their hashes.
    pub fn drift(&mut self) {
        self.run(30);
        let edition = self.now().as_second().to_string();
        self.change_pool("default", |pool| pool.labels.insert("edition", edition));
    }

    pub fn has_node(&self, name: &str) -> bool {
        self.cluster().nodes().contains_key(name)
    }

    /// Has the provider say something.
    pub fn tell(&mut self, event: Event) {
        self.undergo(Incident::Tell(Box::new(event)));
    }

    pub fn node_names(&self) -> Vec<Name> {
        self.cluster().nodes().keys().cloned().collect()
    }

    /// Answers actions in the API server's stead.
    pub fn intercept(&mut self, answer: impl FnMut(&Action) -> Option<Outcome<Answer>> + 'static) {
        self.referee.borrow_mut().answer = Some(Box::new(answer));
    }

    pub fn actions(&self) -> Vec<(Timestamp, Action)> {
        self.referee.borrow().actions.clone()
    }

    pub fn count(&self, is_meant: impl Fn(&Action) -> bool) -> usize {
        self.referee.borrow().actions.iter().filter(|(_, action)| is_meant(action)).count()
    }

    pub fn most_disrupted(&self) -> usize {
        self.referee.borrow().most_disrupted
    }

    /// The needless evictions, but for those that an incident overtook, which the watch may not have shown in time.
    pub fn harms(&self) -> Vec<(SignedDuration, Name, Harm)> {
        let is_overtaken =
            |at: SignedDuration| self.incidents.iter().any(|(then, _)| (*then..*then + seconds(5)).contains(&at));
        let harms = self.referee.borrow().harms.clone();
        let harms = harms.into_iter().map(|(at, app, harm)| (at.duration_since(NOW), app, harm));
        harms.filter(|(at, _, harm)| *harm == Harm::CutShort || !is_overtaken(*at)).collect()
    }

    /// When each pod was evicted, and from where.
    pub fn evictions(&self) -> Vec<(SignedDuration, Key, Name)> {
        self.pick(|at, record| match record {
            Record::Evicted(Departure { pod, node, .. }) => Some((at, pod.clone(), node.clone())),
            _ => None,
        })
    }

    pub fn refused_evictions(&self) -> usize {
        self.count(|action| matches!(action, Action::Evict(_))) - self.evictions().len()
    }

    /// When each pod of this workload was evicted.
    pub fn evictions_of(&self, name: &str) -> Vec<SignedDuration> {
        self.pick(|at, record| matches!(record, Record::Evicted(left) if *left.workload.name == *name).then_some(at))
    }

    pub fn launches(&self) -> Vec<SignedDuration> {
        self.pick(|at, record| matches!(record, Record::Launched { .. }).then_some(at))
    }

    /// When Tenon chose to remove each node, and how old that was.
    pub fn removals(&self) -> Vec<(SignedDuration, SignedDuration)> {
        self.pick(|at, record| match record {
            Record::Removed { age, cause: RemovalCause::Voluntary, .. } => Some((at, age.expect("an age"))),
            _ => None,
        })
    }

    /// Moves, launches and removals so far.
    pub fn churn(&self) -> [usize; 3] {
        [self.evictions().len(), self.launches().len(), self.removals().len()]
    }

    pub fn notices(&self) -> Vec<&Notice> {
        self.pick(|_, record| if let Record::Notice(notice) = record { Some(notice) } else { None })
    }

    pub fn said(&self, reason: &str) -> Vec<&Notice> {
        self.notices().into_iter().filter(|notice| notice.reason == reason).collect()
    }

    /// The last things that happened and that Tenon said, one a line, and the pods on the nodes that are being drained.
    pub fn story(&self) -> String {
        let mut lines = self.pick(|at, record| {
            let Record::Notice(Notice { reason, subject, message, .. }) = record else { return None };
            let subject = subject.as_ref().map(|(_, key)| key.to_string()).unwrap_or_default();
            Some((at, format!("{reason} {subject}: {message}")))
        });
        lines.extend(self.incidents.iter().cloned());
        lines.sort_by_key(|(at, _)| *at);
        let held = self.disrupted().into_iter().flat_map(|node| self.cluster().pods_on(&node.name));
        lines.extend(held.map(|pod| (self.elapsed(), format!("{} is still on {:?}", pod.key, pod.node))));
        let last = &lines[lines.len().saturating_sub(100)..];
        last.iter().map(|(at, line)| format!("\n{:>7} s  {line}", at.as_secs())).collect()
    }

    /// The nodes with a drain's taint.
    pub fn disrupted(&self) -> Vec<&Arc<Node>> {
        self.cluster().nodes().values().filter(|node| node.taints.iter().any(Taint::is_for_drain)).collect()
    }

    /// The pods of an app that are not on their way out.
    pub fn pods_of(&self, app: &str) -> Vec<&Arc<Pod>> {
        self.cluster().pods().filter(|pod| pod.labels.has("app", app) && pod.is_active()).collect()
    }

    /// Every pod is ready, and no gate, claim or instance is left over, nor any taint but those of a pinned or surplus node.
    #[track_caller]
    pub fn assert_settled(&self, pods: usize) {
        let cluster = self.cluster();
        let ready = cluster.pods().filter(|pod| pod.ready && pod.is_active()).count();
        assert_eq!((ready, cluster.pods().count()), (pods, pods), "{}", self.story());
        let mut taints = cluster.nodes().values().flat_map(|node| &node.taints);
        assert!(taints.all(|taint| [keys::PINNED, keys::SURPLUS].contains(&&*taint.key)), "{}", self.story());
        assert!(cluster.nodes().values().all(|node| !node.holds_off_karpenter), "{}", self.story());
        assert_eq!([cluster.claims().len(), self.instances().len()], [cluster.nodes().len(); 2], "{}", self.story());
        assert!(cluster.claims().values().all(|claim| claim.is("Ready") && !claim.is("DisruptionReason")));
    }

    pub fn pick<'a, T>(&'a self, pick: impl Fn(SignedDuration, &'a Record) -> Option<T>) -> Vec<T> {
        self.journal().iter().filter_map(|entry| pick(entry.at, &entry.record)).collect()
    }
}

impl Deref for World {
    type Target = Simulation;

    fn deref(&self) -> &Simulation {
        &self.simulation
    }
}

impl DerefMut for World {
    fn deref_mut(&mut self) -> &mut Simulation {
        &mut self.simulation
    }
}

fn changed<T: Clone>(object: &Arc<T>, change: impl FnOnce(&mut T)) -> Arc<T> {
    let mut object = T::clone(object);
    change(&mut object);
    Arc::new(object)
}
