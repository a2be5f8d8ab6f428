//! Who leads, and on which Lease.

use tenon_live::{LeaseHolder, Program};
use tenon_model::Key;

use super::{Finding, Level};

const CHECK: &str = "lease";

pub(super) fn judge(leases: &[LeaseHolder]) -> Vec<Finding> {
    let (unknown, known): (Vec<_>, Vec<_>) = leases.iter().cloned().partition(|it| it.program == Program::Unknown);
    let doubt = |LeaseHolder { lease, holder, .. }: &LeaseHolder| {
        let message = format!("{holder} holds the Lease {lease}, which Tenon does not take for Karpenter's");
        Finding::new(CHECK, Level::Warning, message)
            .advise(format!("if it is, install the chart with {}", values(lease)))
    };
    judge_leaders(&known).into_iter().chain(unknown.iter().filter(|it| it.is_active).map(doubt)).collect()
}

fn values(lease: &Key) -> String {
    format!("--set leaderElection.namespace={},leaderElection.name={}", lease.namespace, lease.name)
}

fn judge_leaders(leases: &[LeaseHolder]) -> Vec<Finding> {
    let active: Vec<_> = leases.iter().filter(|lease| lease.is_active).collect();
    if active.is_empty() {
        let free: String = leases.iter().map(|last| format!("; the Lease {} is free", last.lease)).collect();
        let advice = "a Karpenter that runs with leader election off must stop before Tenon starts";
        let finding = Finding::new(CHECK, Level::Warning, format!("no autoscaler leads{free}")).advise(advice);
        return vec![finding.without_proof("that no other autoscaler is at work")];
    }
    let describe = |LeaseHolder { lease, holder, program, .. }: &LeaseHolder| {
        let holds = |name: &str| Finding::new(CHECK, Level::Ok, format!("{name} holds the Lease {lease}, as {holder}"));
        match program {
            Program::Tenon => holds("Tenon"),
            _ => holds("Karpenter").advise(format!("to take over, install the chart with {}", values(lease))),
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_companion_tool_is_no_second_autoscaler() {
        let levels = |programs: [Program; 2]| {
            let held =
                |program| LeaseHolder { lease: Key::new("a", "b"), holder: "c".into(), is_active: true, program };
            judge(&programs.map(held)).iter().map(|finding| finding.level).collect::<Vec<_>>()
        };
        assert_eq!(levels([Program::Karpenter, Program::Unknown]), [Level::Ok, Level::Warning]);
        assert_eq!(levels([Program::Karpenter, Program::Tenon]), [Level::Ok, Level::Ok, Level::Unsafe]);
    }
}
