//! NodeResourcesFit.

use tenon_model::Pod;

use super::{Host, Refusal, Verdict};

pub fn filter(pod: &Pod, host: &Host) -> Verdict {
    pod.shape.requests.first_excess(&host.room).map_or(Ok(()), |resource| Err(Refusal::Insufficient(resource.into())))
}

/// Millicores and bytes that the node's pods would request, with this one among them.
pub fn requested_with(pod: &Pod, host: &Host) -> [i64; 2] {
    let used = |name| host.allocatable.get(name).saturating_sub(host.room.get(name));
    ["cpu", "memory"].map(|name| used(name).saturating_add(pod.shape.requests.get(name)))
}
