//! An EC2NodeClass as it is stored, and with what AWS says of it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use tenon_model::{Labels, Name, NodeClass, PlacementGroup, SignedDuration};

use crate::spec::Spec;
use crate::{Problem, Status, keys, validation};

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
    /// Its `spec`, or an empty one if that cannot be read.
    pub spec: Spec,
    /// Why Tenon cannot honour it.
    pub fault: Option<Problem>,
    /// Its `status`.
    pub status: Status,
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
        let metadata = Metadata::deserialize(&object["metadata"]).unwrap_or_default();
        let spec = Spec::read(&object["spec"]);
        let mut class = Self {
            name: metadata.name.into(),
            uid: metadata.uid,
            version: metadata.resource_version,
            generation: metadata.generation,
            is_deleted: metadata.deletion_timestamp.is_some(),
            annotations: metadata.annotations.into_iter().collect(),
            finalizers: metadata.finalizers,
            raw_spec: object["spec"].clone(),
            fault: spec
                .as_ref()
                .map_or_else(|problem| Some(problem.clone()), |spec| validation::faults(spec).into_iter().next()),
            spec: spec.unwrap_or_default(),
            status: Status::deserialize(&object["status"]).unwrap_or_default(),
        };
        class.fault = class.fault.take().or_else(|| class.ami_wait().err());
        class
    }

    /// How long a new AMI waits, if the class has a time of its own.
    pub fn ami_wait(&self) -> Result<Option<SignedDuration>, Problem> {
        let wait = self.annotations.get(keys::AMI_WAIT).map(|text| tenon_api::parse_duration(text)).transpose();
        let field = format!("metadata.annotations[{:?}]", keys::AMI_WAIT);
        wait.map_err(|cause| Problem { field, ..Problem::new("ValidationFailed", cause.to_string()) })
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
        NodeClass { name: name.clone(), generation: *generation, ready: self.is_ready(), ..NodeClass::default() }
    }
}
