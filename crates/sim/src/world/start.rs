//! Makes a running cluster of whatever the input holds.

use std::sync::Arc;

use tenon_model::{Claim, Cluster, Condition, Node, NodeClass, NodePool, Object, Uid, keys};

use super::World;
use super::agenda::Task;
use super::cloud::provider_id_of;
use super::workloads::{FIRST_HASH, under_replica_set};

impl World {
    pub(super) fn load(&mut self, cluster: Cluster) {
        self.choose_node_class(&cluster);
        objects(&cluster).for_each(|object| self.apply(object));
        self.declare_implied_deployments();
        self.daemons = self.cluster.daemons();
        for node in self.cluster.nodes().values().cloned().collect::<Vec<_>>() {
            self.run_daemons_soon(&node.name);
            match self.cluster.claim_of(&node) {
                Some(claim) if claim.is("Initialized") => {}
                Some(_) => self.after(self.options.delays.node_boot, Task::Boot(node.name.clone())),
                None => self.claim_for(&node).into_iter().for_each(|claim| self.apply(claim)),
            }
        }
        let is_in_flight = |claim: &&Arc<Claim>| self.cluster.machine(&claim.name).is_some_and(|m| m.node.is_none());
        for claim in self.cluster.claims().values().filter(is_in_flight).cloned().collect::<Vec<_>>() {
            let (labels, capacity, allocatable) =
                (claim.labels.clone(), claim.capacity.clone(), claim.allocatable.clone());
            self.start_instance(&claim, Node { labels, capacity, allocatable, ..Node::default() });
        }
        self.publish_budgets();
    }

    /// Adds what the API server, or a controller, would have added to a manifest.
    pub(super) fn complete(&mut self, mut object: Object) -> Object {
        match &mut object {
            Object::Pod(pod) if pod.uid.is_empty() || pod.created_at.is_none() || pod.is_owned_by("Deployment") => {
                let pod = Arc::make_mut(pod);
                self.ensure_uid(&mut pod.uid);
                pod.created_at.get_or_insert(self.now);
                if let Some(owner) = pod.owner.clone().filter(|_| pod.is_owned_by("Deployment")) {
                    under_replica_set(pod, &owner.name, FIRST_HASH);
                }
            }
            Object::Node(node) => {
                let node = Arc::make_mut(node);
                self.ensure_uid(&mut node.uid);
                node.provider_id.get_or_insert_with(|| provider_id_of(&node.name));
            }
            Object::Claim(claim) => self.ensure_uid(&mut Arc::make_mut(claim).uid),
            Object::Pool(pool) if !self.cluster.node_classes.contains_key(&pool.node_class.name) => {
                let class = NodeClass { name: pool.node_class.name.clone(), ready: true, ..NodeClass::default() };
                self.store(Object::NodeClass(class));
            }
            _ => {}
        }
        object
    }

    fn ensure_uid(&mut self, uid: &mut Uid) {
        if uid.is_empty() {
            *uid = self.new_uid();
        }
    }

    /// The simulated cloud stands in for whichever provider the pools use.
    fn choose_node_class(&mut self, cluster: &Cluster) {
        let class_of = |pool: &Arc<NodePool>| (pool.node_class.group.clone(), pool.node_class.kind.clone());
        let classes: Vec<_> = cluster.pools.values().map(class_of).collect();
        if let Some(first) = classes.first().filter(|_| !classes.contains(&self.options.tenon.node_class)) {
            self.options.tenon.node_class = first.clone();
        }
    }

    /// The claim that a pool's node would have, where the input leaves NodeClaims out.
    fn claim_for(&self, node: &Node) -> Option<Object> {
        let pool = self.cluster.pools.get(node.labels.get(keys::NODE_POOL)?)?;
        let met = Condition { status: Some(true), since: node.created_at, ..Condition::default() };
        let claim = Claim {
            name: node.name.clone(),
            labels: node.labels.clone(),
            finalizers: vec![keys::TERMINATION.into()],
            node_class: pool.node_class.clone(),
            provider_id: node.provider_id.clone(),
            node_name: Some(node.name.clone()),
            capacity: node.capacity.clone(),
            allocatable: node.allocatable.clone(),
            conditions: ["Launched", "Registered", "Initialized", "Ready"]
                .map(|kind| (kind.into(), met.clone()))
                .into(),
            created_at: node.created_at,
            ..Claim::default()
        };
        (!self.cluster.claims().contains_key(&node.name)).then(|| Object::Claim(Arc::new(claim)))
    }
}

/// Every object, each after those that it depends on.
pub fn objects(cluster: &Cluster) -> impl Iterator<Item = Object> {
    (cluster.namespaces.iter().map(|(name, labels)| Object::Namespace(name.clone(), labels.clone())))
        .chain(cluster.node_classes.values().cloned().map(Object::NodeClass))
        .chain(cluster.pools.values().cloned().map(Object::Pool))
        .chain(cluster.policies.values().cloned().map(Box::new).map(Object::Policy))
        .chain(cluster.overlays.values().cloned().map(Object::Overlay))
        .chain(cluster.agreements.values().cloned().map(Object::Agreement))
        .chain(cluster.buffers.values().cloned().map(Object::Buffer))
        .chain(cluster.daemon_sets.values().cloned().map(Object::DaemonSet))
        .chain(cluster.pdbs.values().cloned().map(Object::Pdb))
        .chain(cluster.storage_classes.values().cloned().map(Object::StorageClass))
        .chain(cluster.volumes.values().cloned().map(Object::PersistentVolume))
        .chain(cluster.volume_claims.values().cloned().map(Object::VolumeClaim))
        .chain(cluster.volume_attachments.values().cloned().map(Object::VolumeAttachment))
        .chain(cluster.csi_nodes.values().cloned().map(Object::CsiNode))
        .chain(cluster.nodes().values().cloned().map(Object::Node))
        .chain(cluster.claims().values().cloned().map(Object::Claim))
        .chain(cluster.pods().cloned().map(Object::Pod))
        .chain(cluster.deployments.values().cloned().map(Object::Deployment))
        .chain(cluster.stateful_sets.values().cloned().map(Object::StatefulSet))
        .chain(cluster.cron_jobs.values().cloned().map(Object::CronJob))
        .chain(cluster.jobs.values().cloned().map(Object::Job))
        .chain(cluster.vpas.values().cloned().map(Object::Vpa))
        .chain(cluster.device_classes.values().cloned().map(Object::DeviceClass))
        .chain(cluster.resource_claim_templates.values().cloned().map(Object::ResourceClaimTemplate))
}
