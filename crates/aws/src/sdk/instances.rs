//! Instances that exist.

use aws_sdk_ec2::types::{self, InstanceLifecycleType, InstanceStateName, InstanceStatusSummary, StatusType};
use tenon_ec2::{ClusterInfo, Filter, Instance, Notice, State, Tags, keys};
use tenon_model::{SignedDuration, Timestamp};

use super::{Reply, Sdk, filter, filters, from_tags, text, time, to_tags};

/// How long a status check may fail before the instance is given up.
const IMPAIRMENT_TOLERATED: SignedDuration = SignedDuration::from_mins(2);
const EVENT_CODES: [&str; 5] =
    ["instance-reboot", "system-reboot", "system-maintenance", "instance-retirement", "instance-stop"];

impl Sdk {
    /// All of the cluster's instances that have not terminated, or an error: never some of them.
    pub(crate) async fn own_instances(&self, cluster_info: &ClusterInfo) -> Reply<Vec<Instance>> {
        let wanted = [
            filter(&format!("tag:{}", keys::CLUSTER_TAG), &[&cluster_info.name]),
            filter("tag-key", &[keys::CLASS]),
            filter("instance-state-name", &["pending", "running", "stopping", "stopped", "shutting-down"]),
        ];
        let mut instances = self.describe_instances(&wanted).await?;
        instances.retain(|instance| cluster_info.owns(&instance.tags));
        Ok(instances)
    }

    /// Those that EC2 knows. Unlike a list of IDs, a filter does not fail for one that it does not.
    pub(crate) async fn instances(&self, ids: Vec<String>) -> Reply<Vec<Instance>> {
        self.describe_instances(&[("instance-id".into(), ids)]).await
    }

    pub(crate) async fn terminate(&self, ids: Vec<String>) -> Reply<()> {
        let request = self.ec2.terminate_instances().set_instance_ids(Some(ids));
        self.write("ec2:TerminateInstances", request.send()).await.map(drop)
    }

    pub(crate) async fn tag(&self, id: &str, tags: &Tags) -> Reply<()> {
        let request = self.ec2.create_tags().resources(id).set_tags(to_tags(tags));
        self.write("ec2:CreateTags", request.send()).await.map(drop)
    }

    /// The account's instances whose status calls for replacing them.
    pub(crate) async fn impaired_instances(&self) -> Reply<Vec<(String, Notice)>> {
        let now = Timestamp::now();
        let has_failed = |summary: Option<&InstanceStatusSummary>| {
            let mut failed =
                summary.iter().flat_map(|it| it.details()).filter(|it| it.status == Some(StatusType::Failed));
            failed.any(|it| {
                time(it.impaired_since()).is_some_and(|since| since.duration_until(now) >= IMPAIRMENT_TOLERATED)
            })
        };
        let mut ailing = Vec::new();
        for (wanted, notice) in [
            (filter("instance-status.status", &["impaired"]), Notice::InstanceImpaired),
            (filter("system-status.status", &["impaired"]), Notice::SystemImpaired),
            (filter("event.code", &EVENT_CODES), Notice::ScheduledEvent),
        ] {
            let request = self.ec2.describe_instance_status().set_filters(filters(&[wanted])).max_results(1000);
            let pages = request.into_paginator().items().send();
            let statuses = self.read("ec2:DescribeInstanceStatus", pages.try_collect()).await?;
            let confirmed = statuses.iter().filter(|status| match notice {
                Notice::InstanceImpaired => has_failed(status.instance_status()),
                Notice::SystemImpaired => has_failed(status.system_status()),
                // An event stays listed for a week after it is over.
                _ => status.events().iter().any(|event| {
                    !["[Completed]", "[Canceled]"].iter().any(|mark| text(event.description()).starts_with(mark))
                }),
            });
            ailing.extend(confirmed.map(|status| (text(status.instance_id()), notice)));
        }
        Ok(ailing)
    }

    async fn describe_instances(&self, wanted: &[Filter]) -> Reply<Vec<Instance>> {
        let request = self.ec2.describe_instances().set_filters(filters(wanted)).max_results(1000);
        let found = self.read("ec2:DescribeInstances", request.into_paginator().items().send().try_collect()).await?;
        Ok(found.iter().flat_map(|reservation| reservation.instances()).map(instance).collect())
    }
}

fn instance(it: &types::Instance) -> Instance {
    Instance {
        id: text(it.instance_id()),
        state: match it.state().and_then(|state| state.name()) {
            Some(InstanceStateName::Terminated) => State::Terminated,
            Some(InstanceStateName::ShuttingDown) => State::ShuttingDown,
            _ => State::Alive,
        },
        instance_type: text(it.instance_type()),
        zone: text(it.placement().and_then(|placement| placement.availability_zone())),
        subnet: text(it.subnet_id()),
        groups: it.security_groups().iter().map(|group| text(group.group_id())).collect(),
        image: text(it.image_id()),
        is_spot: it.instance_lifecycle == Some(InstanceLifecycleType::Spot),
        reservation: it.capacity_reservation_id.clone().filter(|id| !id.is_empty()),
        partition: it.placement().and_then(|placement| placement.partition_number).filter(|number| *number > 0),
        profile: it.iam_instance_profile().and_then(|profile| profile.arn()?.rsplit('/').next()).map(str::to_owned),
        tags: from_tags(it.tags()),
        // An instance of unknown age is never old enough to be collected.
        launched_at: time(it.launch_time()).unwrap_or_else(Timestamp::now),
    }
}
