//! Launch templates.

use aws_sdk_ec2::operation::create_launch_template::builders::CreateLaunchTemplateFluentBuilder;
use aws_sdk_ec2::types::{
    CapacityReservationPreference, CapacityReservationTarget, ConnectionTrackingSpecificationRequest,
    LaunchTemplateBlockDeviceMappingRequest, LaunchTemplateCapacityReservationSpecificationRequest,
    LaunchTemplateCpuOptionsRequest, LaunchTemplateEbsBlockDeviceRequest, LaunchTemplateEnclaveOptionsRequest,
    LaunchTemplateIamInstanceProfileSpecificationRequest, LaunchTemplateInstanceMarketOptionsRequest,
    LaunchTemplateInstanceMetadataOptionsRequest, LaunchTemplateInstanceMetadataTagsState,
    LaunchTemplateInstanceNetworkInterfaceSpecificationRequest, LaunchTemplatePlacementRequest,
    LaunchTemplateTagSpecificationRequest, LaunchTemplatesMonitoringRequest, RequestLaunchTemplateData, ResourceType,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use tenon_ec2::spec::{BlockDevice, MetadataOptions};
use tenon_ec2::{ClusterInfo, Interface, Template, keys};

use super::{Reply, Sdk, accepting, filter, filters, from_tags, tagging, text, to_tags, unless_missing};

impl Sdk {
    /// A template's name stands for its contents, so one that exists already will do.
    pub(crate) async fn create_template(&self, name: &str, template: &Template) -> Reply<()> {
        let reply = self.write("ec2:CreateLaunchTemplate", self.template(name, template).send()).await;
        accepting("InvalidLaunchTemplateName.AlreadyExistsException", reply)
    }

    pub(super) fn template(&self, name: &str, template: &Template) -> CreateLaunchTemplateFluentBuilder {
        (self.ec2.create_launch_template().launch_template_name(name))
            .launch_template_data(data(template, &self.region))
            .tag_specifications(tagging(ResourceType::LaunchTemplate, &template.tags))
    }

    /// The name of each of the cluster's templates, and of its class.
    pub(crate) async fn own_templates(&self, cluster_info: &ClusterInfo) -> Reply<Vec<(String, String)>> {
        let wanted = [filter(&format!("tag:{}", keys::CLUSTER_TAG), &[&cluster_info.name])];
        let request = self.ec2.describe_launch_templates().set_filters(filters(&wanted)).max_results(200);
        let pages = request.into_paginator().items().send();
        let found = self.read("ec2:DescribeLaunchTemplates", pages.try_collect()).await?;
        let own = found.iter().filter_map(|it| {
            let (name, mut tags) = (text(it.launch_template_name()), from_tags(it.tags()));
            let is_own = cluster_info.owns(&tags) && name.starts_with(Template::PREFIX);
            is_own.then_some(name).zip(tags.remove(keys::CLASS))
        });
        Ok(own.collect())
    }

    pub(crate) async fn delete_template(&self, name: &str) -> Reply<()> {
        let request = self.ec2.delete_launch_template().launch_template_name(name);
        unless_missing(self.write("ec2:DeleteLaunchTemplate", request.send()).await).map(drop)
    }
}

fn metadata(options: &MetadataOptions, region: &str) -> LaunchTemplateInstanceMetadataOptionsRequest {
    // The ISO regions refuse this option.
    let ipv6 = (!region.starts_with("us-iso")).then(|| options.http_protocol_ipv6.as_str().into());
    LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .http_endpoint(options.http_endpoint.as_str().into())
        .set_http_protocol_ipv6(ipv6)
        .http_put_response_hop_limit(options.http_put_response_hop_limit)
        .http_tokens(options.http_tokens.as_str().into())
        // The metadata service cannot show keys with a slash, and an account's default may turn it on.
        .instance_metadata_tags(LaunchTemplateInstanceMetadataTagsState::Disabled)
        .build()
}

fn data(template: &Template, region: &str) -> RequestLaunchTemplateData {
    let placement = LaunchTemplatePlacementRequest::builder()
        .tenancy(template.tenancy.as_str().into())
        .set_group_id(template.placement_group.clone())
        .set_partition_number(template.partition);
    let cpu = template.nested_virtualization.as_deref();
    let cpu = cpu.map(|switch| LaunchTemplateCpuOptionsRequest::builder().nested_virtualization(switch.into()).build());
    let market = template
        .market_type
        .map(|it| LaunchTemplateInstanceMarketOptionsRequest::builder().market_type(it.into()).build());
    let tagged = [Some(ResourceType::NetworkInterface), template.is_spot.then_some(ResourceType::SpotInstancesRequest)];
    let tagged = tagged.into_iter().flatten().map(|resource| {
        LaunchTemplateTagSpecificationRequest::builder()
            .resource_type(resource)
            .set_tags(to_tags(&template.tags))
            .build()
    });
    let profile = LaunchTemplateIamInstanceProfileSpecificationRequest::builder().name(&template.profile);
    RequestLaunchTemplateData::builder()
        .image_id(&template.image)
        .set_user_data(Some(BASE64_STANDARD.encode(&template.user_data)).filter(|encoded| !encoded.is_empty()))
        .iam_instance_profile(profile.build())
        .set_network_interfaces(Some(template.interfaces.iter().map(|it| interface(it, &template.groups)).collect()))
        .set_block_device_mappings(
            Some(template.disks.iter().map(disk).collect()).filter(|_| !template.disks.is_empty()),
        )
        .metadata_options(metadata(&template.metadata, region))
        .monitoring(LaunchTemplatesMonitoringRequest::builder().enabled(template.monitoring).build())
        .enclave_options(LaunchTemplateEnclaveOptionsRequest::builder().enabled(template.enclave).build())
        .set_cpu_options(cpu)
        .placement(placement.build())
        .set_capacity_reservation_specification(template.targets_reservations.then(|| reservation(template)))
        .set_instance_market_options(market)
        .set_tag_specifications(Some(tagged.collect()))
        .build()
}

fn interface(it: &Interface, groups: &[String]) -> LaunchTemplateInstanceNetworkInterfaceSpecificationRequest {
    let tracking = it.tracking.as_ref().map(|tracking| {
        ConnectionTrackingSpecificationRequest::builder()
            .set_tcp_established_timeout(tracking.tcp_established_timeout)
            .set_udp_stream_timeout(tracking.udp_stream_timeout)
            .set_udp_timeout(tracking.udp_timeout)
            .build()
    });
    LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
        .set_network_card_index(it.card)
        .device_index(it.device)
        .set_interface_type(it.kind.clone())
        .set_groups(Some(groups.to_vec()))
        .set_associate_public_ip_address(it.public_address)
        .set_ipv4_prefix_count(it.ipv4_prefixes)
        .set_ipv6_prefix_count(it.ipv6_prefixes)
        .set_primary_ipv6(it.ipv6.then_some(true))
        .set_ipv6_address_count(it.ipv6.then_some(1))
        .set_connection_tracking_specification(tracking)
        .build()
}

fn disk(device: &BlockDevice) -> LaunchTemplateBlockDeviceMappingRequest {
    let ebs = device.ebs.as_ref().map(|ebs| {
        LaunchTemplateEbsBlockDeviceRequest::builder()
            .set_delete_on_termination(ebs.delete_on_termination)
            .set_encrypted(ebs.encrypted)
            .set_iops(ebs.iops.filter(|iops| *iops > 0))
            .set_throughput(ebs.throughput.filter(|throughput| *throughput > 0))
            .set_kms_key_id(ebs.kms_key_id.clone())
            .set_snapshot_id(ebs.snapshot_id.clone())
            .set_volume_initialization_rate(ebs.volume_initialization_rate)
            .set_volume_size(ebs.gibibytes())
            .set_volume_type(ebs.volume_type.as_deref().map(Into::into))
            .build()
    });
    LaunchTemplateBlockDeviceMappingRequest::builder().device_name(&device.device_name).set_ebs(ebs).build()
}

fn reservation(template: &Template) -> LaunchTemplateCapacityReservationSpecificationRequest {
    let specification = LaunchTemplateCapacityReservationSpecificationRequest::builder();
    let specification = match &template.reservation {
        Some(id) => specification
            .capacity_reservation_preference(CapacityReservationPreference::CapacityReservationsOnly)
            .capacity_reservation_target(CapacityReservationTarget::builder().capacity_reservation_id(id).build()),
        None => specification.capacity_reservation_preference(CapacityReservationPreference::None),
    };
    specification.build()
}

#[test]
fn only_the_iso_regions_get_no_ipv6_option() {
    let has_it = |region| metadata(&MetadataOptions::default(), region).http_protocol_ipv6.is_some();
    assert_eq!(["us-east-1", "us-iso-east-1", "us-isob-east-1"].map(has_it), [true, false, false]);
}
