//! NodeAffinity.

use tenon_model::Pod;

use super::{Host, Refusal, Verdict};

pub fn filter(pod: &Pod, host: &Host) -> Verdict {
    if pod.shape.placement.selects(&host.name, &host.labels) { Ok(()) } else { Err(Refusal::NodeAffinity) }
}

pub fn preference(pod: &Pod, host: &Host) -> i64 {
    let met = pod.shape.preferences.nodes.iter().filter(|wish| wish.term.matches(&host.name, &host.labels));
    met.map(|wish| i64::from(wish.weight)).sum()
}
