//! NodeVolumeLimits.

use std::collections::BTreeSet;

use tenon_model::{Cluster, VolumeNeeds};

use super::{Host, Refusal, Verdict};

pub fn filter(cluster: &Cluster, needs: &VolumeNeeds, host: &Host) -> Verdict {
    let Some(csi_node) = cluster.csi_nodes.get(&host.name).filter(|_| !needs.attachments.is_empty()) else {
        return Ok(());
    };
    let mounted: BTreeSet<_> = host.pods().flat_map(|pod| cluster.attachments_of(pod)).collect();
    // Like kube-scheduler, this counts twice a volume that the pod brings and that is still attached.
    let attached: BTreeSet<_> = mounted.iter().chain(host.attached.iter().copied()).collect();
    for (driver, limit) in &csi_node.limits {
        let added = needs.attachments.iter().filter(|volume| volume.0 == *driver && !mounted.contains(volume)).count();
        if added > 0 && added + attached.iter().filter(|volume| volume.0 == *driver).count() > *limit as usize {
            return Err(Refusal::AttachLimit(driver.clone()));
        }
    }
    Ok(())
}
