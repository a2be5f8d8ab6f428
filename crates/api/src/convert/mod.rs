//! Karpenter's older APIs to v1: Provisioners and AWSNodeTemplates, and v1beta1 NodePools and EC2NodeClasses.

mod class;
mod fields;
mod kubelet;
mod pool;
mod provisioner;
mod selector;

use serde_json::{Map, Value, json};

use self::fields::Fields;
use crate::error::{At, Fault};

const POOL: (&str, &str) = ("karpenter.sh/v1", "NodePool");
const CLASS: (&str, &str) = ("karpenter.k8s.aws/v1", "EC2NodeClass");
const OLD_POOL: (&str, &str) = ("karpenter.sh/v1beta1", "NodePool");
const OLD_CLASS: (&str, &str) = ("karpenter.k8s.aws/v1beta1", "EC2NodeClass");
const PROVISIONER: (&str, &str) = ("karpenter.sh/v1alpha5", "Provisioner");
const NODE_TEMPLATE: (&str, &str) = ("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate");
/// The `apiVersion` and `kind` of everything that is converted.
pub(crate) const OLD: [(&str, &str); 4] = [OLD_POOL, OLD_CLASS, PROVISIONER, NODE_TEMPLATE];

/// An object to convert, or one of v1 that others may refer to.
#[derive(Clone, Copy, Debug)]
pub struct Original<'a> {
    /// Its file. Of two node classes with one name, a pool means the one in its own file.
    pub file: &'a str,
    /// The object.
    pub object: &'a Value,
}

/// What nodes run as where a node template leaves that to Karpenter's former global setting.
#[derive(Clone, Debug)]
pub enum Identity {
    /// This IAM role.
    Role(String),
    /// This instance profile.
    InstanceProfile(String),
    /// A placeholder stands in.
    Unknown,
}

/// What became of the originals. One that neither list mentions is right as it is.
#[derive(Debug, Default)]
pub struct Conversion {
    /// The v1 objects, in the order of their originals. Together they replace those.
    pub objects: Vec<Converted>,
    /// The originals that were not valid in their own version, by position.
    pub failures: Vec<(usize, Fault)>,
}

/// An object of v1.
#[derive(Clone, Debug)]
pub struct Converted {
    /// The position of its original.
    pub origin: usize,
    /// The object.
    pub object: Value,
    /// Each default that was written out and each change in meaning, by the original's field.
    pub notes: Vec<Fault>,
    /// What v1 cannot express, so that the object is not fit to be applied.
    pub gaps: Vec<Fault>,
    /// Fields of v1, each with the original's field that it came from. The first that leads a path counts.
    moves: Vec<(&'static str, String)>,
    /// The same for those whose parts the original does not have, such as the terms that a selector's map becomes.
    rebuilt: Vec<(&'static str, String)>,
}

/// A v1 object in the making.
#[derive(Clone, Debug)]
struct Draft {
    converted: Converted,
    is_changed: bool,
    /// The settings that a pool must hand to its node class, and their field.
    kubelet: Option<(&'static str, Fields)>,
}

/// Whether [`convert`] changes such objects, or needs them to convert others.
pub fn concerns(api_version: &str, kind: &str) -> bool {
    OLD.iter().chain(&[POOL, CLASS]).any(|known| *known == (api_version, kind))
}

/// Converts the originals together, since a pool's kubelet settings move to its node class.
pub fn convert(originals: &[Original], identity: &Identity) -> Conversion {
    let (mut drafts, mut failures) = (Vec::new(), Vec::new());
    for (origin, original) in originals.iter().enumerate() {
        match draft(origin, originals, identity) {
            Ok(own) => drafts.extend(own),
            Err(fault) if OLD.contains(&type_of(original.object)) => failures.push((origin, fault)),
            // It is passed on as it is, and so is what is wrong with it.
            Err(_) => {}
        }
    }
    kubelet::move_to_classes(&mut drafts, originals);
    drafts.sort_by_key(|draft| draft.converted.origin);
    let by_origin = drafts.chunk_by(|a, b| a.converted.origin == b.converted.origin);
    let changed = by_origin.filter(|drafts| drafts.iter().any(|draft| draft.is_changed)).flatten();
    Conversion { objects: changed.map(|draft| draft.converted.clone()).collect(), failures }
}

fn draft(origin: usize, originals: &[Original], identity: &Identity) -> Result<Vec<Draft>, Fault> {
    let original = originals[origin].object;
    let old_type = type_of(original);
    let mut object = Fields::of(original.clone())?;
    let metadata = fields::metadata(object.take_fields("metadata")?).at("metadata")?;
    let spec = object.take_fields("spec")?;
    let new_type = if [POOL, OLD_POOL, PROVISIONER].contains(&old_type) { POOL } else { CLASS };
    let mut draft = Draft::new(origin, new_type, metadata);
    let stray = object.names().filter(|name| !["apiVersion", "kind", "status"].contains(name));
    stray.for_each(|name| draft.gap(name, "unknown field"));
    match old_type {
        PROVISIONER => return provisioner::convert(spec, draft, originals, identity),
        OLD_POOL => pool::convert(spec, &mut draft)?,
        NODE_TEMPLATE => class::from_node_template(spec, "spec", &mut draft, identity)?,
        OLD_CLASS => class::from_v1beta1(spec, &mut draft)?,
        POOL | CLASS => {
            draft.is_changed = false;
            draft.set_spec(spec);
            kubelet::take_parked(&mut draft);
        }
        _ => return Ok(Vec::new()),
    }
    Ok(vec![draft])
}

fn type_of(object: &Value) -> (&str, &str) {
    (object["apiVersion"].as_str().unwrap_or_default(), object["kind"].as_str().unwrap_or_default())
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

impl Converted {
    /// A fault of the v1 object, under the name that its field has in the original.
    pub fn trace(&self, fault: Fault) -> Fault {
        let rebuilt = self.rebuilt.iter().find(|(new, _)| fault.field().starts_with(new)).map(|(_, old)| old.clone());
        let moved = self.moves.iter().find_map(|(new, old)| Some(format!("{old}{}", fault.field().strip_prefix(new)?)));
        rebuilt.or(moved).map_or_else(|| fault.clone(), |field| Fault::new(field, fault.cause()))
    }
}

impl Draft {
    fn new(origin: usize, (api_version, kind): (&str, &str), metadata: Map<String, Value>) -> Self {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        let (notes, gaps, moves, rebuilt) = Default::default();
        let converted = Converted { origin, object, notes, gaps, moves, rebuilt };
        Self { converted, is_changed: true, kubelet: None }
    }

    fn name(&self) -> &str {
        name_of(&self.converted.object)
    }

    fn set_spec(&mut self, spec: Fields) {
        self.converted.object["spec"] = spec.into();
    }

    fn note(&mut self, field: impl std::fmt::Display, text: impl std::fmt::Display) {
        self.converted.notes.push(Fault::new(field, text));
    }

    fn gap(&mut self, field: impl std::fmt::Display, text: impl std::fmt::Display) {
        self.converted.gaps.push(Fault::new(field, text));
    }

    fn moved(&mut self, new: &'static str, old: impl Into<String>) {
        self.converted.moves.push((new, old.into()));
    }

    fn rebuilt(&mut self, new: &'static str, old: impl Into<String>) {
        self.converted.rebuilt.push((new, old.into()));
    }
}
