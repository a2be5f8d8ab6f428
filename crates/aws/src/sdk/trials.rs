//! EC2's dry runs. They change nothing, so they need no leader.

use aws_sdk_ec2::operation::run_instances::builders::RunInstancesFluentBuilder;
use aws_sdk_ec2::types::{
    BlockDeviceMapping, EbsBlockDevice, IamInstanceProfileSpecification, InstanceMetadataOptionsRequest,
    InstanceNetworkInterfaceSpecification, LaunchTemplateSpecification, Placement, ResourceType,
};
use tenon_ec2::spec::BlockDevice;
use tenon_ec2::{Tags, Template};

use super::{DRY_RUN_PASSED, FleetRequest, Reply, Sdk, accepting, tagging, to_tags};

/// An action, and EC2's answer to its dry run.
pub(crate) type Answer = (&'static str, Reply<()>);

macro_rules! dry_run {
    ($sdk:expr, $action:literal, $request:expr) => {
        ($action, accepting(DRY_RUN_PASSED, $sdk.read($action, $request.dry_run(true).send()).await))
    };
}

impl Sdk {
    /// Whether a fleet of one override, and the launch that it would make, are allowed. With `unmade`, its template does
    /// not exist, and is spelled out.
    pub(crate) async fn try_launch(&self, request: &FleetRequest, unmade: Option<&Template>) -> Vec<Answer> {
        let Some(first) = request.overrides.first() else { return Vec::new() };
        let interface = InstanceNetworkInterfaceSpecification::builder().device_index(0).subnet_id(&first.subnet);
        let launch = (self.ec2.run_instances().min_count(1).max_count(1))
            .instance_type(first.instance_type.as_str().into())
            .tag_specifications(tagging(ResourceType::Instance, &request.tags))
            .tag_specifications(tagging(ResourceType::Volume, &request.tags))
            .tag_specifications(tagging(ResourceType::NetworkInterface, &request.tags));
        let mut answers = Vec::new();
        let launch = match unmade {
            None => {
                let template = LaunchTemplateSpecification::builder().launch_template_name(&first.template);
                launch.launch_template(template.version("$Latest").build()).network_interfaces(interface.build())
            }
            Some(template) => {
                answers.push(dry_run!(self, "ec2:CreateLaunchTemplate", self.template(&first.template, template)));
                let interface = (interface.set_groups(Some(template.groups.clone())))
                    .set_associate_public_ip_address(template.interfaces.first().and_then(|it| it.public_address));
                spelled_out(launch, template).network_interfaces(interface.build())
            }
        };
        answers.push(dry_run!(self, "ec2:CreateFleet", self.fleet(request)));
        answers.push(dry_run!(self, "ec2:RunInstances", launch));
        answers
    }

    /// Whether an instance of the cluster may be tagged and terminated.
    pub(crate) async fn try_upkeep(&self, id: &str) -> Vec<Answer> {
        let tags = to_tags(&Tags::from([("Name".to_owned(), id.to_owned())]));
        vec![
            dry_run!(self, "ec2:CreateTags", self.ec2.create_tags().resources(id).set_tags(tags)),
            dry_run!(self, "ec2:TerminateInstances", self.ec2.terminate_instances().instance_ids(id)),
        ]
    }
}

/// What IAM's conditions can read of a template.
fn spelled_out(launch: RunInstancesFluentBuilder, template: &Template) -> RunInstancesFluentBuilder {
    let metadata = InstanceMetadataOptionsRequest::builder()
        .http_endpoint(template.metadata.http_endpoint.as_str().into())
        .http_put_response_hop_limit(template.metadata.http_put_response_hop_limit)
        .http_tokens(template.metadata.http_tokens.as_str().into());
    let disk = |device: &BlockDevice| {
        let ebs = device.ebs.as_ref().map(|ebs| {
            (EbsBlockDevice::builder().set_encrypted(ebs.encrypted).set_kms_key_id(ebs.kms_key_id.clone()))
                .set_iops(ebs.iops.filter(|iops| *iops > 0))
                .set_snapshot_id(ebs.snapshot_id.clone())
                .set_volume_size(ebs.gibibytes())
                .set_volume_type(ebs.volume_type.as_deref().map(Into::into))
                .build()
        });
        BlockDeviceMapping::builder().device_name(&device.device_name).set_ebs(ebs).build()
    };
    let placement =
        Placement::builder().tenancy(template.tenancy.as_str().into()).set_group_id(template.placement_group.clone());
    (launch.image_id(&template.image).metadata_options(metadata.build()).placement(placement.build()))
        .iam_instance_profile(IamInstanceProfileSpecification::builder().name(&template.profile).build())
        .set_block_device_mappings(
            Some(template.disks.iter().map(disk).collect()).filter(|_| !template.disks.is_empty()),
        )
}
