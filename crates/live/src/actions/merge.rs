//! Turns an edit into the smallest JSON merge patch for a stored object, or into none if nothing would change.

use serde_json::{Value, json};
use tenon_control::{ClaimEdit, NodeEdit, PoolEdit};
use tenon_model::{Condition, Labels, Name, Taint, Timestamp, keys};

use crate::encode;

pub(super) fn node(node: &Value, edit: &NodeEdit) -> Option<Value> {
    let mut patch = Changes::to(node);
    patch.set_entries("labels", &edit.labels);
    for key in edit.remove_labels.iter().filter(|key| node["metadata"]["labels"][&***key].is_string()) {
        patch.patch["metadata"]["labels"][&**key] = Value::Null;
    }
    patch.set_entries("annotations", &edit.annotations);
    let is_set = |key: &str| node["metadata"]["annotations"][key] == "true";
    let both = [keys::DO_NOT_DISRUPT, keys::HOLDS_OFF_KARPENTER];
    match edit.holds_off_karpenter {
        Some(true) if !is_set(keys::DO_NOT_DISRUPT) => {
            patch.set_entries("annotations", &both.map(|key| (key, "true")).into_iter().collect());
        }
        Some(false) if is_set(keys::HOLDS_OFF_KARPENTER) => {
            both.into_iter().for_each(|key| patch.patch["metadata"]["annotations"][key] = Value::Null);
        }
        _ => {}
    }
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
    patch.set_entries("annotations", &edit.annotations);
    patch.set_finalizer(edit.finalizer);
    patch.finish()
}

pub(super) fn claim_status(claim: &Value, edit: &ClaimEdit, now: Timestamp) -> Option<Value> {
    let mut patch = Changes::to(claim);
    if let Some(instance) = &edit.instance {
        patch.set("status", "providerID", json!(instance.provider_id));
        if let Some(image) = &instance.image_id {
            patch.set("status", "imageID", json!(image));
        }
        patch.set("status", "capacity", encode::resources(&instance.capacity));
        patch.set("status", "allocatable", encode::resources(&instance.allocatable));
    }
    if let Some(name) = &edit.node_name {
        patch.set("status", "nodeName", json!(name));
    }
    if let Some(time) = edit.last_pod_event {
        patch.set("status", "lastPodEventTime", encode::time(time));
    }
    patch.set_conditions(edit.conditions.iter().map(|(name, wanted)| (name, wanted.as_ref())), now);
    patch.finish()
}

pub(super) fn pool_metadata(pool: &Value, edit: &PoolEdit) -> Option<Value> {
    let mut patch = Changes::to(pool);
    patch.set_entries("annotations", &edit.annotations);
    patch.finish()
}

pub(super) fn pool_status(pool: &Value, edit: &PoolEdit, now: Timestamp) -> Option<Value> {
    let (status, mut patch) = (edit.status.as_ref()?, Changes::to(pool));
    let mut resources = encode::resources(&status.resources);
    // As under Karpenter, an empty pool shows these as zero.
    for name in ["cpu", "memory", "pods", "ephemeral-storage", "nodes"] {
        if resources[name].is_null() {
            resources[name] = "0".into();
        }
    }
    patch.replace_map("status", "resources", resources);
    patch.set("status", "nodes", status.resources.get("nodes").into());
    patch.set("status", "nodeClassObservedGeneration", status.class_generation.into());
    let stored = pool["status"]["conditions"].as_array().into_iter().flatten();
    let stored: Vec<Name> = stored.filter_map(|condition| condition["type"].as_str()).map(Name::from).collect();
    let names = stored.iter().chain(status.conditions.keys());
    patch.set_conditions(names.map(|name| (name, status.conditions.get(name))), now);
    patch.finish()
}

/// The ReplicaSet stays an owner, so that deleting the Deployment still deletes the pod.
pub(super) fn release(pod: &Value, hash: &str) -> Option<Value> {
    let mut owners = pod["metadata"]["ownerReferences"].as_array()?.clone();
    let set = owners.iter_mut().find(|owner| owner["controller"] == true && is_replica_set(owner, hash))?;
    set["controller"] = false.into();
    let labels = json!({keys::POD_TEMPLATE_HASH: null, keys::RELEASED: hash});
    Some(json!({"metadata": {"labels": labels, "ownerReferences": owners}}))
}

pub(super) fn readopt(pod: &Value, hash: &str) -> Option<Value> {
    pod["metadata"]["labels"].get(keys::RELEASED)?;
    let mut patch = Changes::to(pod);
    patch.set("metadata", "labels", json!({keys::POD_TEMPLATE_HASH: hash, keys::RELEASED: null}));
    patch.edit_list("metadata", "ownerReferences", |owners| {
        let is_free = owners.iter().all(|owner| owner["controller"] != true);
        if let Some(set) = owners.iter_mut().find(|owner| is_free && is_replica_set(owner, hash)) {
            set["controller"] = true.into();
        }
    });
    patch.finish()
}

/// A deletion cost that differs from Tenon's copy is its user's, and only the copy goes.
pub(super) fn rank(pod: &Value, rank: Option<i32>) -> Option<Value> {
    let (known, value) = (&pod["metadata"]["annotations"], json!(rank.map(|rank| rank.to_string())));
    let is_users = !known[keys::DELETION_COST].is_null() && known[keys::DELETION_COST] != known[keys::SHEDDING_RANK];
    let wanted = if is_users {
        json!({keys::SHEDDING_RANK: null})
    } else {
        json!({keys::DELETION_COST: value, keys::SHEDDING_RANK: value})
    };
    let mut patch = Changes::to(pod);
    for (key, value) in wanted.as_object()?.iter().filter(|(key, value)| known[key] != **value) {
        patch.patch["metadata"]["annotations"][key] = value.clone();
    }
    patch.finish()
}

fn is_replica_set(owner: &Value, hash: &str) -> bool {
    owner["kind"] == "ReplicaSet" && owner["name"].as_str().is_some_and(|name| name.ends_with(hash))
}

fn condition(owner: &Value, name: &str, wanted: &Condition, stored: Option<&Value>, now: Timestamp) -> Value {
    let status = wanted.status.map_or("Unknown", |holds| if holds { "True" } else { "False" });
    let since = stored.filter(|stored| stored["status"] == status).map(|stored| stored["lastTransitionTime"].clone());
    json!({
        "type": name,
        "status": status,
        "reason": if wanted.reason.is_empty() { name } else { &wanted.reason },
        "message": wanted.message,
        "lastTransitionTime": since.unwrap_or_else(|| encode::time(wanted.since.unwrap_or(now))),
        "observedGeneration": owner["metadata"]["generation"],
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

    /// A merge patch keeps the keys that it does not name.
    fn replace_map(&mut self, section: &str, field: &str, mut map: Value) {
        let stored = &self.stored[section][field];
        if *stored != map {
            for key in stored.as_object().into_iter().flat_map(|stored| stored.keys()) {
                map[key] = map[key].take();
            }
            self.patch[section][field] = map;
        }
    }

    /// Sets conditions or, with `None`, removes them.
    fn set_conditions<'c>(&mut self, wanted: impl Iterator<Item = (&'c Name, Option<&'c Condition>)>, now: Timestamp) {
        let owner = self.stored;
        self.edit_list("status", "conditions", |conditions| {
            for (name, wanted) in wanted {
                let at = conditions.iter().position(|stored| stored["type"] == **name);
                let wanted = wanted.map(|wanted| condition(owner, name, wanted, at.map(|at| &conditions[at]), now));
                conditions.splice(at.map_or(conditions.len()..conditions.len(), |at| at..at + 1), wanted);
            }
        });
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
    use tenon_model::{Effect, PoolStatus, Resources};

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
    fn only_a_do_not_disrupt_of_tenons_own_is_taken_off() {
        let hold = |is_on| NodeEdit { holds_off_karpenter: Some(is_on), ..NodeEdit::default() };
        let users = json!({"metadata": {"annotations": {keys::DO_NOT_DISRUPT: "true"}}});
        assert_eq!([node(&users, &hold(true)), node(&users, &hold(false))], [None, None]);

        let held = node(&json!({}), &hold(true)).unwrap();
        let both = |value: Value| json!({"metadata": {"annotations": {keys::DO_NOT_DISRUPT: value, keys::HOLDS_OFF_KARPENTER: value}}});
        assert_eq!((node(&held, &hold(false)), held), (Some(both(Value::Null)), both("true".into())));
    }

    #[test]
    fn a_release_keeps_the_owners_is_undone_by_readopting_and_neither_writes_twice() {
        let pod = |labels: Value, controller: bool| {
            let set = json!({"kind": "ReplicaSet", "name": "web-5d9", "uid": "1", "controller": controller});
            json!({"metadata": {"labels": labels, "ownerReferences": [{"kind": "Note", "uid": "2"}, set]}})
        };
        let owned = pod(json!({keys::POD_TEMPLATE_HASH: "5d9"}), true);
        let released = pod(json!({keys::RELEASED: "5d9"}), false);

        let releasing = pod(json!({keys::POD_TEMPLATE_HASH: null, keys::RELEASED: "5d9"}), false);
        assert_eq!(release(&owned, "5d9"), Some(releasing));
        let readopting = pod(json!({keys::POD_TEMPLATE_HASH: "5d9", keys::RELEASED: null}), true);
        assert_eq!(readopt(&released, "5d9"), Some(readopting));
        assert_eq!([release(&released, "5d9"), readopt(&owned, "5d9"), release(&owned, "7c4")], [None, None, None]);
    }

    #[test]
    fn a_pools_status_is_replaced_whole_and_not_written_twice() {
        let now = "2026-02-02T00:00:00Z".parse().unwrap();
        let stored = json!({
            "metadata": {"generation": 3},
            "status": {"nodes": 2, "resources": {"cpu": "8", "nvidia.com/gpu": "1"}, "conditions": [{"type": "Old"}]},
        });
        let ready = Condition { status: Some(true), ..Condition::default() };
        let resources = Resources::from_iter([("cpu", 4000), ("nodes", 1)]);
        let status = PoolStatus { resources, class_generation: 1, conditions: [("Ready".into(), ready)].into() };
        let edit = PoolEdit { status: Some(status), ..PoolEdit::default() };

        let mut patch = pool_status(&stored, &edit, now).unwrap();

        let resources = patch["status"]["resources"].as_object_mut().unwrap();
        assert_eq!(resources.remove("nvidia.com/gpu"), Some(Value::Null));
        let left = json!({"cpu": "4", "memory": "0", "pods": "0", "ephemeral-storage": "0", "nodes": "1"});
        assert_eq!((&patch["status"]["resources"], &patch["status"]["nodes"]), (&left, &json!(1)));
        let conditions = patch["status"]["conditions"].as_array().unwrap();
        assert_eq!(conditions.iter().map(|it| &it["type"]).collect::<Vec<_>>(), ["Ready"]);
        patch["metadata"] = stored["metadata"].clone();
        assert_eq!(pool_status(&patch, &edit, now), None);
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
