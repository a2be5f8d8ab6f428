//! The objects of a cluster, indexed as they are written.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::{
    Agreement, Buffer, Claim, CronSchedule, CsiNode, DaemonSet, Deployment, DeviceClass, Job, Labels, Name, Node,
    NodeClass, NodePool, Overlay, Pdb, PersistentVolume, Pod, PodTemplate, Policy, ResourceClaim,
    ResourceClaimTemplate, ResourceSlice, Resources, StatefulSet, StorageClass, VolumeAttachment, VolumeClaim, Vpa,
};

/// Namespace and name. The namespace of a cluster-scoped object is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// The namespace.
    pub namespace: Name,
    /// The name.
    pub name: Name,
}

impl Key {
    /// A key from plain strings.
    pub fn new(namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

/// The kinds of [`Object`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "each is named after its object")]
#[non_exhaustive]
pub enum Kind {
    Pod,
    Node,
    Claim,
    Pool,
    NodeClass,
    Policy,
    DaemonSet,
    Pdb,
    Namespace,
    VolumeClaim,
    PersistentVolume,
    StorageClass,
    CsiNode,
    VolumeAttachment,
    Deployment,
    Overlay,
    Agreement,
    Buffer,
    PodTemplate,
    PoolState,
    StatefulSet,
    Job,
    CronJob,
    Vpa,
    DeviceClass,
    ResourceSlice,
    ResourceClaim,
    ResourceClaimTemplate,
}

/// One object of a cluster.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each is named after what it holds")]
#[non_exhaustive]
pub enum Object {
    Pod(Arc<Pod>),
    Node(Arc<Node>),
    Claim(Arc<Claim>),
    Pool(Arc<NodePool>),
    NodeClass(NodeClass),
    Policy(Box<Policy>),
    DaemonSet(DaemonSet),
    Pdb(Arc<Pdb>),
    Namespace(Name, Labels),
    VolumeClaim(Arc<VolumeClaim>),
    PersistentVolume(Arc<PersistentVolume>),
    StorageClass(StorageClass),
    CsiNode(CsiNode),
    VolumeAttachment(VolumeAttachment),
    Deployment(Arc<Deployment>),
    Overlay(Arc<Overlay>),
    Agreement(Arc<Agreement>),
    Buffer(Arc<Buffer>),
    PodTemplate(Arc<PodTemplate>),
    PoolState(Name, Arc<str>),
    StatefulSet(Arc<StatefulSet>),
    Job(Arc<Job>),
    CronJob(Arc<CronSchedule>),
    Vpa(Arc<Vpa>),
    DeviceClass(Arc<DeviceClass>),
    ResourceSlice(Arc<ResourceSlice>),
    ResourceClaim(Arc<ResourceClaim>),
    ResourceClaimTemplate(Arc<ResourceClaimTemplate>),
}

impl Object {
    /// Its kind and key.
    pub fn id(&self) -> (Kind, Key) {
        let global = |kind, name: &Name| (kind, Key::new(Name::default(), name.clone()));
        match self {
            Object::Pod(pod) => (Kind::Pod, pod.key.clone()),
            Object::Node(node) => global(Kind::Node, &node.name),
            Object::Claim(claim) => global(Kind::Claim, &claim.name),
            Object::Pool(pool) => global(Kind::Pool, &pool.name),
            Object::NodeClass(class) => global(Kind::NodeClass, &class.name),
            Object::Policy(policy) => global(Kind::Policy, &policy.name),
            Object::DaemonSet(set) => (Kind::DaemonSet, set.key.clone()),
            Object::Pdb(pdb) => (Kind::Pdb, pdb.key.clone()),
            Object::Namespace(name, _) => global(Kind::Namespace, name),
            Object::VolumeClaim(claim) => (Kind::VolumeClaim, claim.key.clone()),
            Object::PersistentVolume(volume) => global(Kind::PersistentVolume, &volume.name),
            Object::StorageClass(class) => global(Kind::StorageClass, &class.name),
            Object::CsiNode(node) => global(Kind::CsiNode, &node.name),
            Object::VolumeAttachment(attachment) => global(Kind::VolumeAttachment, &attachment.name),
            Object::Deployment(deployment) => (Kind::Deployment, deployment.key.clone()),
            Object::Overlay(overlay) => global(Kind::Overlay, &overlay.name),
            Object::Agreement(agreement) => global(Kind::Agreement, &agreement.name),
            Object::Buffer(buffer) => (Kind::Buffer, buffer.key.clone()),
            Object::PodTemplate(template) => (Kind::PodTemplate, template.key.clone()),
            Object::PoolState(name, _) => global(Kind::PoolState, name),
            Object::StatefulSet(set) => (Kind::StatefulSet, set.key.clone()),
            Object::Job(job) => (Kind::Job, job.key.clone()),
            Object::CronJob(job) => (Kind::CronJob, job.key.clone()),
            Object::Vpa(vpa) => (Kind::Vpa, vpa.key.clone()),
            Object::DeviceClass(it) => global(Kind::DeviceClass, &it.name),
            Object::ResourceSlice(it) => global(Kind::ResourceSlice, &it.name),
            Object::ResourceClaim(it) => (Kind::ResourceClaim, it.key.clone()),
            Object::ResourceClaimTemplate(it) => (Kind::ResourceClaimTemplate, it.key.clone()),
        }
    }
}

/// A cluster at one moment. Large objects are shared, so a clone is cheap enough to plan on.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Cluster {
    /// NodePools.
    pub pools: BTreeMap<Name, Arc<NodePool>>,
    /// Node classes.
    pub node_classes: BTreeMap<Name, NodeClass>,
    /// NodePoolPolicies.
    pub policies: BTreeMap<Name, Policy>,
    /// DaemonSets. [`Cluster::daemons`] says what a node will run.
    pub daemon_sets: BTreeMap<Key, DaemonSet>,
    /// PodDisruptionBudgets.
    pub pdbs: BTreeMap<Key, Arc<Pdb>>,
    /// Labels of namespaces.
    pub namespaces: BTreeMap<Name, Labels>,
    /// PersistentVolumeClaims.
    pub volume_claims: BTreeMap<Key, Arc<VolumeClaim>>,
    /// PersistentVolumes.
    pub volumes: BTreeMap<Name, Arc<PersistentVolume>>,
    /// StorageClasses.
    pub storage_classes: BTreeMap<Name, StorageClass>,
    /// CSINodes.
    pub csi_nodes: BTreeMap<Name, CsiNode>,
    /// VolumeAttachments.
    pub volume_attachments: BTreeMap<Name, VolumeAttachment>,
    /// Deployments.
    pub deployments: BTreeMap<Key, Arc<Deployment>>,
    /// StatefulSets.
    pub stateful_sets: BTreeMap<Key, Arc<StatefulSet>>,
    /// Jobs.
    pub jobs: BTreeMap<Key, Arc<Job>>,
    /// CronJobs.
    pub cron_jobs: BTreeMap<Key, Arc<CronSchedule>>,
    /// VerticalPodAutoscalers.
    pub vpas: BTreeMap<Key, Arc<Vpa>>,
    /// DeviceClasses.
    pub device_classes: BTreeMap<Name, Arc<DeviceClass>>,
    /// ResourceSlices.
    pub resource_slices: BTreeMap<Name, Arc<ResourceSlice>>,
    /// ResourceClaims.
    pub resource_claims: BTreeMap<Key, Arc<ResourceClaim>>,
    /// ResourceClaimTemplates.
    pub resource_claim_templates: BTreeMap<Key, Arc<ResourceClaimTemplate>>,
    /// By machine, what its devices add to its allocatable resources.
    pub device_room: BTreeMap<Name, Resources>,
    /// NodeOverlays.
    pub overlays: BTreeMap<Name, Arc<Overlay>>,
    /// PriceAgreements.
    pub agreements: BTreeMap<Name, Arc<Agreement>>,
    /// CapacityBuffers.
    pub buffers: BTreeMap<Key, Arc<Buffer>>,
    /// PodTemplates, from which buffers are resolved.
    pub pod_templates: BTreeMap<Key, Arc<PodTemplate>>,
    /// NodePoolStates, each as the JSON of the whole object. Planning does not read them.
    pub pool_states: BTreeMap<Name, Arc<str>>,
    nodes: BTreeMap<Name, Arc<Node>>,
    claims: BTreeMap<Name, Arc<Claim>>,
    pods: BTreeMap<Key, Arc<Pod>>,
    pods_by_node: BTreeMap<Option<Name>, BTreeMap<Key, Arc<Pod>>>,
    node_by_provider_id: BTreeMap<Name, Name>,
    claim_by_provider_id: BTreeMap<Name, Name>,
}

impl Cluster {
    /// Adds an object, or replaces the one of its kind and key.
    pub fn apply(&mut self, object: Object) {
        match object {
            Object::Pod(pod) => {
                if let Some(old) = self.pods.insert(pod.key.clone(), pod.clone()) {
                    self.unbind(&old);
                }
                self.pods_by_node.entry(pod.node.clone()).or_default().insert(pod.key.clone(), pod);
            }
            Object::Node(node) => {
                self.remove_node(&node.name);
                self.node_by_provider_id.extend(node.provider_id.clone().map(|id| (id, node.name.clone())));
                self.nodes.insert(node.name.clone(), node);
            }
            Object::Claim(claim) => {
                self.remove_claim(&claim.name);
                self.claim_by_provider_id.extend(claim.provider_id.clone().map(|id| (id, claim.name.clone())));
                self.claims.insert(claim.name.clone(), claim);
            }
            Object::Pool(pool) => drop(self.pools.insert(pool.name.clone(), pool)),
            Object::NodeClass(class) => drop(self.node_classes.insert(class.name.clone(), class)),
            Object::Policy(policy) => drop(self.policies.insert(policy.name.clone(), *policy)),
            Object::DaemonSet(set) => drop(self.daemon_sets.insert(set.key.clone(), set)),
            Object::Pdb(pdb) => drop(self.pdbs.insert(pdb.key.clone(), pdb)),
            Object::Namespace(name, labels) => drop(self.namespaces.insert(name, labels)),
            Object::VolumeClaim(claim) => drop(self.volume_claims.insert(claim.key.clone(), claim)),
            Object::PersistentVolume(volume) => drop(self.volumes.insert(volume.name.clone(), volume)),
            Object::StorageClass(class) => drop(self.storage_classes.insert(class.name.clone(), class)),
            Object::CsiNode(node) => drop(self.csi_nodes.insert(node.name.clone(), node)),
            Object::VolumeAttachment(held) => drop(self.volume_attachments.insert(held.name.clone(), held)),
            Object::Deployment(deployment) => drop(self.deployments.insert(deployment.key.clone(), deployment)),
            Object::Overlay(overlay) => drop(self.overlays.insert(overlay.name.clone(), overlay)),
            Object::Agreement(agreement) => drop(self.agreements.insert(agreement.name.clone(), agreement)),
            Object::Buffer(buffer) => drop(self.buffers.insert(buffer.key.clone(), buffer)),
            Object::PodTemplate(template) => drop(self.pod_templates.insert(template.key.clone(), template)),
            Object::PoolState(name, json) => drop(self.pool_states.insert(name, json)),
            Object::StatefulSet(set) => drop(self.stateful_sets.insert(set.key.clone(), set)),
            Object::Job(job) => drop(self.jobs.insert(job.key.clone(), job)),
            Object::CronJob(job) => drop(self.cron_jobs.insert(job.key.clone(), job)),
            Object::Vpa(vpa) => drop(self.vpas.insert(vpa.key.clone(), vpa)),
            Object::DeviceClass(it) => drop(self.device_classes.insert(it.name.clone(), it)),
            Object::ResourceSlice(it) => drop(self.resource_slices.insert(it.name.clone(), it)),
            Object::ResourceClaim(it) => drop(self.resource_claims.insert(it.key.clone(), it)),
            Object::ResourceClaimTemplate(it) => drop(self.resource_claim_templates.insert(it.key.clone(), it)),
        }
    }

    /// Forgets an object.
    pub fn remove(&mut self, kind: Kind, key: &Key) {
        match kind {
            Kind::Pod => {
                if let Some(old) = self.pods.remove(key) {
                    self.unbind(&old);
                }
            }
            Kind::Node => self.remove_node(&key.name),
            Kind::Claim => self.remove_claim(&key.name),
            Kind::Pool => drop(self.pools.remove(&key.name)),
            Kind::NodeClass => drop(self.node_classes.remove(&key.name)),
            Kind::Policy => drop(self.policies.remove(&key.name)),
            Kind::DaemonSet => drop(self.daemon_sets.remove(key)),
            Kind::Pdb => drop(self.pdbs.remove(key)),
            Kind::Namespace => drop(self.namespaces.remove(&key.name)),
            Kind::VolumeClaim => drop(self.volume_claims.remove(key)),
            Kind::PersistentVolume => drop(self.volumes.remove(&key.name)),
            Kind::StorageClass => drop(self.storage_classes.remove(&key.name)),
            Kind::CsiNode => drop(self.csi_nodes.remove(&key.name)),
            Kind::VolumeAttachment => drop(self.volume_attachments.remove(&key.name)),
            Kind::Deployment => drop(self.deployments.remove(key)),
            Kind::Overlay => drop(self.overlays.remove(&key.name)),
            Kind::Agreement => drop(self.agreements.remove(&key.name)),
            Kind::Buffer => drop(self.buffers.remove(key)),
            Kind::PodTemplate => drop(self.pod_templates.remove(key)),
            Kind::PoolState => drop(self.pool_states.remove(&key.name)),
            Kind::StatefulSet => drop(self.stateful_sets.remove(key)),
            Kind::Job => drop(self.jobs.remove(key)),
            Kind::CronJob => drop(self.cron_jobs.remove(key)),
            Kind::Vpa => drop(self.vpas.remove(key)),
            Kind::DeviceClass => drop(self.device_classes.remove(&key.name)),
            Kind::ResourceSlice => drop(self.resource_slices.remove(&key.name)),
            Kind::ResourceClaim => drop(self.resource_claims.remove(key)),
            Kind::ResourceClaimTemplate => drop(self.resource_claim_templates.remove(key)),
        }
    }

    /// The keys of all objects of a kind, to tell what a fresh listing lacks.
    pub fn keys(&self, kind: Kind) -> Vec<Key> {
        fn global<T>(objects: &BTreeMap<Name, T>) -> Vec<Key> {
            objects.keys().map(|name| Key::new(Name::default(), name.clone())).collect()
        }
        match kind {
            Kind::Pod => self.pods.keys().cloned().collect(),
            Kind::Node => global(&self.nodes),
            Kind::Claim => global(&self.claims),
            Kind::Pool => global(&self.pools),
            Kind::NodeClass => global(&self.node_classes),
            Kind::Policy => global(&self.policies),
            Kind::DaemonSet => self.daemon_sets.keys().cloned().collect(),
            Kind::Pdb => self.pdbs.keys().cloned().collect(),
            Kind::Namespace => global(&self.namespaces),
            Kind::VolumeClaim => self.volume_claims.keys().cloned().collect(),
            Kind::PersistentVolume => global(&self.volumes),
            Kind::StorageClass => global(&self.storage_classes),
            Kind::CsiNode => global(&self.csi_nodes),
            Kind::VolumeAttachment => global(&self.volume_attachments),
            Kind::Deployment => self.deployments.keys().cloned().collect(),
            Kind::Overlay => global(&self.overlays),
            Kind::Agreement => global(&self.agreements),
            Kind::Buffer => self.buffers.keys().cloned().collect(),
            Kind::PodTemplate => self.pod_templates.keys().cloned().collect(),
            Kind::PoolState => global(&self.pool_states),
            Kind::StatefulSet => self.stateful_sets.keys().cloned().collect(),
            Kind::Job => self.jobs.keys().cloned().collect(),
            Kind::CronJob => self.cron_jobs.keys().cloned().collect(),
            Kind::Vpa => self.vpas.keys().cloned().collect(),
            Kind::DeviceClass => global(&self.device_classes),
            Kind::ResourceSlice => global(&self.resource_slices),
            Kind::ResourceClaim => self.resource_claims.keys().cloned().collect(),
            Kind::ResourceClaimTemplate => self.resource_claim_templates.keys().cloned().collect(),
        }
    }

    /// Nodes by name.
    pub fn nodes(&self) -> &BTreeMap<Name, Arc<Node>> {
        &self.nodes
    }

    /// NodeClaims by name.
    pub fn claims(&self) -> &BTreeMap<Name, Arc<Claim>> {
        &self.claims
    }

    /// The claim behind a node.
    pub fn claim_of(&self, node: &Node) -> Option<&Arc<Claim>> {
        self.claims.get(self.claim_by_provider_id.get(node.provider_id.as_ref()?)?)
    }

    /// The node of a claim.
    pub fn node_of(&self, claim: &Claim) -> Option<&Arc<Node>> {
        self.nodes.get(self.node_by_provider_id.get(claim.provider_id.as_ref()?)?)
    }

    /// All pods, in key order.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values()
    }

    /// The pods of a namespace whose names begin so.
    pub(crate) fn pods_named<'a, 'n>(
        &'a self,
        namespace: &'n str,
        prefix: &'n str,
    ) -> impl Iterator<Item = &'a Arc<Pod>> + Clone + use<'a, 'n> {
        let pods = self.pods.range(Key::new(namespace, prefix)..).map(|(_, pod)| pod);
        pods.take_while(move |pod| *pod.key.namespace == *namespace && pod.key.name.starts_with(prefix))
    }

    /// One pod.
    pub fn pod(&self, key: &Key) -> Option<&Arc<Pod>> {
        self.pods.get(key)
    }

    /// The pods bound to a node, finished ones included, in key order.
    pub fn pods_on(&self, node: &Name) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.pods_by_node.get(&Some(node.clone())).into_iter().flat_map(BTreeMap::values)
    }

    /// The pods that are bound to no node, in key order.
    pub fn unbound_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods_by_node.get(&None).into_iter().flat_map(BTreeMap::values)
    }

    /// A namespace's labels. One that the input lacks still has the label that every namespace gets.
    pub fn namespace_labels(&self, namespace: &Name) -> Cow<'_, Labels> {
        let implied = || Cow::Owned(Labels::from_iter([("kubernetes.io/metadata.name", namespace.clone())]));
        self.namespaces.get(namespace).map_or_else(implied, Cow::Borrowed)
    }

    fn unbind(&mut self, pod: &Pod) {
        if let Some(pods) = self.pods_by_node.get_mut(&pod.node) {
            pods.remove(&pod.key);
            if pods.is_empty() {
                self.pods_by_node.remove(&pod.node);
            }
        }
    }

    fn remove_node(&mut self, name: &Name) {
        if let Some(old) = self.nodes.remove(name) {
            unlink(&mut self.node_by_provider_id, old.provider_id.as_ref(), name);
        }
    }

    fn remove_claim(&mut self, name: &Name) {
        if let Some(old) = self.claims.remove(name) {
            unlink(&mut self.claim_by_provider_id, old.provider_id.as_ref(), name);
        }
    }
}

fn unlink(index: &mut BTreeMap<Name, Name>, provider_id: Option<&Name>, name: &Name) {
    if let Some(id) = provider_id.filter(|id| index.get(*id) == Some(name)) {
        index.remove(id);
    }
}

impl FromIterator<Object> for Cluster {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        let mut cluster = Cluster::default();
        objects.into_iter().for_each(|object| cluster.apply(object));
        cluster
    }
}
