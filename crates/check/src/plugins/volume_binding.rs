//! VolumeBinding and VolumeZone.

use tenon_model::VolumeNeeds;

use super::{Host, Refusal, Verdict};

pub fn filter(volumes: &Result<VolumeNeeds, String>, host: &Host) -> Verdict {
    let needs = volumes.as_ref().map_err(|cause| Refusal::UnusableClaim(cause.clone()))?;
    let is_in_reach = needs.reach.iter().all(|selector| selector.matches(&host.name, &host.labels));
    if is_in_reach { Ok(()) } else { Err(Refusal::VolumeTopology) }
}
