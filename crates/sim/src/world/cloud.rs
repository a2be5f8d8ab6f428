//! Instances: their launch, their end, and spot interruptions.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use tenon_control::{Event, Instance, Outcome, Target};
use tenon_model::{
    AttachLimits, Claim, CsiNode, Effect, Labels, Name, Node, NodePool, Object, Offering, OfferingId, SignedDuration,
    Taint, Timestamp, keys,
};

use super::agenda::Task;
use super::store::global;
use super::{Chance, World};
use crate::{Offerings, Options, RemovalCause, Victims};

const NOTICE: SignedDuration = SignedDuration::from_mins(2);
const CHANCE_INTERVAL: SignedDuration = SignedDuration::from_mins(1);
const CHANCES_PER_DAY: f64 = 1440.0;

pub struct Cloud {
    /// By provider ID.
    instances: BTreeMap<Name, Running>,
    /// When each instance that a claim has had was launched. The provider lists only those.
    tagged: BTreeMap<Name, Timestamp>,
    /// Why each node that is on its way out goes.
    causes: BTreeMap<Name, RemovalCause>,
    rng: ChaCha8Rng,
}

struct Running {
    /// As its kubelet registers it.
    node: Arc<Node>,
    is_doomed: bool,
}

impl Cloud {
    pub fn new(options: &Options) -> Self {
        Self {
            instances: BTreeMap::new(),
            tagged: BTreeMap::new(),
            causes: BTreeMap::new(),
            rng: Chance::Interruptions.stream(options),
        }
    }

    /// Takes over the instance of a node that did not come from a launch.
    pub fn adopt(&mut self, node: &Arc<Node>) {
        if let Some(id) = &node.provider_id {
            self.instances.entry(id.clone()).or_insert_with(|| Running { node: node.clone(), is_doomed: false });
        }
    }

    pub fn tag(&mut self, claim: &Claim, now: Timestamp) {
        self.tagged.entry(provider_id(claim)).or_insert(now);
    }

    pub fn list(&self) -> Vec<(Name, Timestamp)> {
        self.instances.keys().filter_map(|id| Some((id.clone(), *self.tagged.get(id)?))).collect()
    }

    fn stop(&mut self, id: &Name) -> Option<Running> {
        self.tagged.remove(id);
        self.instances.remove(id)
    }

    pub fn runs(&self, node: &Node) -> bool {
        node.provider_id.as_ref().is_some_and(|id| self.instances.contains_key(id))
    }

    pub fn doomed(&self) -> impl Iterator<Item = Name> {
        self.instances.iter().filter(|(_, instance)| instance.is_doomed).map(|(id, _)| id.clone())
    }

    /// The first cause counts.
    pub fn blame(&mut self, node: &Node, cause: RemovalCause) {
        if node.deleted_at.is_none() {
            self.causes.entry(node.name.clone()).or_insert(cause);
        }
    }

    pub fn forget_node(&mut self, node: &Node) -> RemovalCause {
        self.causes.remove(&node.name).unwrap_or(RemovalCause::Deleted)
    }

    fn spot(&self, offerings: &Offerings) -> Vec<Name> {
        let is_meant = |labels: &Labels| labels.has(keys::CAPACITY_TYPE, "spot") && offerings.include_node(labels);
        let meant =
            self.instances.iter().filter(|(_, instance)| !instance.is_doomed && is_meant(&instance.node.labels));
        meant.map(|(id, _)| id.clone()).collect()
    }
}

impl World {
    pub(super) fn launch(&mut self, claim: &Claim) -> Outcome<Instance> {
        let id = provider_id(claim);
        if !self.cloud.instances.contains_key(&id) {
            let Some(node) = self.cheapest_node(claim) else {
                return Outcome::Blocked("no offering that the claim allows has capacity".to_owned());
            };
            self.start_instance(claim, node);
        }
        let node = &self.cloud.instances[&id].node;
        let mut labels = node.labels.clone();
        labels.remove(keys::HOSTNAME);
        let (capacity, allocatable) = (node.capacity.clone(), node.allocatable.clone());
        Outcome::Done(Instance { provider_id: id, labels, capacity, allocatable, ..Instance::default() })
    }

    /// Starts the claim's instance as a node with these labels and resources.
    pub(super) fn start_instance(&mut self, claim: &Claim, mut node: Node) {
        let id = provider_id(claim);
        (node.name, node.provider_id, node.ready) = (claim.name.clone(), Some(id.clone()), false);
        node.labels.insert(keys::HOSTNAME, claim.name.clone());
        [keys::REGISTERED, keys::INITIALIZED].into_iter().for_each(|key| node.labels.remove(key));
        node.taints = [&claim.taints[..], &claim.startup_taints].concat();
        node.taints.push(Taint::new(keys::UNREGISTERED, Effect::NoExecute));
        node.taints.push(Taint::new("node.kubernetes.io/not-ready", Effect::NoSchedule));
        if let Some(share) = self.faults.memory_share {
            node.allocatable.memory = (node.allocatable.memory as f64 * share) as i64;
        }
        self.cloud.adopt(&Arc::new(node));
        self.cloud.tag(claim, self.now);
        let delay = self.cluster.node_classes.get(&claim.node_class.name).map(|class| class.registration_delay);
        self.after(delay.unwrap_or_default().max(SignedDuration::ZERO), Task::Register(id));
    }

    pub(super) fn register(&mut self, id: &Name) {
        let Some(node) = self.cloud.instances.get(id).map(|instance| Node::clone(&instance.node)) else { return };
        if self.faults.never_register.as_ref().is_some_and(|broken| broken.include_node(&node.labels)) {
            return;
        }
        self.after(self.options.delays.node_boot, Task::Boot(node.name.clone()));
        let mut node = Node { uid: self.new_uid(), created_at: Some(self.now), ..node };
        self.faults.unlisted_resource.iter().for_each(|resource| node.allocatable.set(resource, 0));
        self.register_drivers(&node);
        self.store(Object::Node(Arc::new(node)));
    }

    /// Gives the node the cluster's CSI drivers, each with the limit of its type, if any.
    fn register_drivers(&mut self, node: &Node) {
        let known = AttachLimits::new(&self.cluster, &self.market.catalog);
        let limit = |&driver: &&Name| (driver.clone(), known.of_node(&node.labels, driver).unwrap_or(u32::MAX));
        let limits: BTreeMap<Name, u32> = known.drivers.iter().map(limit).collect();
        if !limits.is_empty() && !self.faults.drivers_are_late {
            self.store(Object::CsiNode(CsiNode { name: node.name.clone(), limits }));
        }
    }

    pub(super) fn terminate(&mut self, id: &Name) -> Outcome {
        if let Some(instance) = self.cloud.stop(id) {
            self.delete_node_of(&instance);
        }
        Outcome::Gone
    }

    /// The instance stops without notice, and leaves its Node behind.
    pub(super) fn crash(&mut self, name: &Name) {
        let Some(node) = self.cluster.nodes().get(name).cloned() else { return };
        self.cloud.blame(&node, RemovalCause::Interrupted);
        node.provider_id.iter().for_each(|id| drop(self.cloud.stop(id)));
        self.store(Object::Node(Arc::new(Node { ready: false, ..Node::clone(&node) })));
        self.lose_pods_of(name);
    }

    pub(super) fn interrupt(&mut self, victims: &Victims) {
        let ids = match victims {
            Victims::Node(name) => {
                self.cluster.nodes().get(name).and_then(|node| node.provider_id.clone()).into_iter().collect()
            }
            Victims::Spot(offerings, count) => {
                let mut ids = self.cloud.spot(offerings);
                ids.shuffle(&mut self.cloud.rng);
                ids.truncate(*count as usize);
                ids
            }
        };
        ids.into_iter().for_each(|id| self.give_notice(id));
    }

    pub(super) fn interrupt_by_chance_later(&mut self) {
        if self.options.interruptions_per_day > 0.0 {
            self.after(CHANCE_INTERVAL, Task::InterruptByChance);
        }
    }

    pub(super) fn interrupt_by_chance(&mut self) {
        for id in self.cloud.spot(&Offerings::default()) {
            if self.cloud.rng.random_bool(self.options.interruptions_per_day / CHANCES_PER_DAY) {
                self.give_notice(id);
            }
        }
        self.interrupt_by_chance_later();
    }

    /// The notice has run out.
    pub(super) fn reclaim(&mut self, id: &Name) {
        if let Some(instance) = self.cloud.stop(id) {
            self.delete_node_of(&instance);
            self.lose_pods_of(&instance.node.name);
        }
    }

    fn give_notice(&mut self, id: Name) {
        let Some(instance) = self.cloud.instances.get_mut(&id).filter(|instance| !instance.is_doomed) else { return };
        instance.is_doomed = true;
        let node = instance.node.clone();
        self.cloud.blame(&node, RemovalCause::Interrupted);
        self.meter.totals.interruptions += 1;
        if self.options.tenon.beside_karpenter {
            self.wake_karpenter(SignedDuration::ZERO);
        } else {
            self.publish(Event::Interrupted(id.clone()));
        }
        self.after(NOTICE, Task::Reclaim(id));
    }

    /// What the cloud's controller does once an instance is gone.
    fn delete_node_of(&mut self, instance: &Running) {
        let Some(node) = self.cluster.nodes().get(&instance.node.name) else {
            self.cloud.forget_node(&instance.node);
            return;
        };
        let (target, now) = (Target { key: global(&node.name), uid: node.uid.clone() }, Some(self.now));
        self.change_node(&target, |node| (node.ready, node.deleted_at) = (false, node.deleted_at.or(now)));
    }

    /// The cheapest offering in stock that meets the claim's requirements, agrees with its labels and holds its requests.
    fn cheapest_node(&self, claim: &Claim) -> Option<Node> {
        let wanted = NodePool {
            name: claim.labels.get(keys::NODE_POOL).cloned().unwrap_or_default(),
            labels: claim.labels.clone(),
            requirements: claim.requirements.clone(),
            node_class: claim.node_class.clone(),
            ..NodePool::default()
        };
        let catalog = self.market.catalog.in_force(&self.cluster);
        let mut templates = wanted.templates(&catalog, &Labels::default());
        let is_prepaid = |offering: &Offering| {
            offering
                .prepaid
                .as_ref()
                .is_some_and(|it| catalog.quotas.get(&it.quota).is_some_and(|left| *left >= it.uses))
        };
        templates.retain(|template| {
            (is_prepaid(template.offering) || !template.offering.needs_quota())
                && claim.requests.fits(&template.instance_type.allocatable)
                && self.market.has_stock(&OfferingId::new(template.instance_type, template.offering), self.now)
        });
        let cheapest = templates.iter().min_by_key(|it| (!is_prepaid(it.offering), it.offering.price.hourly))?;
        Some(cheapest.node(&claim.name))
    }
}

pub fn provider_id(claim: &Claim) -> Name {
    claim.provider_id.clone().unwrap_or_else(|| provider_id_of(&claim.name))
}

pub fn provider_id_of(name: &str) -> Name {
    format!("sim://{name}").into()
}
