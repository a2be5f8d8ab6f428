//! CreateFleet.

use aws_sdk_ec2::operation::create_fleet::builders::CreateFleetFluentBuilder;
use aws_sdk_ec2::types::{
    DefaultTargetCapacityType, FleetLaunchTemplateConfigRequest, FleetLaunchTemplateOverridesRequest,
    FleetLaunchTemplateSpecificationRequest, FleetOnDemandAllocationStrategy, FleetReservationType, FleetType,
    OnDemandOptionsRequest, ReservedCapacityOptionsRequest, ResourceType, SpotAllocationStrategy, SpotOptionsRequest,
    TargetCapacitySpecificationRequest,
};
use tenon_ec2::{FleetError, Market, Tags};

use super::{Reply, Sdk, tagging, text};

/// Everything that is sent, so that it can be sent again unchanged.
#[derive(Debug)]
pub(crate) struct FleetRequest {
    pub token: String,
    pub count: usize,
    pub market: Market,
    pub context: Option<String>,
    pub tags: Tags,
    /// The preferred first.
    pub overrides: Vec<Override>,
}

#[derive(Clone, Debug)]
pub(crate) struct Override {
    pub template: String,
    pub image: String,
    pub instance_type: String,
    pub zone: String,
    pub subnet: String,
}

#[derive(Debug, Default)]
pub(crate) struct FleetReply {
    /// Each ID with the position of its override, if the reply says which.
    pub instances: Vec<(String, Option<usize>)>,
    pub errors: Vec<FleetError>,
}

impl Sdk {
    pub(crate) async fn create_fleet(&self, request: &FleetRequest) -> Reply<FleetReply> {
        let reply = self.write("ec2:CreateFleet", self.fleet(request).client_token(&request.token).send()).await?;
        let instances = reply.instances().iter().flat_map(|group| {
            let used = group.launch_template_and_overrides().and_then(|it| it.overrides());
            let subnet = used.and_then(|it| it.subnet_id()).or(group.subnet_id());
            let kind = text(group.instance_type().or(used.and_then(|it| it.instance_type())));
            let at = request.overrides.iter().position(|it| it.instance_type == kind && Some(&*it.subnet) == subnet);
            group.instance_ids().iter().map(move |id| (id.clone(), at))
        });
        let errors = reply.errors().iter().map(|error| {
            let tried = error.launch_template_and_overrides().and_then(|it| it.overrides());
            FleetError {
                code: text(error.error_code()),
                message: text(error.error_message()),
                instance_type: tried.and_then(|it| it.instance_type()).map(|kind| kind.as_str().to_owned()),
                subnet: tried.and_then(|it| it.subnet_id.clone()),
            }
        });
        Ok(FleetReply { instances: instances.collect(), errors: errors.collect() })
    }

    pub(super) fn fleet(&self, request: &FleetRequest) -> CreateFleetFluentBuilder {
        let mut configs: Vec<(&str, Vec<FleetLaunchTemplateOverridesRequest>)> = Vec::new();
        for (rank, it) in request.overrides.iter().enumerate() {
            let built = FleetLaunchTemplateOverridesRequest::builder()
                .instance_type(it.instance_type.as_str().into())
                .subnet_id(&it.subnet)
                .availability_zone(&it.zone)
                .image_id(&it.image)
                .priority(rank as f64)
                .build();
            match configs.iter_mut().find(|(template, _)| *template == it.template) {
                Some((_, overrides)) => overrides.push(built),
                None => configs.push((&it.template, vec![built])),
            }
        }
        let configs = configs.into_iter().map(|(name, overrides)| {
            let template = FleetLaunchTemplateSpecificationRequest::builder().launch_template_name(name);
            let config = FleetLaunchTemplateConfigRequest::builder().set_overrides(Some(overrides));
            config.launch_template_specification(template.version("$Latest").build()).build()
        });
        let tagged = [ResourceType::Instance, ResourceType::Volume, ResourceType::Fleet];
        let fleet = (self.ec2.create_fleet().r#type(FleetType::Instant))
            .set_context(request.context.clone())
            .set_launch_template_configs(Some(configs.collect()))
            .set_tag_specifications(Some(tagged.map(|resource| tagging(resource, &request.tags)).into()));
        let (fleet, capacity_type) = match request.market {
            Market::Spot => {
                let options =
                    SpotOptionsRequest::builder().allocation_strategy(SpotAllocationStrategy::PriceCapacityOptimized);
                (fleet.spot_options(options.build()), DefaultTargetCapacityType::Spot)
            }
            // EC2's lowest price knows nothing of commitments, overlays and CPU credits.
            Market::OnDemand | Market::Reserved => {
                let options =
                    OnDemandOptionsRequest::builder().allocation_strategy(FleetOnDemandAllocationStrategy::Prioritized);
                (fleet.on_demand_options(options.build()), DefaultTargetCapacityType::OnDemand)
            }
            Market::Block => (fleet, DefaultTargetCapacityType::CapacityBlock),
            Market::Interruptible => {
                let options = ReservedCapacityOptionsRequest::builder();
                let options = options.reservation_types(FleetReservationType::InterruptibleCapacityReservation);
                (fleet.reserved_capacity_options(options.build()), DefaultTargetCapacityType::ReservedCapacity)
            }
        };
        let target = TargetCapacitySpecificationRequest::builder().total_target_capacity(request.count as i32);
        fleet.target_capacity_specification(target.default_target_capacity_type(capacity_type).build())
    }
}
