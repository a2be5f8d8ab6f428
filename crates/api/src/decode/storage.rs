//! Volumes, their claims, classes and attachments.

use tenon_model::{
    CsiNode, InlineDisk, Key, Name, NodeSelector, NodeSelectorTerm, Operator, PersistentVolume, Requirement,
    StorageClass, VolumeAttachment, VolumeClaim,
};

use super::Interner;
use super::metadata::{Bare, Metadata};
use super::selector::{Expression, NodeTerms};
use crate::error::{At, Fault};
use crate::parse_units;
use crate::wire::{self, Text, objects};

/// In-tree provisioners and the CSI drivers that took them over, in the order of [`VolumeSpec::in_tree`].
const MIGRATED: [(&str, &str); 6] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
];

objects! {
    pub(super) struct PodVolume<'a> {
        name: Text<'a>,
        persistent_volume_claim: Option<ClaimSource<'a>>,
        ephemeral: Option<Box<Ephemeral<'a>>>,
        aws_elastic_block_store: Option<Box<Disk<'a>>>,
        gce_persistent_disk: Option<Box<Disk<'a>>>,
        iscsi: Option<Box<Disk<'a>>>,
        rbd: Option<Box<Disk<'a>>>,
    }

    pub(super) struct ClaimSource<'a> {
        claim_name: Text<'a>,
    }

    pub(super) struct Ephemeral<'a> {
        volume_claim_template: WireClaim<'a>,
    }

    /// Any kind of disk. Each has its own word for the identity.
    pub(super) struct Disk<'a> {
        #[serde(rename = "volumeID", alias = "volumeHandle", alias = "pdName", alias = "diskURI")]
        #[serde(alias = "volumePath", alias = "iqn", alias = "image")]
        id: Text<'a>,
        driver: Text<'a>,
        pool: Text<'a>,
        read_only: bool,
    }

    pub(super) struct WireClaim<'a> {
        metadata: Metadata<'a>,
        spec: ClaimSpec<'a>,
        status: ClaimStatus<'a>,
    }

    pub(super) struct ClaimSpec<'a> {
        volume_name: Text<'a>,
        storage_class_name: Text<'a>,
        access_modes: Vec<Text<'a>>,
        resources: ClaimResources<'a>,
    }

    pub(super) struct ClaimResources<'a> {
        requests: Size<'a>,
    }

    pub(super) struct Size<'a> {
        storage: wire::Number<'a>,
    }

    struct ClaimReference<'a> {
        namespace: Text<'a>,
        name: Text<'a>,
    }

    pub(super) struct ClaimStatus<'a> {
        phase: Text<'a>,
    }

    struct Volume<'a> {
        metadata: Metadata<'a>,
        spec: VolumeSpec<'a>,
    }

    struct VolumeSpec<'a> {
        storage_class_name: Text<'a>,
        capacity: Size<'a>,
        claim_ref: Option<ClaimReference<'a>>,
        node_affinity: VolumeAffinity<'a>,
        csi: Option<Disk<'a>>,
        aws_elastic_block_store: Option<Disk<'a>>,
        gce_persistent_disk: Option<Disk<'a>>,
        azure_disk: Option<Disk<'a>>,
        cinder: Option<Disk<'a>>,
        vsphere_volume: Option<Disk<'a>>,
        portworx_volume: Option<Disk<'a>>,
    }

    struct VolumeAffinity<'a> {
        required: Option<NodeTerms<'a>>,
    }

    struct Class<'a> {
        metadata: Metadata<'a>,
        provisioner: Text<'a>,
        volume_binding_mode: Text<'a>,
        allowed_topologies: Vec<Topology<'a>>,
    }

    struct Topology<'a> {
        match_label_expressions: Vec<Expression<'a>>,
    }

    struct WireCsiNode<'a> {
        metadata: Metadata<'a>,
        spec: Drivers<'a>,
    }

    struct Drivers<'a> {
        drivers: Vec<Driver<'a>>,
    }

    struct Driver<'a> {
        name: Text<'a>,
        allocatable: Allocatable,
    }

    struct Attachment<'a> {
        metadata: Metadata<'a>,
        spec: AttachmentSpec<'a>,
    }

    struct AttachmentSpec<'a> {
        node_name: Text<'a>,
        source: AttachmentSource<'a>,
    }

    struct AttachmentSource<'a> {
        persistent_volume_name: Text<'a>,
    }
}

#[derive(Default, Hash, serde::Deserialize)]
struct Allocatable {
    count: Option<u32>,
}

pub(super) fn claim(json: &str, interner: &mut Interner) -> Result<VolumeClaim, Fault> {
    let claim: WireClaim = wire::parse(json)?;
    claim.convert(claim.metadata.key(interner)?, interner)
}

pub(super) fn volume(json: &str, interner: &mut Interner) -> Result<PersistentVolume, Fault> {
    let Volume { metadata, spec } = wire::parse(json)?;
    let in_tree = spec.in_tree().into_iter().zip(MIGRATED).find_map(|(disk, (_, driver))| Some((driver, disk?)));
    let disk = spec.csi.as_ref().map(|disk| (&*disk.driver, disk)).or(in_tree);
    let affinity = spec.node_affinity.required.as_ref().map(|terms| terms.convert(interner));
    Ok(PersistentVolume {
        name: metadata.name(interner)?,
        labels: metadata.labels(interner)?,
        node_affinity: affinity.transpose().at("spec.nodeAffinity.required")?,
        attachment: disk.map(|(driver, disk)| (interner.name(driver), Name::from(&*disk.id))),
        storage_class: interner.given(&spec.storage_class_name),
        size: spec.capacity.bytes(),
        claim: spec.claim_ref.as_ref().map(|claim| Key::new(interner.name(&claim.namespace), &*claim.name)),
    })
}

pub(super) fn class(json: &str, interner: &mut Interner) -> Result<StorageClass, Fault> {
    let class: Class = wire::parse(json)?;
    let provisioner = class.provisioner.required().at("provisioner")?;
    let migrated = MIGRATED.iter().find(|(in_tree, _)| *in_tree == provisioner);
    let modes = [("", false), ("Immediate", false), ("WaitForFirstConsumer", true)];
    let terms: Vec<_> = class.allowed_topologies.iter().map(|topology| topology.convert(interner)).collect();
    Ok(StorageClass {
        name: class.metadata.name(interner)?,
        provisioner: interner.name(migrated.map_or(provisioner, |(_, driver)| driver)),
        waits_for_consumer: class.volume_binding_mode.one_of(&modes).at("volumeBindingMode")?,
        allowed_topologies: (!terms.is_empty()).then_some(NodeSelector(terms)),
    })
}

/// Whether a StorageClass is the one that claims without a class get.
pub(crate) fn is_default_class(json: &str) -> bool {
    let annotations = wire::parse::<Bare>(json).and_then(|class| class.metadata.annotations());
    annotations.is_ok_and(|annotations| annotations.is_default_class == "true")
}

pub(super) fn csi_node(json: &str, interner: &mut Interner) -> Result<CsiNode, Fault> {
    let WireCsiNode { metadata, spec } = wire::parse(json)?;
    let limits =
        spec.drivers.iter().filter_map(|driver| Some((interner.name(&driver.name), driver.allocatable.count?)));
    Ok(CsiNode { limits: limits.collect(), name: metadata.name(interner)? })
}

pub(super) fn attachment(json: &str, interner: &mut Interner) -> Result<VolumeAttachment, Fault> {
    let Attachment { metadata, spec } = wire::parse(json)?;
    Ok(VolumeAttachment {
        name: metadata.name(interner)?,
        node: interner.name(spec.node_name.required().at("spec.nodeName")?),
        volume: interner.given(&spec.source.persistent_volume_name),
    })
}

impl PodVolume<'_> {
    /// The claim behind this volume of the named pod.
    pub(super) fn claim_name(&self, pod: &str) -> Option<Name> {
        match &self.persistent_volume_claim {
            Some(source) => Some(Name::from(&*source.claim_name)),
            None => self.ephemeral.as_ref().map(|_| format!("{pod}-{}", &*self.name).into()),
        }
    }

    pub(super) fn inline_disk(&self) -> Option<InlineDisk> {
        let kinds = [
            ("ebs", &self.aws_elastic_block_store),
            ("gce", &self.gce_persistent_disk),
            ("iscsi", &self.iscsi),
            ("rbd", &self.rbd),
        ];
        let (kind, disk) = kinds.into_iter().find_map(|(kind, disk)| Some((kind, disk.as_ref()?)))?;
        let id = match kind {
            "rbd" => format!("rbd:{}/{}", disk.pool.or("rbd"), &*disk.id),
            _ => format!("{kind}:{}", &*disk.id),
        };
        Some(InlineDisk { id: id.into(), shareable: disk.read_only && kind != "ebs" })
    }
}

impl WireClaim<'_> {
    pub(super) fn convert(&self, key: Key, interner: &mut Interner) -> Result<VolumeClaim, Fault> {
        let annotations = self.metadata.annotations()?;
        Ok(VolumeClaim {
            key,
            // A claim that names its volume can bind to no other, so it need not have finished binding.
            volume: interner.given(&self.spec.volume_name),
            storage_class: interner
                .given(&annotations.storage_class)
                .or_else(|| interner.given(&self.spec.storage_class_name)),
            size: self.spec.resources.requests.bytes(),
            selected_node: interner.given(&annotations.selected_node),
            single_pod: self.spec.access_modes.iter().any(|mode| *mode == "ReadWriteOncePod"),
            many_nodes: self.spec.access_modes.iter().any(|mode| *mode == "ReadWriteMany" || *mode == "ReadOnlyMany"),
            unusable: self.metadata.deleted_at()?.is_some() || self.status.phase == "Lost",
        })
    }
}

impl Size<'_> {
    /// Sizes only choose among free local volumes, so one that cannot be read is no reason to refuse the object.
    fn bytes(&self) -> i64 {
        parse_units(&self.storage).unwrap_or(0)
    }
}

impl<'a> VolumeSpec<'a> {
    fn in_tree(&self) -> [Option<&Disk<'a>>; MIGRATED.len()] {
        [
            &self.aws_elastic_block_store,
            &self.gce_persistent_disk,
            &self.azure_disk,
            &self.cinder,
            &self.vsphere_volume,
            &self.portworx_volume,
        ]
        .map(Option::as_ref)
    }
}

impl Topology<'_> {
    fn convert(&self, interner: &mut Interner) -> NodeSelectorTerm {
        let labels = self.match_label_expressions.iter().map(|expression| Requirement {
            key: interner.name(&expression.key),
            operator: Operator::In,
            values: interner.names(&expression.values),
        });
        NodeSelectorTerm { labels: labels.collect(), names: Vec::new() }
    }
}
