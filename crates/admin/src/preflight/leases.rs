//! Who leads, and on which Lease.

use tenon_live::LeaseHolder;

use super::{Finding, Level};

const CHECK: &str = "lease";

pub(super) fn judge(leases: &[LeaseHolder]) -> Vec<Finding> {
    let active: Vec<_> = leases.iter().filter(|lease| lease.is_active).collect();
    if active.is_empty() {
        let free: String = leases.iter().map(|last| format!("; the Lease {} is free", last.lease)).collect();
        let advice = "a Karpenter that runs with leader election off must stop before Tenon starts";
        return vec![Finding::new(CHECK, Level::Warning, format!("no autoscaler leads{free}")).advise(advice)];
    }
    let describe = |LeaseHolder { lease, holder, is_tenon, .. }: &LeaseHolder| {
        let name = if *is_tenon { "Tenon" } else { "Karpenter" };
        let finding = Finding::new(CHECK, Level::Ok, format!("{name} holds the Lease {lease}, as {holder}"));
        let values = format!("leaderElection.namespace={},leaderElection.name={}", lease.namespace, lease.name);
        if *is_tenon { finding } else { finding.advise(format!("to take over, install the chart with --set {values}")) }
    };
    let mut findings: Vec<_> = active.iter().copied().map(describe).collect();
    if active.len() > 1 {
        let advice = "Tenon takes over one Lease. Stop the other autoscalers or, if they manage other nodes, list their \
                      Leases in leaderElection.ignoredLeases";
        findings.push(
            Finding::new(CHECK, Level::Unsafe, format!("{} autoscalers lead at once", active.len())).advise(advice),
        );
    }
    findings
}
