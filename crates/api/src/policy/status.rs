//! What a NodePoolPolicy's status says.

use serde::Serialize;
use serde_json::{Map, Value, json};
use tenon_model::{Cluster, Name, Settings, SettingsPatch, Timestamp};

use super::StoredPolicy;
use crate::setting;

/// What Tenon has made of the policy.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(extend("required" = [])))]
pub(crate) struct Status<'a> {
    /// The generation that this status is about.
    observed_generation: Option<i64>,
    /// Valid is about the spec. Ready also needs one of the pools that it names to exist.
    #[cfg_attr(test, schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"])))]
    conditions: Vec<Condition>,
    /// The pools that the policy applies to.
    node_pools: &'a [&'a Name],
    /// Names that match no pool.
    unknown_node_pools: &'a [&'a Name],
    #[serde(flatten)]
    in_force: Option<InForce<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct InForce<'a> {
    /// Every setting in force for those pools, after other policies and flags.
    #[cfg_attr(test, schemars(with = "crate::crds::Fields"))]
    settings: Map<String, Value>,
    /// The pools for which another policy makes some settings differ.
    exceptions: Vec<Exception>,
    /// What each of its rules for workloads in force sets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    workload_rules: Vec<String>,
    /// What stays in force while the spec is invalid.
    #[cfg_attr(test, schemars(with = "crate::crds::Fields"))]
    last_valid_spec: &'a Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(extend("required" = [])))]
struct Exception {
    node_pool: Name,
    #[cfg_attr(test, schemars(with = "crate::crds::Fields"))]
    settings: Map<String, Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(extend("required" = ["type", "status"])))]
struct Condition {
    r#type: &'static str,
    status: &'static str,
    reason: &'static str,
    message: String,
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    last_transition_time: String,
    observed_generation: Option<i64>,
}

impl StoredPolicy {
    /// The status that it should have in `cluster`, which holds what every policy has in force, unless it has it.
    pub fn status_update(&self, cluster: &Cluster, overrides: &SettingsPatch, now: Timestamp) -> Option<Value> {
        let named = &self.in_force.pools;
        let covers = |pool: &&Name| self.valid_spec.is_some() && (named.is_empty() || named.contains(pool));
        let pools: Vec<&Name> = cluster.pools.keys().filter(covers).collect();
        let unknown: Vec<&Name> = named.iter().filter(|pool| !cluster.pools.contains_key(*pool)).collect();
        let in_force = self.valid_spec.as_ref().map(|last_valid_spec| {
            // No policy names a pool without a name, so that one has the general settings.
            let typical = named.first().map_or("", |first| pools.first().copied().unwrap_or(first));
            let settings = as_spec(&cluster.settings(typical, overrides));
            let exception = |pool: &&Name| {
                let mut own = as_spec(&cluster.settings(pool, overrides));
                own.retain(|name, value| settings.get(name) != Some(value));
                (!own.is_empty()).then(|| Exception { node_pool: Name::clone(pool), settings: own })
            };
            let workload_rules = self.in_force.workloads.iter().map(setting::spell_rule).collect();
            InForce {
                exceptions: pools.iter().filter_map(exception).collect(),
                settings,
                workload_rules,
                last_valid_spec,
            }
        });
        let status = json!(Status {
            observed_generation: self.object["metadata"]["generation"].as_i64(),
            conditions: self.conditions(&pools, &unknown, now),
            node_pools: &pools,
            unknown_node_pools: &unknown,
            in_force,
        });
        (status != self.object["status"]).then_some(status)
    }

    fn conditions(&self, pools: &[&Name], unknown: &[&Name], now: Timestamp) -> Vec<Condition> {
        let invalid = self.invalidity().map(|fault| (false, "InvalidSpec", fault.to_string()));
        let unknown = unknown.iter().map(|name| &***name).collect::<Vec<_>>().join(", ");
        let unknown = if unknown.is_empty() { unknown } else { format!("no NodePool is named {unknown}") };
        let ready = invalid.clone().unwrap_or(match pools.is_empty() && !unknown.is_empty() {
            true => (false, "NoNodePool", unknown),
            false => (true, "InForce", unknown),
        });
        let valid = invalid.unwrap_or_else(|| (true, "Valid", self.warnings().join(". ")));
        vec![self.condition("Valid", valid, now), self.condition("Ready", ready, now)]
    }

    fn condition(&self, name: &'static str, verdict: (bool, &'static str, String), now: Timestamp) -> Condition {
        let (holds, reason, message) = verdict;
        let status = if holds { "True" } else { "False" };
        let mut stored = self.object["status"]["conditions"].as_array().into_iter().flatten();
        let unchanged = stored.find(|stored| stored["type"] == name && stored["status"] == status);
        let since = unchanged.and_then(|it| it["lastTransitionTime"].as_str());
        let last_transition_time = since.map_or_else(|| format!("{now:.0}"), str::to_owned);
        let observed_generation = self.object["metadata"]["generation"].as_i64();
        Condition { r#type: name, status, reason, message, last_transition_time, observed_generation }
    }
}

/// The settings as a spec that states them all.
fn as_spec(settings: &Settings) -> Map<String, Value> {
    let mut spec: Map<_, _> =
        setting::spell(settings).into_iter().map(|(name, text)| (name.into(), text.into())).collect();
    let margins = settings.headroom.0.iter().map(|(name, margin)| (&**name, setting::spell_margin(name, *margin)));
    spec["headroom"] = json!({"perNode": margins.collect::<Value>()});
    let limits = [
        ("maxMovesPerReplicaPerDay", settings.max_moves_per_replica_per_day),
        ("maxLaunchesPerDay", settings.max_launches_per_day),
    ];
    for (name, limit) in limits {
        spec.remove(name);
        spec.extend(limit.map(|limit| (name.into(), limit.into())));
    }
    // Its three states take two booleans, so that a typed client can read them.
    spec["startBeforeStop"] = (settings.start_before_stop == Some(true)).into();
    spec.insert("lastReplicaStartsFirst".into(), (settings.start_before_stop != Some(false)).into());
    spec
}
