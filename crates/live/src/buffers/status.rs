//! What a buffer's status should say.

use serde_json::{Value, json};
use tenon_model::{BufferRoom, Timestamp};

use super::source::{Failure, Resolved};
use crate::conditions::Verdict;

const RESOLUTION: &str = "ReadyForProvisioning";
const ROOM: &str = "Provisioning";

/// What the last plan found.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Room {
    missing: u32,
    /// Why no launch helps.
    obstacle: Option<String>,
}

impl Room {
    pub(super) fn of(room: &BufferRoom) -> Self {
        Self { missing: room.missing, obstacle: room.message.clone() }
    }

    fn verdict(&self, count: u32) -> Verdict {
        let why = self.obstacle.as_ref().map(|obstacle| format!(": {obstacle}")).unwrap_or_default();
        match self.missing {
            0 => Verdict::yes("FitsExistingCapacity", format!("there is room for {count} of {count} pods")),
            missing => {
                Verdict::no("RequiresNewCapacity", format!("there is no room for {missing} of {count} pods{why}"))
            }
        }
    }
}

/// The status as a merge patch, unless the object has it. Until a plan has found its room, that is left as it is.
pub(super) fn update(
    object: &Value,
    resolution: &Result<Resolved, Failure>,
    room: Option<&Room>,
    now: Timestamp,
) -> Option<Value> {
    let (count, template) = match resolution {
        Ok(resolved) => (Some(resolved.buffer.count), resolved.template.as_ref()),
        Err(_) => (None, None),
    };
    let resolved = resolution.as_ref().map_or_else(Failure::verdict, |_| Verdict::yes("Resolved", ""));
    let room = match count {
        None => Some(Verdict::no("NotReadyForProvisioning", "it is not resolved")),
        Some(0) => Some(Verdict::no("BufferEmpty", "it asks for no pods")),
        Some(count) => room.map(|room| room.verdict(count)),
    };
    let (stored, generation) = (&object["status"], object["metadata"]["generation"].as_i64().unwrap_or(0));
    let mut conditions = stored["conditions"].as_array().cloned().unwrap_or_default();
    for (kind, verdict) in [(RESOLUTION, resolved)].into_iter().chain(room.map(|verdict| (ROOM, verdict))) {
        let at = conditions.iter().position(|condition| condition["type"] == kind);
        let unchanged = at.map(|at| &conditions[at]).filter(|condition| condition["status"] == verdict.status());
        let since = unchanged.and_then(|condition| condition["lastTransitionTime"].as_str()?.parse().ok());
        let condition = verdict.condition(kind, generation, since.unwrap_or(now));
        match at {
            Some(at) => conditions[at] = condition,
            None => conditions.push(condition),
        }
    }
    let status = json!({
        "conditions": conditions,
        "replicas": count,
        "podTemplateRef": template.map(|(name, _)| json!({"name": name})),
        "podTemplateGeneration": template.map(|(_, generation)| generation),
        "provisioningStrategy": object["spec"]["provisioningStrategy"],
    });
    let differs = status.as_object().into_iter().flatten().any(|(field, value)| stored[field] != *value);
    differs.then_some(status)
}
