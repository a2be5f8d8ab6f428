//! The feature gates that a take-over would flip. Karpenter's chart has other defaults than Tenon, and older ones lack
//! some gates altogether.

use serde_json::Value;
use tenon_control::Config;
use tenon_live::Client;

use super::{Finding, Level};
use crate::json::{gather, items};

const CHECK: &str = "gates";

pub(super) async fn judge(client: &Client) -> anyhow::Result<Vec<Finding>> {
    let Some(karpenters) = gates_of(client, "karpenter").await? else { return Ok(Vec::new()) };
    Ok(compare(&karpenters, &gates_of(client, "tenon").await?.unwrap_or_default()))
}

/// `FEATURE_GATES` in the Deployment of a chart.
async fn gates_of(client: &Client, chart: &str) -> anyhow::Result<Option<String>> {
    let read = |deployment: Value| {
        let mut variables =
            items(&deployment["spec"]["template"]["spec"]["containers"]).iter().flat_map(|it| items(&it["env"]));
        Some(
            variables
                .find(|it| it["name"] == "FEATURE_GATES")
                .and_then(|it| it["value"].as_str())
                .unwrap_or_default()
                .to_owned(),
        )
    };
    let path = format!("/apis/apps/v1/deployments?labelSelector=app.kubernetes.io/name%3D{chart}");
    Ok(gather(client, &path, read).await?.into_iter().next())
}

fn compare(karpenters: &str, tenons: &str) -> Vec<Finding> {
    let Config { gates, spot_to_spot, .. } = Config::default();
    let known = [
        ("ReservedCapacity", gates.reserved_capacity, "launches stay out of open reservations that no class selects"),
        ("SpotToSpotConsolidation", spot_to_spot, "spot nodes are replaced with cheaper ones"),
        ("NodeOverlay", gates.node_overlay, "NodeOverlays change prices and capacity"),
        ("StaticCapacity", gates.static_capacity, "NodePools with replicas launch nodes"),
        ("CapacityBuffer", gates.capacity_buffer, "CapacityBuffers launch nodes"),
        ("NodeRepair", gates.node_repair, "unhealthy nodes are replaced"),
        ("TerminateFirstDrift", gates.terminate_first_drift, "a drifted node may go before its replacement starts"),
        (
            "TerminateFirstRepair",
            gates.terminate_first_repair,
            "an unhealthy node may go before its replacement starts",
        ),
        ("PodDeletionCostManagement", gates.pod_deletion_cost_management, "pod-deletion-cost is no cost of eviction"),
    ];
    let flips = known.into_iter().filter_map(|(gate, default, effect)| {
        let (before, after) = (stated(karpenters, gate).unwrap_or(false), stated(tenons, gate).unwrap_or(default));
        let word = |is_on| if is_on { "on" } else { "off" };
        let message =
            format!("{gate} is {} in Karpenter and {} in Tenon. While it is on, {effect}", word(before), word(after));
        let advice =
            format!("to keep it, set settings.featureGates.{}{}={before}", gate[..1].to_lowercase(), &gate[1..]);
        (before != after).then(|| Finding::new(CHECK, Level::Warning, message).advise(advice))
    });
    let flips: Vec<_> = flips.collect();
    if flips.is_empty() {
        vec![Finding::new(CHECK, Level::Ok, "Karpenter and Tenon have the same feature gates")]
    } else {
        flips
    }
}

fn stated(gates: &str, gate: &str) -> Option<bool> {
    let (_, value) = gates
        .split(',')
        .filter_map(|it| it.split_once('='))
        .rfind(|(name, _)| name.trim().eq_ignore_ascii_case(gate))?;
    Some(["1", "t", "true"].iter().any(|on| value.trim().eq_ignore_ascii_case(on)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_that_an_old_karpenter_lacks_counts_as_off() {
        let tenons = "NodeOverlay=false,StaticCapacity=false,CapacityBuffer=false";
        let [flip] = &compare("SpotToSpotConsolidation=true", tenons)[..] else { panic!("expected one flip") };
        assert!(flip.message.starts_with("ReservedCapacity is off in Karpenter and on in Tenon"), "{flip:?}");
        assert!(flip.advice.as_ref().unwrap().ends_with("featureGates.reservedCapacity=false"));
        assert_eq!(compare("SpotToSpotConsolidation=true,ReservedCapacity=true", tenons)[0].level, Level::Ok);
    }
}
