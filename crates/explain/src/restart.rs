//! What a pod's restart is like, and why it costs what it does.

use tenon_model::{Cluster, DisruptionRules, Key, Pod, Settings, keys};

/// Why the replacement of a workload's only ready pod cannot be ready before the pod stops.
pub(crate) fn gap_cause(pod: &Pod, cluster: &Cluster, settings: &Settings) -> String {
    let workload = pod.workload();
    let cause = match cluster.deployments.get(&Key::new(workload.namespace, workload.name)) {
        _ if pod.owner.is_none() => "nothing recreates it",
        _ if workload.kind != "Deployment" => return format!("its {} cannot start another first", workload.kind),
        _ if settings.start_before_stop == Some(false) => "startBeforeStop is false",
        None => "its Deployment is not in the input",
        Some(deployment) if deployment.surge() == 0 => "its strategy allows no extra pod",
        Some(_) if pod.has_volume() => "its volume cannot be shared",
        Some(_) => "its anti-affinity leaves no room for an extra pod",
    };
    cause.to_owned()
}

/// Where the price of evicting the pod comes from, as the ends of the sentence "it costs that much …".
pub(crate) fn cost_reasons(pod: &Pod, cluster: &Cluster, rules: &DisruptionRules, settings: &Settings) -> Vec<String> {
    if pod.eviction_cost.is_some() {
        return vec![format!("by its annotation {}", keys::EVICTION_COST)];
    }
    if let Some((_, policy, at)) = cluster.ruling(pod, |rule| rule.eviction_cost) {
        return vec![format!("by workloads[{at}] of NodePoolPolicy {}", policy.name)];
    }
    let gap = || format!("raised, since no other pod is ready and {}", gap_cause(pod, cluster, settings));
    let reasons = [
        rules.leaves_gap(pod, settings).then(gap),
        pod.has_volume().then(|| "raised, since it has a volume".to_owned()),
        (pod.disruption_weight() != 1.0).then(|| "weighted by its priority and deletion cost".to_owned()),
    ];
    reasons.into_iter().flatten().collect()
}
