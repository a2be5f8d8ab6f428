//! What selector terms select, and the cluster itself.

use aws_sdk_ec2::types::PlacementStrategy;
use tenon_ec2::PlacementGroup;
use tenon_ec2::{Image, Query, Reservation, SecurityGroup, Subnet};

use super::{Reply, Sdk, filter, filters, text, time, unless_missing};

const PAGE: i32 = 1000;

/// What EKS says of a cluster.
#[derive(Debug, Default)]
pub(crate) struct EksCluster {
    pub arn: Option<String>,
    pub endpoint: Option<String>,
    pub authority: Option<String>,
    pub service_cidr: Option<String>,
    pub version: Option<String>,
}

impl Sdk {
    /// The subnets that match, each with its free addresses.
    pub(crate) async fn subnets(&self, query: &Query) -> Reply<Vec<(Subnet, i64)>> {
        let request = self.ec2.describe_subnets().set_filters(filters(&query.filters)).max_results(PAGE);
        let found = self.read("ec2:DescribeSubnets", request.into_paginator().items().send().try_collect()).await?;
        let subnets = found.iter().map(|it| {
            let (zone, zone_id) = (text(it.availability_zone()), text(it.availability_zone_id()));
            (Subnet { zone, zone_id, id: text(it.subnet_id()) }, it.available_ip_address_count.unwrap_or(0).into())
        });
        Ok(subnets.collect())
    }

    pub(crate) async fn security_groups(&self, query: &Query) -> Reply<Vec<SecurityGroup>> {
        let request = self.ec2.describe_security_groups().set_filters(filters(&query.filters)).max_results(PAGE);
        let pages = request.into_paginator().items().send();
        let found = self.read("ec2:DescribeSecurityGroups", pages.try_collect()).await?;
        Ok(found.iter().map(|it| SecurityGroup { id: text(it.group_id()), name: text(it.group_name()) }).collect())
    }

    pub(crate) async fn images(&self, query: &Query) -> Reply<Vec<Image>> {
        let request = (self.ec2.describe_images())
            .set_filters(filters(&[&query.filters[..], &[filter("state", &["available"])]].concat()))
            .set_owners(Some(query.owners.clone()).filter(|owners| !owners.is_empty()))
            .include_deprecated(true)
            .max_results(PAGE);
        let found = self.read("ec2:DescribeImages", request.into_paginator().items().send().try_collect()).await?;
        let images = found.iter().map(|it| Image {
            id: text(it.image_id()),
            name: text(it.name()),
            architecture: text(it.architecture()),
            created_at: it.creation_date().and_then(|date| date.parse().ok()),
            deprecated_at: it.deprecation_time().and_then(|date| date.parse().ok()),
        });
        Ok(images.collect())
    }

    pub(crate) async fn parameter(&self, name: &str) -> Reply<Option<String>> {
        let reply = unless_missing(self.read("ssm:GetParameter", self.ssm.get_parameter().name(name).send()).await)?;
        Ok(reply.and_then(|reply| reply.parameter?.value))
    }

    /// The active ones, each with its free instances.
    pub(crate) async fn reservations(&self, query: &Query) -> Reply<Vec<(Reservation, i64)>> {
        let request = (self.ec2.describe_capacity_reservations())
            .set_filters(filters(&[&query.filters[..], &[filter("state", &["active"])]].concat()))
            .set_capacity_reservation_ids(query.id.clone().map(|id| vec![id]))
            .set_max_results(query.id.is_none().then_some(PAGE));
        let pages = request.into_paginator().items().send();
        let found = unless_missing(self.read("ec2:DescribeCapacityReservations", pages.try_collect()).await)?;
        let reservations = found.iter().flatten().map(|it| {
            let reservation = Reservation {
                id: text(it.capacity_reservation_id()),
                availability_zone: text(it.availability_zone()),
                instance_type: text(it.instance_type()),
                owner_id: text(it.owner_id()),
                instance_match_criteria: it.instance_match_criteria().map_or("open", |it| it.as_str()).into(),
                end_time: time(it.end_date()),
                interruptible: it.interruptible.unwrap_or(false),
                reservation_type: it.reservation_type().map_or("default", |it| it.as_str()).into(),
                state: "active".into(),
            };
            (reservation, it.available_instance_count.unwrap_or(0).into())
        });
        Ok(reservations.collect())
    }

    pub(crate) async fn placement_group(&self, query: &Query) -> Reply<Option<PlacementGroup>> {
        let request = (self.ec2.describe_placement_groups())
            .set_filters(filters(&[&query.filters[..], &[filter("state", &["available"])]].concat()))
            .set_group_ids(query.id.clone().map(|id| vec![id]));
        let reply = unless_missing(self.read("ec2:DescribePlacementGroups", request.send()).await)?;
        Ok(reply.as_ref().and_then(|reply| reply.placement_groups().first()).map(|it| {
            let partitions = it.partition_count.filter(|_| it.strategy == Some(PlacementStrategy::Partition));
            let (id, strategy) = (text(it.group_id()).into(), text(it.strategy()).into());
            PlacementGroup { id, strategy, partitions: partitions.unwrap_or(0).unsigned_abs() }
        }))
    }

    pub(crate) async fn cluster(&self, name: &str) -> Reply<EksCluster> {
        let reply = self.read("eks:DescribeCluster", self.eks.describe_cluster().name(name).send()).await?;
        Ok(reply.cluster.map_or_else(EksCluster::default, |it| EksCluster {
            arn: it.arn,
            endpoint: it.endpoint,
            authority: it.certificate_authority.and_then(|authority| authority.data),
            service_cidr: it.kubernetes_network_config.and_then(|it| it.service_ipv4_cidr.or(it.service_ipv6_cidr)),
            version: it.version,
        }))
    }
}
