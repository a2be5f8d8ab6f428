//! CreateFleet, of the type `instant`.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::describe::no_template;
use crate::wire::{Refusal, Reply};
use crate::{Account, Call, Instance, Template};

impl Account {
    pub(crate) fn create_fleet(&mut self, call: &Call) -> Reply {
        let token = call.get("ClientToken");
        match self.fleets.get(token) {
            Some((earlier, reply)) if earlier == call => return Ok(reply.clone()),
            Some(_) => return Err(Refusal::new(400, "IdempotentParameterMismatch", "The token had other arguments.")),
            None if token.len() > 64 || call.get("Type") != "instant" => {
                return Err(Refusal::new(400, "InvalidParameterValue", "A long token, or a lasting fleet."));
            }
            None => {}
        }
        let mut overrides = Vec::new();
        for config in call.items("LaunchTemplateConfigs") {
            let name = config.get("LaunchTemplateSpecification.LaunchTemplateName");
            let template = self.templates.get(name).ok_or_else(no_template)?;
            overrides.extend(config.items("Overrides").into_iter().map(|it| (it, template.clone())));
        }
        let priority = |it: &Call| it.get("Priority").parse().unwrap_or(f64::MAX);
        overrides.sort_by(|a, b| priority(&a.0).total_cmp(&priority(&b.0)));

        let market = call.get("TargetCapacitySpecification.DefaultTargetCapacityType");
        let mut wanted: usize = call.get("TargetCapacitySpecification.TotalTargetCapacity").parse().unwrap_or(0);
        let (mut started, mut errors) = (Vec::new(), Vec::new());
        for (it, template) in &overrides {
            let used = json!({"overrides": {"instanceType": it.get("InstanceType"), "subnetId": it.get("SubnetId")}});
            let (model, mut ids) = (instance(call, it, template, market), Vec::<Value>::new());
            while wanted > 0 {
                match self.start(model.clone(), market) {
                    Ok(id) => ids.push(id.into()),
                    Err(code) => {
                        errors.push(json!({"launchTemplateAndOverrides": used, "errorCode": code, "errorMessage": "None is left."}));
                        break;
                    }
                }
                wanted -= 1;
            }
            if !ids.is_empty() {
                let kind = it.get("InstanceType");
                started.push(json!({"launchTemplateAndOverrides": used, "instanceIds": ids, "instanceType": kind, "lifecycle": market}));
            }
        }
        let reply =
            json!({"fleetId": format!("fleet-{}", self.fleets.len()), "fleetInstanceSet": started, "errorSet": errors});
        self.fleets.insert(token.into(), (call.clone(), reply.clone()));
        Ok(reply)
    }

    /// Gives the instance's ID, or the code of what is lacking.
    fn start(&mut self, instance: Instance, market: &str) -> Result<String, &'static str> {
        let subnet = self.subnets.iter_mut().find(|it| it.id == instance.subnet && it.zone == instance.zone);
        let subnet = subnet.ok_or("InvalidSubnetID.NotFound")?;
        if self.forbidden.contains(&instance.instance_type) {
            return Err("UnauthorizedOperation");
        }
        if market == "spot" && self.unquoted.contains(&format!("{} {}", instance.instance_type, instance.zone)) {
            return Err("InvalidFleetConfiguration");
        }
        if subnet.free == 0 {
            return Err("InsufficientFreeAddressesInSubnet");
        }
        if let Some(id) = &instance.reservation {
            let reservation = self.reservations.iter_mut().find(|it| it.id == *id && it.free > 0);
            reservation.ok_or("ReservationCapacityExceeded")?.free -= 1;
        } else if self.sold_out.contains(&format!("{} {} {market}", instance.instance_type, instance.zone)) {
            return Err("InsufficientInstanceCapacity");
        }
        subnet.free -= 1;
        let id = format!("i-{:017x}", self.instances.len() + 1);
        self.instances.push(Instance { id: id.clone(), is_hidden: self.hides_new_instances, ..instance });
        Ok(id)
    }
}

fn instance(call: &Call, it: &Call, Template { data, .. }: &Template, market: &str) -> Instance {
    let reservation = data.get("CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId");
    let user_data = BASE64_STANDARD.decode(data.get("UserData")).expect("user data is base64");
    Instance {
        state: "running",
        instance_type: it.get("InstanceType").into(),
        zone: it.get("AvailabilityZone").into(),
        subnet: it.get("SubnetId").into(),
        image: it.get("ImageId").into(),
        groups: data.texts("NetworkInterface.1.SecurityGroupId"),
        profile: data.get("IamInstanceProfile.Name").into(),
        user_data: String::from_utf8_lossy(&user_data).into(),
        is_spot: market == "spot",
        reservation: (!reservation.is_empty()).then(|| reservation.into()),
        tags: call.tags_for("instance"),
        launched_at: Timestamp::now(),
        ..Instance::default()
    }
}
