//! Tenon's marks on an object, and the merge patch that removes them.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tenon_live::LEADER_LABEL;
use tenon_model::keys;

use crate::json::{items, text};

const DOMAIN: &str = "tenon.sh/";
const TAINTS: [&str; 5] = [keys::DRAINING, keys::LEAVING_SOON, keys::PINNED, keys::SURPLUS, keys::AWAITING_PODS];
/// The annotations in that domain that users write.
const SETTINGS: [&str; 2] = ["tenon.sh/ami-wait", keys::EVICTION_COST];
/// Tenon's labels are listed by name, since a pool may require any other label of its nodes.
const LABELS: [&str; 2] = [keys::STEERING_TARGET, LEADER_LABEL];
/// A drain puts this label on its node.
const NO_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// What to remove from one object.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Erasure {
    /// The marks, in words.
    pub marks: Vec<String>,
    pub patch: Value,
}

/// Which of the marks that Karpenter makes too are left over, rather than part of a drain.
#[derive(Debug, Default)]
pub(super) struct Drains {
    /// Karpenter clears such marks by itself, and some are its own.
    pub karpenter_leads: bool,
    /// The provider IDs of nodes and claims that are being deleted.
    pub deleting: BTreeSet<String>,
}

impl Drains {
    fn is_left_over(&self, object: &Value) -> bool {
        !self.karpenter_leads && !self.is_going(object)
    }

    fn is_going(&self, object: &Value) -> bool {
        is_deleting(object) || self.deleting.contains(provider_id(object))
    }
}

pub(super) fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// The provider ID of a node or a claim.
pub(super) fn provider_id(object: &Value) -> &str {
    object["spec"]["providerID"].as_str().unwrap_or(text(&object["status"]["providerID"]))
}

pub(super) fn on_node(node: &Value, drains: &Drains) -> Erasure {
    let mut erasure = in_metadata(node);
    let goes = |key: &str| TAINTS.contains(&key) || (key == keys::DISRUPTED && drains.is_left_over(node));
    erasure.filter(node, ["spec", "taints"], "key", "taint", goes);
    if node["metadata"]["annotations"][keys::HOLDS_OFF_KARPENTER].is_string() {
        erasure.unset(node, "annotations", "annotation", |key| key == keys::DO_NOT_DISRUPT);
    }
    // Karpenter sets this only on a node that it deletes, so it would never take it off.
    if node["metadata"]["labels"][NO_LOAD_BALANCERS] == "karpenter" && !drains.is_going(node) {
        erasure.unset(node, "labels", "label", |key| key == NO_LOAD_BALANCERS);
    }
    erasure
}

pub(super) fn in_claim_status(claim: &Value, drains: &Drains) -> Erasure {
    let mut erasure = Erasure::default();
    let goes = |kind: &str| kind == "DisruptionReason" && drains.is_left_over(claim);
    erasure.filter(claim, ["status", "conditions"], "type", "condition", goes);
    erasure
}

/// Karpenter does not know this condition, and would show it for ever.
pub(super) fn in_class_status(class: &Value) -> Erasure {
    let mut erasure = Erasure::default();
    erasure.filter(class, ["status", "conditions"], "type", "condition", |kind| kind == "PermissionsGranted");
    erasure
}

/// The rest of a state stays, so that a later Tenon still knows the day's evictions and the latest decisions.
pub(super) fn in_state(state: &Value) -> Erasure {
    let steps = state["state"]["steps"].as_object().into_iter().flat_map(|steps| steps.keys());
    Erasure { marks: steps.map(|name| format!("step for {name}")).collect(), patch: json!({"state": {"steps": null}}) }
}

/// A deletion cost that differs from Tenon's copy is its user's.
pub(super) fn on_pod(pod: &Value) -> Erasure {
    let (mut erasure, known) = (Erasure::default(), &pod["metadata"]["annotations"]);
    let is_tenons = known[keys::DELETION_COST] == known[keys::SHEDDING_RANK];
    erasure.unset(pod, "annotations", "annotation", |key| {
        key == keys::SHEDDING_RANK || (key == keys::DELETION_COST && is_tenons)
    });
    erasure
}

pub(super) fn in_labels(object: &Value) -> Erasure {
    let mut erasure = Erasure::default();
    erasure.unset(object, "labels", "label", |key| LABELS.contains(&key));
    erasure
}

pub(super) fn in_metadata(object: &Value) -> Erasure {
    let mut erasure = in_labels(object);
    erasure.unset(object, "annotations", "annotation", |key| key.starts_with(DOMAIN) && !SETTINGS.contains(&key));
    erasure
}

impl Erasure {
    fn unset(&mut self, object: &Value, field: &str, noun: &str, goes: impl Fn(&str) -> bool) {
        for key in object["metadata"][field].as_object().into_iter().flat_map(|map| map.keys()).filter(|key| goes(key))
        {
            self.marks.push(format!("{noun} {key}"));
            self.patch["metadata"][field][key] = Value::Null;
        }
    }

    fn filter(&mut self, object: &Value, [part, list]: [&str; 2], by: &str, noun: &str, goes: impl Fn(&str) -> bool) {
        let (gone, left): (Vec<_>, Vec<_>) = items(&object[part][list]).iter().partition(|item| goes(text(&item[by])));
        if !gone.is_empty() {
            self.marks.extend(gone.iter().map(|item| format!("{noun} {}", text(&item[by]))));
            self.patch[part][list] = json!(left);
        }
    }
}
