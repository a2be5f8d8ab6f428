//! Persistent volumes, and where they let a pod run.

use std::collections::BTreeMap;

use crate::{Cluster, Key, Labels, Name, NodeSelector, NodeSelectorTerm, Operator, Pod, Requirement, keys};

/// The labels that confine a volume, each with the node label that serves if the node lacks it.
const TOPOLOGY_LABELS: [(&str, Option<&str>); 4] = [
    (keys::ZONE, None),
    (keys::REGION, None),
    ("failure-domain.beta.kubernetes.io/zone", Some(keys::ZONE)),
    ("failure-domain.beta.kubernetes.io/region", Some(keys::REGION)),
];
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeClaim {
    /// Namespace and name.
    pub key: Key,
    /// `spec.volumeName`, once the claim is bound.
    pub volume: Option<Name>,
    /// `spec.storageClassName`.
    pub storage_class: Option<Name>,
    /// The bytes that it requests.
    pub size: i64,
    /// The annotation `volume.kubernetes.io/selected-node`.
    pub selected_node: Option<Name>,
    /// Whether its access mode is `ReadWriteOncePod`.
    pub single_pod: bool,
    /// Whether several nodes may mount it at once: `ReadWriteMany` or `ReadOnlyMany`.
    pub many_nodes: bool,
    /// Whether it is being deleted or has lost its volume.
    pub unusable: bool,
}

/// A PersistentVolume.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PersistentVolume {
    /// Its name.
    pub name: Name,
    /// Its labels, which may name zones and regions.
    pub labels: Labels,
    /// `spec.nodeAffinity.required`.
    pub node_affinity: Option<NodeSelector>,
    /// The CSI driver that attaches it, in-tree plugins translated, and its handle there.
    pub attachment: Option<(Name, Name)>,
    /// `spec.storageClassName`.
    pub storage_class: Option<Name>,
    /// Its bytes.
    pub size: i64,
    /// `spec.claimRef`: the claim that has it, had it, or that it is kept for.
    pub claim: Option<Key>,
}

/// A StorageClass.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StorageClass {
    /// Its name.
    pub name: Name,
    /// Its provisioner, in-tree plugins translated to their CSI driver.
    pub provisioner: Name,
    /// Whether its binding mode is `WaitForFirstConsumer`.
    pub waits_for_consumer: bool,
    /// `allowedTopologies`, if it has any.
    pub allowed_topologies: Option<NodeSelector>,
}

/// A CSINode.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CsiNode {
    /// The node's name.
    pub name: Name,
    /// How many volumes each driver can attach, for the drivers that say.
    pub limits: BTreeMap<Name, u32>,
}

/// A VolumeAttachment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeAttachment {
    /// Its name.
    pub name: Name,
    /// The node.
    pub node: Name,
    /// The PersistentVolume.
    pub volume: Option<Name>,
}

/// What a pod's claims ask of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct VolumeNeeds {
    /// Selectors that must all accept the node.
    pub reach: Vec<NodeSelector>,
    /// Driver and identity of each volume that counts against attach limits.
    pub attachments: Vec<(Name, Name)>,
    /// The claims that no other pod may use.
    pub exclusive: Vec<Name>,
}

impl Cluster {
    /// What the pod's claims ask of a node, or why no node will do, as the end of the sentence "the pod …".
    pub fn volume_needs(&self, pod: &Pod) -> Result<VolumeNeeds, String> {
        let mut needs = VolumeNeeds { attachments: self.attachments_of(pod), ..VolumeNeeds::default() };
        for name in &pod.volume_claims {
            let refusal = |cause: &str| format!("uses PersistentVolumeClaim {name}, which {cause}");
            let claim = self.volume_claim(pod, name).ok_or_else(|| refusal("does not exist"))?;
            needs.reach.extend(self.reach_of(claim, pod).map_err(refusal)?);
            needs.exclusive.extend(claim.single_pod.then(|| name.clone()));
        }
        needs.reach.sort();
        needs.reach.dedup();
        Ok(needs)
    }

    /// Driver and identity of each volume that the pod has attached, or would. Unlike [`Self::volume_needs`], it also
    /// answers for a running pod whose claim is being deleted.
    pub fn attachments_of(&self, pod: &Pod) -> Vec<(Name, Name)> {
        let attachment = |name| {
            let claim = self.volume_claim(pod, name)?;
            match claim.volume.as_ref().and_then(|volume| self.volumes.get(volume)) {
                Some(volume) => volume.attachment.clone(),
                None => Some((self.class_of(claim)?.provisioner.clone(), format!("claim {}", claim.key).into())),
            }
        };
        let mut attachments: Vec<_> = pod.volume_claims.iter().filter_map(attachment).collect();
        attachments.sort();
        attachments.dedup();
        attachments
    }

    fn volume_claim(&self, pod: &Pod, name: &Name) -> Option<&VolumeClaim> {
        self.volume_claims.get(&Key::new(pod.key.namespace.clone(), name.clone())).map(|claim| &**claim)
    }

    fn class_of(&self, claim: &VolumeClaim) -> Option<&StorageClass> {
        self.storage_classes.get(claim.storage_class.as_ref()?)
    }

    fn reach_of(&self, claim: &VolumeClaim, pod: &Pod) -> Result<Vec<NodeSelector>, &'static str> {
        if claim.unusable {
            return Err("is being deleted or has lost its volume");
        }
        if let Some(name) = &claim.volume {
            let volume = self.volumes.get(name).ok_or("is bound to a PersistentVolume that does not exist")?;
            return Ok(volume.node_affinity.iter().cloned().chain(labelled_reach(&volume.labels)).collect());
        }
        let class = self.class_of(claim).ok_or("is not bound and has no StorageClass")?;
        if !class.waits_for_consumer {
            return Err("is not bound yet");
        }
        if *class.provisioner == *NO_PROVISIONER {
            if pod.node.is_some() {
                return Err("is not bound, and its StorageClass provisions nothing");
            }
            return Ok(class.allowed_topologies.iter().cloned().chain(self.local_reach(claim, pod)).collect());
        }
        let only = |node: &Name| {
            let names = vec![Requirement::equals("metadata.name", node.clone())];
            NodeSelector(vec![NodeSelectorTerm { labels: Vec::new(), names }])
        };
        Ok(class.allowed_topologies.iter().cloned().chain(claim.selected_node.as_ref().map(only)).collect())
    }
}

/// What a volume's zone and region labels ask of a node. A node with no such label at all reaches every volume.
fn labelled_reach(labels: &Labels) -> impl Iterator<Item = NodeSelector> {
    let lacks = |key: &str| Requirement::new::<Name>(key, Operator::DoesNotExist, []);
    TOPOLOGY_LABELS.into_iter().filter_map(move |(key, fallback)| {
        let values = labels.get(key)?;
        let within = |key: &str| Requirement::new(key, Operator::In, values.split("__"));
        let mut terms = vec![vec![within(key)], TOPOLOGY_LABELS.map(|(key, _)| lacks(key)).into()];
        terms.extend(fallback.map(|fallback| vec![lacks(key), within(fallback)]));
        Some(NodeSelector(terms.into_iter().map(|labels| NodeSelectorTerm { labels, names: Vec::new() }).collect()))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Object;

    const BETA_ZONE: &str = TOPOLOGY_LABELS[2].0;

    fn in_zone(zone: &str) -> Option<NodeSelector> {
        let labels = vec![Requirement::equals(keys::ZONE, zone)];
        Some(NodeSelector(vec![NodeSelectorTerm { labels, names: Vec::new() }]))
    }

    fn cluster(claim: VolumeClaim, volume: PersistentVolume) -> (Cluster, Pod) {
        let class = |name: &str, provisioner: &str, waits_for_consumer| {
            let (name, provisioner) = (name.into(), provisioner.into());
            Object::StorageClass(StorageClass {
                name,
                provisioner,
                waits_for_consumer,
                allowed_topologies: in_zone("b"),
            })
        };
        let objects = [
            Object::VolumeClaim(Arc::new(VolumeClaim { key: Key::new("apps", "data"), ..claim })),
            Object::PersistentVolume(Arc::new(PersistentVolume { name: "pv".into(), ..volume })),
            class("late", "ebs", true),
            class("immediate", "ebs", false),
            class("local", NO_PROVISIONER, true),
        ];
        let pod = Pod { key: Key::new("apps", "db"), volume_claims: vec!["data".into(); 2], ..Pod::default() };
        (Cluster::from_iter(objects), pod)
    }

    fn needs(claim: VolumeClaim, volume: PersistentVolume) -> Result<VolumeNeeds, String> {
        let (cluster, pod) = cluster(claim, volume);
        cluster.volume_needs(&pod)
    }

    fn bound() -> VolumeClaim {
        VolumeClaim { volume: Some("pv".into()), ..VolumeClaim::default() }
    }

    fn unbound(class: &str) -> VolumeClaim {
        VolumeClaim { storage_class: Some(class.into()), ..VolumeClaim::default() }
    }

    fn disk() -> PersistentVolume {
        let attachment = Some(("ebs".into(), "vol-1".into()));
        PersistentVolume { node_affinity: in_zone("a"), attachment, ..PersistentVolume::default() }
    }

    fn reaches(needs: &VolumeNeeds, node: &str, key: &str, value: &str) -> bool {
        needs.reach.iter().all(|selector| selector.matches(node, &Labels::from_iter([(key, value)])))
    }

    #[test]
    fn a_bound_claim_follows_its_volume() {
        let needs = needs(VolumeClaim { single_pod: true, ..bound() }, disk()).unwrap();
        assert!(reaches(&needs, "n", keys::ZONE, "a") && !reaches(&needs, "n", keys::ZONE, "b"));
        assert_eq!(needs.attachments, [("ebs".into(), "vol-1".into())]);
        assert!(needs.exclusive.contains(&"data".into()));
    }

    #[test]
    fn zone_labels_bind_only_nodes_that_have_some() {
        let volume = PersistentVolume { labels: Labels::from_iter([(BETA_ZONE, "a__b")]), ..Default::default() };
        let needs = needs(bound(), volume).unwrap();
        let nodes =
            [(BETA_ZONE, "a"), (keys::ZONE, "b"), (keys::ARCH, "arm64"), (keys::ZONE, "c"), (keys::REGION, "r")];
        assert_eq!(nodes.map(|(key, value)| reaches(&needs, "n", key, value)), [true, true, true, false, false]);
    }

    #[test]
    fn an_unbound_claim_follows_its_class_and_selected_node() {
        let needs = needs(VolumeClaim { selected_node: Some("n".into()), ..unbound("late") }, disk()).unwrap();
        let nodes = [("n", "b"), ("n", "a"), ("other", "b")];
        assert_eq!(nodes.map(|(node, zone)| reaches(&needs, node, keys::ZONE, zone)), [true, false, false]);
        assert_eq!(needs.attachments, [("ebs".into(), "claim apps/data".into())]);
    }

    #[test]
    fn a_claim_that_no_node_can_serve_says_why() {
        for (claim, cause) in [
            (VolumeClaim { unusable: true, ..bound() }, "being deleted"),
            (VolumeClaim { volume: Some("gone".into()), ..bound() }, "PersistentVolume that does not exist"),
            (unbound("gone"), "no StorageClass"),
            (unbound("immediate"), "not bound yet"),
        ] {
            assert!(needs(claim, disk()).unwrap_err().contains(cause), "{cause}");
        }
        let (_, pod) = cluster(bound(), disk());
        assert!(Cluster::default().volume_needs(&pod).unwrap_err().ends_with("data, which does not exist"));
    }

    #[test]
    fn a_pod_does_not_leave_the_node_whose_local_volume_it_waits_for() {
        let (cluster, pod) = cluster(unbound("local"), disk());
        assert!(cluster.volume_needs(&pod).is_ok());
        let bound = Pod { node: Some("n".into()), ..pod };
        assert!(cluster.volume_needs(&bound).unwrap_err().contains("provisions nothing"));
    }

    #[test]
    fn a_deleted_claim_stays_attached() {
        let (cluster, pod) = cluster(VolumeClaim { unusable: true, ..bound() }, disk());
        assert_eq!(cluster.attachments_of(&pod).len(), 1);
    }
}
