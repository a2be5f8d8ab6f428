//! VolumeRestrictions.

use tenon_model::{Key, Name, Pod, VolumeNeeds};

use super::{Host, Refusal, Snapshot, Verdict};

pub fn filter_disks(pod: &Pod, host: &Host) -> Verdict {
    let mounted = || host.pods().flat_map(|other| &other.shape.inline_disks);
    let clash = pod.shape.inline_disks.iter().find(|disk| mounted().any(|other| disk.clashes_with(other)));
    clash.map_or(Ok(()), |disk| Err(Refusal::VolumeInUse(disk.id.clone())))
}

pub fn filter_claims(snapshot: &Snapshot, pod: &Pod, needs: &VolumeNeeds) -> Verdict {
    let is_used =
        |claim: &&Name| snapshot.population.is_claim_used(&Key::new(pod.key.namespace.clone(), (*claim).clone()));
    needs.exclusive.iter().find(is_used).map_or(Ok(()), |claim| Err(Refusal::VolumeInUse(claim.clone())))
}
