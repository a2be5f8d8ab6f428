//! The rules of disruption, on clusters that each have one right answer.

mod costs;
mod local_volumes;
mod protections;
mod work;

use tenon_fixtures::{NOW, NodeBuilder, catalog, node};
use tenon_model::{Cluster, DisruptionRules, Hold, KeptReason, Object, Policy, SettingsPatch, WorkloadRule};

/// The node `n`.
fn host() -> NodeBuilder {
    node("n", &catalog().types["large"])
}

/// What holds the node `n`.
fn hold(cluster: &Cluster) -> Option<Hold> {
    let settings = cluster.settings("default", &SettingsPatch::default());
    DisruptionRules::new(cluster, NOW).hold(&cluster.machine("n").unwrap(), &settings)
}

fn reason(cluster: &Cluster) -> Option<KeptReason> {
    hold(cluster).map(|hold| hold.reason)
}

fn policy(name: &str, pools: &[&str], workloads: Vec<WorkloadRule>) -> Object {
    let pools = pools.iter().map(|pool| (*pool).into()).collect();
    Object::Policy(Box::new(Policy { name: name.into(), pools, workloads, ..Policy::default() }))
}

fn setting(settings: SettingsPatch) -> Object {
    Object::Policy(Box::new(Policy { name: "settings".into(), settings, ..Policy::default() }))
}
