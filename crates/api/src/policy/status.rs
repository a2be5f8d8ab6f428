//! What a NodePoolPolicy's status says.

use serde_json::{Map, Value, json};
use tenon_model::{Cluster, Name, Settings, SettingsPatch, Timestamp};

use super::StoredPolicy;
use crate::setting;

impl StoredPolicy {
    /// The status that it should have in `cluster`, which holds what every policy has in force, unless it has it.
    pub fn status_update(&self, cluster: &Cluster, overrides: &SettingsPatch, now: Timestamp) -> Option<Value> {
        let named = &self.in_force.pools;
        let covers = |pool: &&Name| self.valid_spec.is_some() && (named.is_empty() || named.contains(pool));
        let pools: Vec<&Name> = cluster.pools.keys().filter(covers).collect();
        let unknown: Vec<&Name> = named.iter().filter(|pool| !cluster.pools.contains_key(*pool)).collect();
        let mut status = json!({
            "observedGeneration": self.object["metadata"]["generation"],
            "conditions": self.conditions(&pools, &unknown, now),
            "nodePools": pools,
            "unknownNodePools": unknown,
        });
        if let Some(spec) = &self.valid_spec {
            // No policy names a pool without a name, so that one has the general settings.
            let typical = named.first().map_or("", |first| pools.first().copied().unwrap_or(first));
            let settings = as_spec(&cluster.settings(typical, overrides));
            let exception = |pool: &&Name| {
                let mut own = as_spec(&cluster.settings(pool, overrides));
                own.retain(|name, value| settings.get(name) != Some(value));
                (!own.is_empty()).then(|| json!({"nodePool": pool, "settings": own}))
            };
            status["exceptions"] = pools.iter().filter_map(exception).collect();
            status["settings"] = settings.into();
            if !self.in_force.workloads.is_empty() {
                status["workloadRules"] = self.in_force.workloads.iter().map(setting::spell_rule).collect();
            }
            status["lastValidSpec"] = spec.clone();
        }
        (status != self.object["status"]).then_some(status)
    }

    fn conditions(&self, pools: &[&Name], unknown: &[&Name], now: Timestamp) -> Value {
        let invalid = self.invalidity().map(|fault| (false, "InvalidSpec", fault.to_string()));
        let unknown = unknown.iter().map(|name| &***name).collect::<Vec<_>>().join(", ");
        let unknown = if unknown.is_empty() { unknown } else { format!("no NodePool is named {unknown}") };
        let ready = invalid.clone().unwrap_or(match pools.is_empty() && !unknown.is_empty() {
            true => (false, "NoNodePool", unknown),
            false => (true, "InForce", unknown),
        });
        let valid = invalid.unwrap_or_else(|| (true, "Valid", self.warnings().join(". ")));
        json!([self.condition("Valid", valid, now), self.condition("Ready", ready, now)])
    }

    fn condition(&self, name: &str, (holds, reason, message): (bool, &str, String), now: Timestamp) -> Value {
        let status = if holds { "True" } else { "False" };
        let mut stored = self.object["status"]["conditions"].as_array().into_iter().flatten();
        let unchanged = stored.find(|stored| stored["type"] == name && stored["status"] == status);
        json!({
            "type": name,
            "status": status,
            "reason": reason,
            "message": message,
            "lastTransitionTime": unchanged.map_or_else(|| json!(format!("{now:.0}")), |it| it["lastTransitionTime"].clone()),
            "observedGeneration": self.object["metadata"]["generation"],
        })
    }
}

/// The settings as a spec that states them all.
fn as_spec(settings: &Settings) -> Map<String, Value> {
    let mut spec: Map<_, _> =
        setting::spell(settings).into_iter().map(|(name, text)| (name.into(), text.into())).collect();
    let margins = settings.headroom.0.iter().map(|(name, margin)| (&**name, setting::spell_margin(name, *margin)));
    spec["headroom"] = json!({"perNode": margins.collect::<Value>()});
    spec["maxMovesPerReplicaPerDay"] = settings.max_moves_per_replica_per_day.into();
    // Its three states take two booleans, so that a typed client can read them.
    spec["startBeforeStop"] = (settings.start_before_stop == Some(true)).into();
    spec.insert("lastReplicaStartsFirst".into(), (settings.start_before_stop != Some(false)).into());
    spec
}
