//! What would become of the nodes and pods, and where Tenon itself could run.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Cluster, DisruptionRules, Machine, Pod, PodShape, Resources, RetirementCause, Timestamp, keys};

use super::{Finding, Level, some_of};

const DRIFT: &str = "drift";
const PODS: &str = "pods";
const REPLICAS: usize = 2;

pub(super) fn unreadable(faults: &[String]) -> Option<Finding> {
    let message = format!("Tenon would leave these alone, with their nodes: {}", some_of(faults, "; "));
    (!faults.is_empty()).then(|| Finding::new("definitions", Level::Unsafe, message).advise("correct them first"))
}

pub(super) fn drift(cluster: &Cluster, now: Timestamp) -> Vec<Finding> {
    let (machines, rules) = (cluster.machines(), DisruptionRules::new(cluster, now));
    let managed: Vec<_> = machines.iter().filter(|machine| machine.claim.is_some() && !machine.is_deleting()).collect();
    let (mut expired, mut retiring) = (Vec::new(), Vec::new());
    for machine in &managed {
        match machine.claim.and_then(|claim| claim.expires_at()).filter(|end| *end <= now) {
            Some(end) => expired.push(format!("{} (at {end})", machine.name)),
            None => retiring
                .extend(rules.retirement(machine).map(|why| (why.cause, format!("{}: {}", machine.name, why.message)))),
        }
    }
    let of = |cause| retiring.iter().filter(|(its, _)| *its == cause).map(|(_, why)| why.clone()).collect::<Vec<_>>();
    let groups = [
        (expired, "would be deleted at once, being past expireAfter"),
        (of(RetirementCause::Drifted), "would be replaced for drift, within the budgets"),
        (of(RetirementCause::Unhealthy), "would be replaced for being unhealthy, within the budgets"),
        (of(RetirementCause::Expiring), "would be replaced ahead of expiry, within the budgets"),
        (of(RetirementCause::Outgrown), "would be replaced to make room for a DaemonSet, within the budgets"),
    ];
    let describe = |(nodes, fate): &(Vec<String>, &str)| {
        let message = format!("{} of {} nodes {fate}: {}", nodes.len(), managed.len(), some_of(nodes, "; "));
        Finding::new(DRIFT, Level::Warning, message)
    };
    let mut findings: Vec<_> = groups.iter().filter(|(nodes, _)| !nodes.is_empty()).map(describe).collect();
    if findings.is_empty() {
        findings.push(Finding::new(DRIFT, Level::Ok, format!("0 of {} nodes would drift or expire", managed.len())));
    }
    if cluster.pools.values().any(|pool| &*pool.node_class.kind == "EC2NodeClass") {
        findings[0].advice = Some("this does not ask AWS for AMIs, subnets and security groups. A dry run does".into());
        findings[0].unproven = Some("that no node drifts by its AMI, subnets or security groups");
    }
    findings
}

/// The pods that would get no node and pin the one that they have, by cause.
pub(super) fn unmodelled(cluster: &Cluster) -> Vec<Finding> {
    let mut by_cause: BTreeMap<&str, Vec<&Pod>> = BTreeMap::new();
    for pod in cluster.pods().filter(|pod| pod.needs_home() || (pod.defect.is_some() && pod.is_active())) {
        let cause = pod.defect.as_ref().map(|_| "cannot be read").or(pod.shape.unmodelled.as_deref());
        cause.into_iter().for_each(|cause| by_cause.entry(cause).or_default().push(pod));
    }
    let describe = |(cause, pods): (&str, Vec<&Pod>)| {
        let names: Vec<_> = pods.iter().map(|pod| &pod.key).collect();
        let nodes: BTreeSet<_> = pods.iter().filter_map(|pod| pod.node.as_ref()).collect();
        let (count, pending) = (pods.len(), pods.iter().filter(|pod| pod.node.is_none()).count());
        let message = format!(
            "a pod that {cause} gets no node, and pins the one that it has. Such pods: {count}, pending: {pending}, \
             nodes pinned: {} ({})",
            nodes.len(),
            some_of(&names, ", ")
        );
        Finding::new(PODS, Level::Warning, message).advise("keep nodes for them, as in a NodePool with replicas")
    };
    if by_cause.is_empty() {
        return vec![Finding::new(PODS, Level::Ok, "Tenon models every pod's constraints")];
    }
    by_cause.into_iter().map(describe).collect()
}

/// The chart keeps Tenon's replicas apart, and off the nodes that it may remove.
pub(super) fn hosts(cluster: &Cluster) -> Finding {
    let is_tenons = |pod: &Pod| pod.labels.has("app.kubernetes.io/name", "tenon");
    let installed = cluster.deployments.values().filter_map(|it| it.template.as_ref()).find(|pod| is_tenons(pod));
    let usual = PodShape { requests: Resources::new(500, 1 << 30, 1), ..PodShape::default() };
    let shape = installed.map_or(&usual, |pod| &pod.shape);
    // Karpenter's pods have the same priority, and stay until Tenon's run.
    let has_room = |machine: &Machine| {
        let others = || machine.pods.iter().filter(|pod| !is_tenons(pod) && pod.shape.critical).map(|pod| &pod.shape);
        shape.requests.fits(&machine.allocatable.beyond(&others().map(|it| &it.requests).sum()))
            && !others().any(|other| other.clashes_with(shape))
    };
    let is_host = |machine: &&Machine| {
        let is_open = machine.taints.iter().all(|taint| !taint.is_hard() || &*taint.key == "CriticalAddonsOnly");
        machine.labels.get(keys::NODE_POOL).is_none()
            && machine.is_ready()
            && !machine.is_deleting()
            && is_open
            && has_room(machine)
    };
    let count = cluster.machines().iter().filter(is_host).count();
    let message =
        format!("nodes outside every NodePool that have room for one of Tenon's {REPLICAS} replicas: {count}");
    if count >= REPLICAS {
        return Finding::new("hosts", Level::Ok, message);
    }
    Finding::new("hosts", Level::Warning, message)
        .advise("give Tenon the tolerations or Fargate profile that Karpenter has, or add such nodes")
        .without_proof("that Tenon has nodes to run on")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tenon_fixtures::{NOW, catalog, cluster, node, pod, pool};
    use tenon_model::{Claim, Object, SignedDuration, Stamp};

    use super::*;

    #[test]
    fn nodes_are_counted_by_what_would_become_of_them() {
        let stamp = |hash: &str| Stamp { hash: hash.into(), version: "v3".into() };
        let nodes = ["same", "edited", "old", "overdue"].map(|name| node(name, &catalog().types["small"]));
        let mut cluster = cluster![pool("default").with(|pool| pool.stamp = Some(stamp("1"))), nodes.to_vec()];
        assert_eq!(drift(&cluster, NOW), [Finding::new(DRIFT, Level::Ok, "0 of 4 nodes would drift or expire")]);

        for (name, hash, hours) in [("same", "1", 720), ("edited", "2", 720), ("old", "1", 25), ("overdue", "2", 23)] {
            let claim = Claim::clone(&cluster.claims()[&*format!("{name}-claim")]);
            let (annotations, expire_after) = (stamp(hash).annotations(), Some(SignedDuration::from_hours(hours)));
            cluster.apply(Object::Claim(Arc::new(Claim { annotations, expire_after, ..claim })));
        }
        let messages: Vec<_> = drift(&cluster, NOW).into_iter().map(|finding| finding.message).collect();
        assert_eq!(messages.len(), 3);
        for (message, [fate, name]) in
            messages.iter().zip([["at once", "overdue"], ["drift", "edited"], ["expiry", "old"]])
        {
            assert!(message.starts_with("1 of 4") && message.contains(fate) && message.contains(name), "{message}");
        }
    }

    #[test]
    fn every_pod_that_is_not_modelled_is_counted() {
        assert_eq!(unmodelled(&cluster![pod("spark-0").scheduler("volcano")])[0].level, Level::Ok);
        let device = |name| pod(name).shape(|shape| shape.unmodelled = Some("has DRA claims".into()));
        let odd = pod("odd-0").owned_by("DaemonSet").with(|pod| pod.defect = Some("odd".into())).on("b");
        let gone = device("gpu-9").on("c").terminating();
        let cluster = cluster![device("gpu").on("a").replicas(3), device("gpu-3"), gone, odd];
        let [unread, devices] = &unmodelled(&cluster)[..] else { panic!("expected two causes") };
        assert!(unread.message.ends_with("pods: 1, pending: 0, nodes pinned: 1 (apps/odd-0)"), "{unread:?}");
        assert!(devices.message.contains("pods: 4, pending: 1, nodes pinned: 1"), "{devices:?}");
    }

    #[test]
    fn only_open_nodes_outside_pools_can_host_tenon() {
        let own = |name| node(name, &catalog().types["small"]).unmanaged();
        let few = || vec![own("a"), own("b").taint("gpu"), node("c", &catalog().types["small"])];
        assert_eq!(hosts(&cluster![few()]).level, Level::Warning);
        assert_eq!(hosts(&cluster![few(), own("d").taint("CriticalAddonsOnly")]).level, Level::Ok);
        let karpenter = pod("karpenter-0").cpu(1800).shape(|shape| shape.critical = true).on("d");
        assert_eq!(hosts(&cluster![few(), own("d"), karpenter]).level, Level::Warning);
    }
}
