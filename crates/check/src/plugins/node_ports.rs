//! NodePorts.

use tenon_model::Pod;

use super::{Host, Refusal, Verdict};

pub fn filter(pod: &Pod, host: &Host) -> Verdict {
    let taken = || host.pods().flat_map(|other| &other.shape.host_ports);
    let clash = pod.shape.host_ports.iter().find(|port| taken().any(|other| port.clashes_with(other)));
    clash.map_or(Ok(()), |port| Err(Refusal::HostPort(port.port)))
}
