//! Turns an edit into the smallest JSON merge patch for a stored object, or into none if nothing would change.

use serde_json::{Value, json};
use tenon_control::{ClaimEdit, NodeEdit};
use tenon_model::{Condition, Labels, Taint, Timestamp, keys};

use crate::encode;

pub(super) fn node(node: &Value, edit: &NodeEdit) -> Option<Value> {
    let mut patch = Changes::to(node);
    patch.set_entries("labels", &edit.labels);
    patch.set_entries("annotations", &edit.annotations);
    patch.set_finalizer(edit.finalizer);
    if let Some(owner) = &edit.owner {
        patch.edit_list("metadata", "ownerReferences", |owners| {
            if !owners.iter().any(|known| known["uid"] == *owner.uid) {
                owners.push(encode::owner("NodeClaim", &owner.key.name, &owner.uid));
            }
        });
    }
    patch.edit_list("spec", "taints", |taints| {
        taints.retain(|stored| !edit.remove_taints.iter().any(|taint| is_same_taint(stored, taint)));
        for taint in &edit.add_taints {
            if !taints.iter().any(|stored| is_same_taint(stored, taint)) {
                taints.push(encode::taint(taint));
            }
        }
    });
    patch.finish()
}

pub(super) fn claim_metadata(claim: &Value, edit: &ClaimEdit) -> Option<Value> {
    let mut patch = Changes::to(claim);
    patch.set_entries("labels", &edit.labels);
    patch.set_finalizer(edit.finalizer);
    patch.finish()
}

pub(super) fn claim_status(claim: &Value, edit: &ClaimEdit, now: Timestamp) -> Option<Value> {
    let mut patch = Changes::to(claim);
    if let Some(instance) = &edit.instance {
        patch.set("status", "providerID", json!(instance.provider_id));
        patch.set("status", "capacity", encode::resources(&instance.capacity));
        patch.set("status", "allocatable", encode::resources(&instance.allocatable));
    }
    if let Some(name) = &edit.node_name {
        patch.set("status", "nodeName", json!(name));
    }
    if let Some(time) = edit.last_pod_event {
        patch.set("status", "lastPodEventTime", encode::time(time));
    }
    patch.edit_list("status", "conditions", |conditions| {
        for (name, wanted) in &edit.conditions {
            let at = conditions.iter().position(|stored| stored["type"] == **name);
            let wanted =
                wanted.as_ref().map(|wanted| condition(claim, name, wanted, at.map(|at| &conditions[at]), now));
            conditions.splice(at.map_or(conditions.len()..conditions.len(), |at| at..at + 1), wanted);
        }
    });
    patch.finish()
}

fn condition(claim: &Value, name: &str, wanted: &Condition, stored: Option<&Value>, now: Timestamp) -> Value {
    let status = wanted.status.map_or("Unknown", |holds| if holds { "True" } else { "False" });
    let since = stored.filter(|stored| stored["status"] == status).map(|stored| stored["lastTransitionTime"].clone());
    json!({
        "type": name,
        "status": status,
        "reason": if wanted.reason.is_empty() { name } else { &wanted.reason },
        "message": wanted.message,
        "lastTransitionTime": since.unwrap_or_else(|| encode::time(wanted.since.unwrap_or(now))),
        "observedGeneration": claim["metadata"]["generation"],
    })
}

fn is_same_taint(stored: &Value, taint: &Taint) -> bool {
    let taint = encode::taint(taint);
    stored["key"] == taint["key"] && stored["effect"] == taint["effect"]
}

/// The fields that differ from a stored object.
struct Changes<'a> {
    stored: &'a Value,
    patch: Value,
}

impl<'a> Changes<'a> {
    fn to(stored: &'a Value) -> Self {
        Self { stored, patch: Value::Null }
    }

    fn set(&mut self, section: &str, field: &str, value: Value) {
        if self.stored[section][field] != value {
            self.patch[section][field] = value;
        }
    }

    fn set_entries(&mut self, field: &str, entries: &Labels) {
        for (key, value) in entries.iter() {
            if self.stored["metadata"][field][&**key] != **value {
                self.patch["metadata"][field][&**key] = json!(value);
            }
        }
    }

    fn set_finalizer(&mut self, wanted: Option<bool>) {
        self.edit_list("metadata", "finalizers", |finalizers| match wanted {
            Some(true) if !finalizers.iter().any(|name| name == keys::TERMINATION) => {
                finalizers.push(keys::TERMINATION.into());
            }
            Some(false) => finalizers.retain(|name| name != keys::TERMINATION),
            _ => {}
        });
    }

    fn edit_list(&mut self, section: &str, field: &str, edit: impl FnOnce(&mut Vec<Value>)) {
        let stored = self.stored[section][field].as_array().map_or(&[][..], Vec::as_slice);
        let mut list = stored.to_vec();
        edit(&mut list);
        if list != stored {
            self.patch[section][field] = list.into();
        }
    }

    fn finish(self) -> Option<Value> {
        (!self.patch.is_null()).then_some(self.patch)
    }
}

#[cfg(test)]
mod tests {
    use tenon_model::Effect;

    use super::*;

    #[test]
    fn a_node_keeps_what_others_wrote_and_a_repeated_edit_writes_nothing() {
        let foreign = json!({"key": "gpu", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"});
        let stored = json!({
            "metadata": {"labels": {"team": "a"}, "finalizers": ["example.com/hold"]},
            "spec": {"taints": [foreign, {"key": keys::UNREGISTERED, "effect": "NoExecute"}]},
        });
        let edit = NodeEdit {
            labels: Labels::from_iter([("team", "a"), (keys::REGISTERED, "true")]),
            add_taints: vec![Taint::disrupted()],
            remove_taints: vec![
                Taint::new(keys::UNREGISTERED, Effect::NoExecute),
                Taint::new("gpu", Effect::NoSchedule),
            ],
            finalizer: Some(true),
            ..NodeEdit::default()
        };

        let mut patch = node(&stored, &edit).unwrap();

        let expected = json!({
            "metadata": {"labels": {keys::REGISTERED: "true"}, "finalizers": ["example.com/hold", keys::TERMINATION]},
            "spec": {"taints": [foreign, {"key": keys::DISRUPTED, "effect": "NoSchedule"}]},
        });
        assert_eq!(patch, expected);
        patch["metadata"]["labels"]["team"] = "a".into();
        assert_eq!(node(&patch, &edit), None);
    }

    #[test]
    fn a_condition_gets_a_new_time_only_with_a_new_status() {
        let (then, now) = ("2026-01-01T00:00:00Z", "2026-02-02T00:00:00Z");
        let stored = |name, status| json!({"type": name, "status": status, "lastTransitionTime": then});
        let conditions = [stored("Launched", "True"), stored("Registered", "Unknown"), stored("Drifted", "True")];
        let claim = json!({"metadata": {"generation": 1}, "status": {"conditions": conditions}});
        let holds = Some(Condition { status: Some(true), ..Condition::default() });
        let wanted = [("Launched", &holds), ("Registered", &holds), ("Drifted", &None), ("Ready", &holds)];
        let conditions = wanted.map(|(name, condition)| (name.into(), condition.clone())).into();

        let patch = claim_status(&claim, &ClaimEdit { conditions, ..ClaimEdit::default() }, now.parse().unwrap());

        let written = |name, since| {
            json!({
                "type": name, "status": "True", "reason": name, "message": "",
                "lastTransitionTime": since, "observedGeneration": 1,
            })
        };
        let expected = [written("Launched", then), written("Registered", now), written("Ready", now)];
        assert_eq!(patch, Some(json!({"status": {"conditions": expected}})));
    }
}
