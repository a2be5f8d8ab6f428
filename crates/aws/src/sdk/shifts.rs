//! Zonal shifts.

use aws_sdk_arczonalshift::types::{AppliedStatus, AutoshiftAppliedStatus};
use tenon_model::{Name, Timestamp};

use super::{Reply, Sdk, time};

impl Sdk {
    /// The ID of each zone that the cluster's traffic is shifted away from, and until when.
    pub(crate) async fn shifted_zones(&self, cluster_arn: &str) -> Reply<Vec<(Name, Timestamp)>> {
        let request = self.shifts.get_managed_resource().resource_identifier(cluster_arn);
        let reply = self.read("arc-zonal-shift:GetManagedResource", request.send()).await?;
        let by_hand = reply.zonal_shifts().iter().filter(|it| it.applied_status == AppliedStatus::Applied);
        let by_hand = by_hand.filter_map(|it| Some((it.away_from().into(), time(Some(it.expiry_time()))?)));
        // A shift that AWS has begun lasts until AWS ends it.
        let by_aws = reply.autoshifts().iter().filter(|it| it.applied_status == AutoshiftAppliedStatus::Applied);
        Ok(by_hand.chain(by_aws.map(|it| (it.away_from().into(), Timestamp::MAX))).collect())
    }
}
