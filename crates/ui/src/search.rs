//! Finds objects by name, and explains one.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;
use tenon_explain::Study;
use tenon_model::{Cluster, Pod};
use tenon_report::explanation::{self, Explanation};

const MOST_MATCHES: usize = 24;

/// Buttons for the objects whose names have all the words.
pub(crate) fn find(cluster: &Cluster, words: &str) -> String {
    let words: Vec<String> = words.split_whitespace().map(str::to_lowercase).collect();
    if words.is_empty() {
        return String::new();
    }
    let pods = || cluster.pods().filter(|pod| pod.is_active());
    let workloads: BTreeSet<_> = pods().filter(|pod| pod.owner.is_some()).map(|pod| pod.workload()).collect();
    let mut found = (cluster.pools.keys().map(|name| ("nodepool", name.to_string())))
        .chain(workloads.iter().map(|workload| ("workload", workload.to_string())))
        .chain(cluster.nodes().keys().map(|name| ("node", name.to_string())))
        .chain(pods().map(|pod| ("pod", pod.key.to_string())))
        .filter(|(kind, name)| words.iter().all(|word| word == kind || name.to_lowercase().contains(word)));
    let shown: Vec<_> = found.by_ref().take(MOST_MATCHES).collect();
    tenon_report::live::matches(&shown, shown.len() + found.count())
}

/// What `tenon explain` says, without colours.
pub(crate) fn explain(study: &Study, kind: &str, name: &str) -> anyhow::Result<String> {
    let mut text = Vec::new();
    let explanation = match kind {
        "node" => Explanation::Node(study.node(name)?.into()),
        "nodepool" => Explanation::NodePool(study.pool(name)?.into()),
        "workload" => {
            let (pod, summary) = most_telling_pod(study, name).ok_or_else(|| anyhow::anyhow!("{name} has no pod"))?;
            text.extend(summary.bytes());
            Explanation::Pod(study.pod(&pod.key.to_string())?.into())
        }
        _ => Explanation::Pod(study.pod(name)?.into()),
    };
    let now = study.case().request.now;
    explanation::write_text(&explanation, now, &TimeZone::system(), anstream::StripStream::new(&mut text))?;
    Ok(String::from_utf8(text)?)
}

/// A pod of the workload that waits or else moves, if any does, and a sentence on them all.
fn most_telling_pod<'s>(study: &'s Study, workload: &str) -> Option<(&'s Pod, String)> {
    let pods = study.case().cluster.pods().filter(|pod| pod.is_active() && pod.workload().to_string() == workload);
    let (pods, moved): (Vec<_>, BTreeSet<_>) = (pods.collect(), study.plan().moves().map(|it| &it.pod).collect());
    let nodes: BTreeSet<_> = pods.iter().filter_map(|pod| pod.node.as_ref()).collect();
    let (pending, moving): (Vec<&&_>, Vec<_>) =
        pods.iter().filter(|pod| pod.node.is_none() || moved.contains(&pod.key)).partition(|pod| pod.node.is_none());
    let [all, nodes, waiting, restarting] = [pods.len(), nodes.len(), pending.len(), moving.len()];
    let summary =
        format!("Pods: {all}. Their nodes: {nodes}. Pending: {waiting}. To be moved: {restarting}. One of them:\n\n");
    Some((pending.first().or(moving.first()).copied().or(pods.first())?, summary))
}
