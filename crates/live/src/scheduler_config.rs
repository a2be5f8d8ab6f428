//! Karpenter's `SCHEDULER_CONFIG`: the parts of kube-scheduler's configuration that plans must follow.

use anyhow::{anyhow, ensure};
use serde::Deserialize;
use tenon_model::{DefaultSpread, Spread};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Document {
    pod_topology_spread: Option<Plugin>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Plugin {
    default_constraints: Option<Vec<Constraint>>,
}

/// A default constraint has no selector: kube-scheduler works one out for each pod.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Constraint {
    topology_key: String,
    max_skew: u32,
    when_unsatisfiable: Strictness,
    min_domains: Option<u32>,
    node_affinity_policy: Option<Inclusion>,
    node_taints_policy: Option<Inclusion>,
}

#[derive(Deserialize, PartialEq)]
enum Strictness {
    DoNotSchedule,
    ScheduleAnyway,
}

#[derive(Deserialize, PartialEq)]
enum Inclusion {
    Honor,
    Ignore,
}

/// Reads `podTopologySpread.defaultConstraints` from YAML or JSON.
pub fn default_spreads(text: &str) -> anyhow::Result<Vec<DefaultSpread>> {
    let mut documents: Vec<Document> = serde_saphyr::from_multiple(text).map_err(|error| anyhow!("{error}"))?;
    ensure!(documents.len() <= 1, "expected one document");
    let constraints = documents.pop().and_then(|document| document.pod_topology_spread?.default_constraints);
    let mut spreads = Vec::new();
    for (index, constraint) in constraints.into_iter().flatten().enumerate() {
        let spread = convert(constraint, &spreads);
        spreads.push(spread.map_err(|error| anyhow!("podTopologySpread.defaultConstraints[{index}]: {error}"))?);
    }
    Ok(spreads)
}

fn convert(constraint: Constraint, earlier: &[DefaultSpread]) -> anyhow::Result<DefaultSpread> {
    let Constraint { topology_key, max_skew, .. } = constraint;
    let is_hard = constraint.when_unsatisfiable == Strictness::DoNotSchedule;
    let is_key = topology_key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
    ensure!(is_key && !topology_key.is_empty(), "topologyKey {topology_key:?} is not a label's key");
    ensure!(max_skew > 0, "maxSkew must be at least 1");
    let is_repeat = earlier.iter().any(|it| *it.spread.topology_key == topology_key && it.is_hard == is_hard);
    ensure!(!is_repeat, "an earlier constraint has the same topologyKey and whenUnsatisfiable");
    let spread = Spread {
        topology_key: topology_key.into(),
        max_skew,
        min_domains: constraint.min_domains.unwrap_or(1).max(1),
        selector: None,
        honors_affinity: constraint.node_affinity_policy != Some(Inclusion::Ignore),
        honors_taints: constraint.node_taints_policy == Some(Inclusion::Honor),
    };
    Ok(DefaultSpread { spread, is_hard })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ZONES: &str = "{topologyKey: topology.kubernetes.io/zone, maxSkew: 2, whenUnsatisfiable: DoNotSchedule}";

    fn with(constraints: &str) -> anyhow::Result<Vec<DefaultSpread>> {
        default_spreads(&format!("podTopologySpread:\n  defaultConstraints: [{constraints}]\n"))
    }

    #[test]
    fn yaml_and_json_give_the_same_and_nothing_gives_none() {
        let spreads = with(ZONES).unwrap();
        let DefaultSpread { spread, is_hard } = &spreads[0];
        assert_eq!((spread.max_skew, *is_hard, spread.honors_affinity, spread.honors_taints), (2, true, true, false));
        let json = r#"{"podTopologySpread": {"defaultConstraints": [
            {"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}]}}"#;
        let saved_on_windows = format!("\u{feff}podTopologySpread:\r\n  defaultConstraints:\r\n  - {ZONES}\r\n");
        assert_eq!([json, &saved_on_windows].map(|text| default_spreads(text).unwrap()), [spreads.clone(), spreads]);
        for text in ["", " \n", "{}", "null", "# none\n", "podTopologySpread:"] {
            assert_eq!(default_spreads(text).unwrap(), [], "{text:?}");
        }
    }

    #[test]
    fn what_kube_scheduler_refuses_is_refused_by_name() {
        for (constraints, word) in [
            (ZONES.replace('2', "0"), "[0]: maxSkew"),
            (ZONES.replace("DoNotSchedule", "Never"), "ScheduleAnyway"),
            (ZONES.replace('}', ", labelSelector: {}}"), "labelSelector"),
            (format!("{ZONES}, {ZONES}"), "[1]: an earlier"),
        ] {
            let message = with(&constraints).unwrap_err().to_string();
            assert!(message.contains(word), "{message}");
        }
    }
}
