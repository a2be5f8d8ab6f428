//! TaintToleration, and NodeUnschedulable, since the model turns a cordon into a taint.

use tenon_model::Pod;

use super::{Host, Refusal, Verdict};

pub fn filter(pod: &Pod, host: &Host) -> Verdict {
    pod.shape.placement.repelled_by(&host.taints).map_or(Ok(()), |taint| Err(Refusal::Taint(taint.clone())))
}

pub fn untolerated(pod: &Pod, host: &Host) -> u32 {
    host.taints.iter().map(|taint| u32::from(!taint.is_hard() && !pod.shape.placement.tolerates(taint))).sum()
}
