//! A node and its claim, seen as one.

use std::borrow::Cow;

use jiff::Timestamp;

use crate::{Claim, Cluster, Effect, Labels, Name, Node, NodePool, Phase, Pod, Resources, Taint, keys};

/// A node, a claim whose node has not appeared, or both. While it starts, it is described as it will be once ready.
#[derive(Clone, Debug)]
pub struct Machine<'a> {
    /// The node's name, or else the claim's.
    pub name: &'a Name,
    /// The Node.
    pub node: Option<&'a Node>,
    /// The NodeClaim.
    pub claim: Option<&'a Claim>,
    /// The pool that its label names, if that exists.
    pub pool: Option<&'a NodePool>,
    /// Its labels.
    pub labels: Cow<'a, Labels>,
    /// Its taints: with that of a cordon, without those of starting up and of Tenon's own steering.
    pub taints: Vec<Taint>,
    /// What pods can use.
    pub allocatable: Resources,
    /// What pool limits count.
    pub capacity: Resources,
    /// The pods that hold resources on it, in key order.
    pub pods: Vec<&'a Pod>,
}

impl Cluster {
    /// Every node in name order, then every launched claim that has no node yet.
    pub fn machines(&self) -> Vec<Machine<'_>> {
        let nodes =
            self.nodes().values().map(|node| self.join(&node.name, Some(node), self.claim_of(node).map(|c| &**c)));
        let starting = self.claims().values().filter(|claim| self.is_starting(claim));
        nodes.chain(starting.map(|claim| self.join(&claim.name, None, Some(claim)))).collect()
    }

    /// The machine with this node name or, failing that, claim name.
    pub fn machine(&self, name: &str) -> Option<Machine<'_>> {
        if let Some(node) = self.nodes().get(name) {
            return Some(self.join(&node.name, Some(node), self.claim_of(node).map(|claim| &**claim)));
        }
        let claim = self.claims().get(name)?;
        match self.node_of(claim) {
            Some(node) => Some(self.join(&node.name, Some(node), Some(claim))),
            None => self.is_starting(claim).then(|| self.join(&claim.name, None, Some(claim))),
        }
    }

    fn is_starting(&self, claim: &Claim) -> bool {
        self.node_of(claim).is_none()
            && !self.nodes().contains_key(&claim.name)
            && !claim.is("Registered")
            && claim.deleted_at.is_none()
            && claim.allocatable != Resources::default()
    }

    fn join<'a>(&'a self, name: &'a Name, node: Option<&'a Node>, claim: Option<&'a Claim>) -> Machine<'a> {
        let pods = self.pods_on(name).filter(|pod| pod.phase != Phase::Finished).map(|pod| &**pod);
        let mut machine = Machine {
            name,
            node,
            claim,
            pool: None,
            labels: node.map_or_else(Cow::default, |node| Cow::Borrowed(&node.labels)),
            taints: node.map_or_else(Vec::new, |node| node.taints.clone()),
            allocatable: node.map_or_else(Resources::default, |node| node.allocatable.clone()),
            capacity: node.map_or_else(Resources::default, |node| node.capacity.clone()),
            pods: pods.collect(),
        };
        if let Some(claim) = claim.filter(|_| !machine.is_initialized()) {
            machine.fill_in_from(claim);
        }
        machine.capacity.raise_to(&machine.allocatable);
        self.device_room.get(name).inspect(|room| machine.allocatable.raise_to(room));
        // Tenon's own taints pass, but for the hard one of a node that is closed to new pods.
        let is_passing = |taint: &Taint| match &*taint.key {
            keys::PINNED => !taint.is_hard(),
            key => keys::HINTS.contains(&key) || key == keys::AWAITING_PODS,
        };
        machine.taints.retain(|taint| !is_passing(taint));
        if node.is_some_and(|node| node.cordoned) {
            machine.taints.push(Taint::new(keys::UNSCHEDULABLE, Effect::NoSchedule));
        }
        machine.pool = machine.labels.get(keys::NODE_POOL).and_then(|pool| self.pools.get(pool)).map(|pool| &**pool);
        machine
    }
}

impl Machine<'_> {
    /// Whether it has been ready for pods. A node without a claim never starts under Tenon's eyes.
    pub fn is_initialized(&self) -> bool {
        self.node.is_some_and(|node| {
            self.claim.is_none_or(|claim| claim.is("Initialized") || node.labels.has(keys::INITIALIZED, "true"))
        })
    }

    /// Whether its node is ready now.
    pub fn is_ready(&self) -> bool {
        self.node.is_some_and(|node| node.ready)
    }

    /// Whether its node or claim has been deleted.
    pub fn is_deleting(&self) -> bool {
        self.node.is_some_and(|node| node.deleted_at.is_some()) || self.claim.is_some_and(|c| c.deleted_at.is_some())
    }

    /// Whether it is tainted for a drain.
    pub fn is_disrupted(&self) -> bool {
        self.taints.iter().any(Taint::is_for_drain)
    }

    /// Whether a pod that has no node may be planned onto it. A running pod also needs it to be initialized.
    pub fn takes_pods(&self) -> bool {
        (self.is_ready() || !self.is_initialized())
            && !self.is_deleting()
            && self.pods.iter().all(|pod| pod.defect.is_none())
    }

    /// Whether no pod on it counts as a disruption.
    pub fn is_empty(&self) -> bool {
        !self.pods.iter().any(|pod| pod.needs_home() && pod.disruption_weight() > 0.0)
    }

    /// When it came to be: the earliest of its claim's creation and launch, or its node's creation.
    pub fn born_at(&self) -> Option<Timestamp> {
        match self.claim {
            Some(claim) => claim.created_at.into_iter().chain(claim.since("Launched")).min(),
            None => self.node?.created_at,
        }
    }

    /// Fills in from the claim what a starting node does not show yet.
    fn fill_in_from(&mut self, claim: &Claim) {
        if !self.labels.has(keys::REGISTERED, "true") {
            self.labels.to_mut().merge(&claim.labels);
            self.taints.extend(claim.taints.iter().cloned());
        }
        let labels = self.labels.to_mut();
        [keys::REGISTERED, keys::INITIALIZED].into_iter().for_each(|key| labels.insert(key, "true"));
        if labels.get(keys::HOSTNAME).is_none() {
            labels.insert(keys::HOSTNAME, self.name.clone());
        }
        self.taints.retain(|taint| !taint.is_transient() && !claim.startup_taints.iter().any(|t| t.is_same(taint)));
        for (known, predicted) in [(&mut self.allocatable, &claim.allocatable), (&mut self.capacity, &claim.capacity)] {
            for (name, amount) in predicted.iter() {
                if known.get(name) == 0 {
                    known.set(name, amount);
                }
            }
        }
    }
}
