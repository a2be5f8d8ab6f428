//! An EC2NodeClass as it is stored, and with what AWS says of it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use tenon_model::{Labels, Name, NodeClass, SignedDuration};

use crate::kubelet::Kubelet;
use crate::spec::Spec;
use crate::{Problem, Status, Zone, fields, keys, validation};

/// An EC2NodeClass.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Class {
    /// Its name.
    pub name: Name,
    /// Its UID.
    pub uid: String,
    /// Its `resourceVersion`.
    pub version: String,
    /// Its generation.
    pub generation: i64,
    /// Whether it is being deleted.
    pub is_deleted: bool,
    /// Its annotations.
    pub annotations: Labels,
    /// Its finalizers.
    pub finalizers: Vec<String>,
    /// Its `spec` as stored.
    pub raw_spec: Value,
    /// Its `spec`, as far as that can be read.
    pub spec: Spec,
    /// Why Tenon cannot honour it.
    pub fault: Option<Problem>,
    /// Its `status`.
    pub status: Status,
    pub(crate) kubelet: Kubelet,
    /// The values that could not be read.
    left_out: Vec<Problem>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: String,
    resource_version: String,
    generation: i64,
    deletion_timestamp: Option<String>,
    annotations: BTreeMap<String, String>,
    finalizers: Vec<String>,
}

impl Class {
    /// Reads the object. Whatever is wrong with its `spec` becomes its [`Self::fault`].
    pub fn read(object: &Value) -> Self {
        let mut left_out = Vec::new();
        let metadata: Metadata = fields::read("metadata", object["metadata"].clone(), &mut Vec::new());
        let spec: Spec = fields::read("spec", object["spec"].clone(), &mut left_out);
        let fault = left_out
            .iter()
            .find(|problem| !is_novelty(problem))
            .cloned()
            .or_else(|| validation::faults(&spec).into_iter().next());
        let mut class = Self {
            name: metadata.name.into(),
            uid: metadata.uid,
            version: metadata.resource_version,
            generation: metadata.generation,
            is_deleted: metadata.deletion_timestamp.is_some(),
            annotations: metadata.annotations.into_iter().collect(),
            finalizers: metadata.finalizers,
            raw_spec: object["spec"].clone(),
            kubelet: Kubelet::usable(&spec, &mut left_out),
            status: fields::read("status", object["status"].clone(), &mut left_out),
            spec,
            fault,
            left_out,
        };
        class.fault = class.fault.take().or_else(|| class.ami_wait().err());
        class
    }

    /// The class that a plan's input holds, if it is an EC2NodeClass.
    pub fn of(class: &NodeClass) -> Option<Self> {
        let object: Value = serde_json::from_str(class.manifest.as_ref()?).ok()?;
        (object["kind"] == "EC2NodeClass").then(|| Self { name: class.name.clone(), ..Self::read(&object) })
    }

    /// The values that its nodes are sized without.
    pub fn ignored(&self) -> Vec<Problem> {
        // The model has read the conditions.
        let unread = self.left_out.iter().filter(|problem| !problem.field.starts_with("status.conditions"));
        let terms = self.spec.ami_selector_terms.iter().enumerate();
        let aliases = terms.filter(|(_, term)| !term.alias.is_empty() && term.family().is_none()).map(|(at, term)| {
            Problem::invalid(&format!("amiSelectorTerms[{at}].alias"), format!("{:?} names no AMI family", term.alias))
        });
        let sizes = self.spec.block_device_mappings.iter().enumerate().filter_map(|(at, device)| {
            let size = device.ebs.as_ref().filter(|ebs| ebs.bytes().is_none())?.volume_size.as_ref()?;
            let field = format!("blockDeviceMappings[{at}].ebs.volumeSize");
            Some(Problem::invalid(&field, format!("{size:?} is not a size such as 100Gi")))
        });
        unread.cloned().chain(aliases).chain(sizes).collect()
    }

    /// The zone of each of its subnets.
    pub fn zones(&self) -> impl Iterator<Item = Zone> {
        let given = |text: &str| (!text.is_empty()).then(|| Name::from(text));
        self.status.subnets.iter().filter_map(move |it| Some(Zone { name: given(&it.zone)?, id: given(&it.zone_id) }))
    }

    /// How long a new AMI waits, if the class has a time of its own.
    pub fn ami_wait(&self) -> Result<Option<SignedDuration>, Problem> {
        let wait = self.annotations.get(keys::AMI_WAIT).map(|text| tenon_api::parse_duration(text)).transpose();
        wait.map_err(|cause| Problem::at(&format!("metadata.annotations[{:?}]", keys::AMI_WAIT), cause))
    }
}

/// A class, with what its status has no place for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolved {
    /// The class, with its newest status.
    pub class: Class,
    /// The group that it selects.
    pub placement: Option<PlacementGroup>,
}

/// A placement group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlacementGroup {
    /// Its ID, such as `pg-0123`.
    pub id: Name,
    /// `cluster`, `partition` or `spread`.
    pub strategy: Name,
    /// How many partitions it has, if any.
    pub partitions: u32,
}

impl Resolved {
    /// Whether nodes can be launched from it, and compared with it.
    pub fn is_ready(&self) -> bool {
        let Class { spec, status, generation, is_deleted, fault, .. } = &self.class;
        status.is_ready(*generation)
            && !is_deleted
            && fault.is_none()
            && spec.placement_group_selector.is_some() == self.placement.is_some()
    }

    /// What the control loop knows of it.
    pub fn summary(&self) -> NodeClass {
        let Class { name, generation, .. } = &self.class;
        let unknown_fields =
            self.class.left_out.iter().filter(|it| is_novelty(it)).map(|it| it.field.as_str().into()).collect();
        NodeClass {
            name: name.clone(),
            generation: *generation,
            ready: self.is_ready(),
            unknown_fields,
            ..NodeClass::default()
        }
    }
}

/// Whether it is a field of a later Karpenter that nodes can be launched without. A term without one would select more.
fn is_novelty(problem: &Problem) -> bool {
    problem.cause == fields::UNKNOWN && !problem.field.contains("Selector")
}
