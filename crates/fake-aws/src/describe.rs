//! EC2, but for CreateFleet.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::wire::{Refusal, Reply};
use crate::{Account, Call, Instance, InstanceType, Tags, Template};

impl Account {
    pub(crate) fn ec2(&mut self, call: &Call) -> Option<Reply> {
        let zones: BTreeSet<String> = self.subnets.iter().map(|subnet| subnet.zone.clone()).collect();
        let sold =
            || self.types.iter().flat_map(|kind| zones.iter().enumerate().map(move |(at, zone)| (kind, at, zone)));
        let (set, items): (&str, Vec<Value>) = match call.action.strip_prefix("ec2:")? {
            "CreateFleet" => return Some(self.create_fleet(call)),
            "CreateLaunchTemplate" => return Some(self.create_template(call)),
            "DeleteLaunchTemplate" => {
                let deleted = self.templates.remove(call.get("LaunchTemplateName"));
                return Some(deleted.map(|_| json!({})).ok_or_else(no_template));
            }
            "CreateTags" => {
                return Some(self.change(call, "ResourceId", |instance| instance.tags.extend(call.tags("Tag"))));
            }
            "TerminateInstances" => return Some(self.terminate(call)),
            "DescribeInstances" => ("reservationSet", self.describe_instances(call)),
            "DescribeInstanceTypes" => ("instanceTypeSet", self.types.iter().map(instance_type).collect()),
            "DescribeInstanceTypeOfferings" => {
                let offerings = sold().map(|(kind, _, zone)| json!({"instanceType": kind.name, "location": zone}));
                ("instanceTypeOfferingSet", offerings.collect())
            }
            "DescribeSpotPriceHistory" => {
                let quoted = sold().filter(|(kind, _, zone)| !self.unquoted.contains(&format!("{} {zone}", kind.name)));
                let prices = quoted.map(|(kind, at, zone)| {
                    let price = format!("{:.6}", kind.price * (0.3 + 0.05 * at as f64));
                    json!({"instanceType": kind.name, "availabilityZone": zone, "spotPrice": price, "timestamp": "2026-01-01T00:00:00Z"})
                });
                ("spotPriceHistorySet", prices.collect())
            }
            "DescribeSubnets" => {
                let found = self.subnets.iter().filter(|it| matches(call, &[("subnet-id", &it.id)], &it.tags));
                let subnets = found.map(|it| {
                    let zone_id = format!("use1-az{}", zones.iter().take_while(|zone| **zone != it.zone).count() + 1);
                    json!({"subnetId": it.id, "availabilityZone": it.zone, "availabilityZoneId": zone_id, "availableIpAddressCount": it.free})
                });
                ("subnetSet", subnets.collect())
            }
            "DescribeSecurityGroups" => {
                let found = self.groups.iter().filter(|(id, tags)| matches(call, &[("group-id", id)], tags));
                (
                    "securityGroupInfo",
                    found.map(|(id, _)| json!({"groupId": id, "groupName": format!("name-of-{id}")})).collect(),
                )
            }
            "DescribeImages" => {
                let found = self
                    .images
                    .iter()
                    .filter(|it| matches(call, &[("image-id", &it.id), ("state", "available")], &Tags::new()));
                let images = found.map(|it| {
                    json!({"imageId": it.id, "name": format!("name-of-{}", it.id), "architecture": it.architecture, "creationDate": "2026-01-01T00:00:00.000Z"})
                });
                ("imagesSet", images.collect())
            }
            "DescribeCapacityReservations" => {
                let found = self.reservations.iter().filter(|it| call.texts("CapacityReservationId").contains(&it.id));
                let reservations = found.map(|it| {
                    json!({
                        "capacityReservationId": it.id, "instanceType": it.instance_type, "availabilityZone": it.zone,
                        "availableInstanceCount": it.free, "ownerId": "123456789012", "instanceMatchCriteria": "targeted",
                    })
                });
                ("capacityReservationSet", reservations.collect())
            }
            "DescribePlacementGroups" => {
                let group =
                    json!({"groupId": "pg-1", "groupName": "racks", "strategy": "partition", "partitionCount": 3});
                let is_found = matches(call, &[("group-name", "racks"), ("state", "available")], &Tags::new());
                ("placementGroupSet", is_found.then_some(group).into_iter().collect())
            }
            "DescribeLaunchTemplates" => {
                let found = self.templates.iter().filter(|(_, it)| matches(call, &[], &it.tags));
                (
                    "launchTemplates",
                    found.map(|(name, it)| json!({"launchTemplateName": name, "tagSet": tag_set(&it.tags)})).collect(),
                )
            }
            "DescribeInstanceStatus" => {
                let is_asked = matches(call, &[("system-status.status", "impaired")], &Tags::new());
                let impaired = self.instances.iter().filter(|it| is_asked && it.state == "running").filter_map(|it| {
                    let details =
                        [json!({"name": "reachability", "status": "failed", "impairedSince": it.impaired_since?})];
                    Some(json!({"instanceId": it.id, "systemStatus": {"status": "impaired", "details": details}}))
                });
                ("instanceStatusSet", impaired.collect())
            }
            _ => return None,
        };
        let (page, next) = self.page(call.get("NextToken"), items);
        Some(Ok(json!({set: page, "nextToken": next})))
    }

    /// The page that a token stands for, and the next token.
    pub(crate) fn page(&self, token: &str, items: Vec<Value>) -> (Vec<Value>, Option<String>) {
        let start: usize = token.parse().unwrap_or(0);
        let next = Some(start + self.page_size).filter(|next| *next < items.len()).map(|next| next.to_string());
        (items.into_iter().skip(start).take(self.page_size).collect(), next)
    }

    fn create_template(&mut self, call: &Call) -> Reply {
        let name = call.get("LaunchTemplateName");
        if self.templates.contains_key(name) {
            return Err(Refusal::new(400, "InvalidLaunchTemplateName.AlreadyExistsException", "The name is in use."));
        }
        let template = Template { tags: call.tags_for("launch-template"), data: call.under("LaunchTemplateData") };
        self.templates.insert(name.into(), template);
        Ok(json!({"launchTemplate": {"launchTemplateName": name}}))
    }

    fn terminate(&mut self, call: &Call) -> Reply {
        let ids = call.texts("InstanceId");
        if self.instances.iter().any(|it| it.is_protected && ids.contains(&it.id)) {
            return Err(Refusal::new(400, "OperationNotPermitted", "An instance may not be terminated."));
        }
        self.change(call, "InstanceId", |it| {
            it.state = if it.state == "terminated" { it.state } else { "shutting-down" }
        })
    }

    /// Changes all the instances listed, or none.
    fn change(&mut self, call: &Call, list: &str, change: impl Fn(&mut Instance)) -> Reply {
        let ids = call.texts(list);
        if !ids.iter().all(|id| self.instances.iter().any(|it| it.id == *id && !it.is_hidden)) {
            return Err(Refusal::new(400, "InvalidInstanceID.NotFound", "An instance does not exist."));
        }
        self.instances.iter_mut().filter(|it| ids.contains(&it.id)).for_each(change);
        Ok(json!({}))
    }

    fn describe_instances(&mut self, call: &Call) -> Vec<Value> {
        let (filters, mut found) = (filters(call), Vec::new());
        for it in self.instances.iter_mut().filter(|it| !it.is_hidden) {
            if !passes(&filters, &[("instance-id", &it.id), ("instance-state-name", it.state)], &it.tags) {
                continue;
            }
            let groups: Vec<Value> = it.groups.iter().map(|id| json!({"groupId": id})).collect();
            found.push(json!({"instancesSet": [{
                "instanceId": it.id, "instanceState": {"name": it.state}, "instanceType": it.instance_type,
                "placement": {"availabilityZone": it.zone}, "subnetId": it.subnet, "imageId": it.image,
                "groupSet": groups, "instanceLifecycle": it.is_spot.then_some("spot"),
                "capacityReservationId": it.reservation, "tagSet": tag_set(&it.tags), "launchTime": it.launched_at,
                "iamInstanceProfile": {"arn": format!("arn:aws:iam::123456789012:instance-profile/path/{}", it.profile)},
            }]}));
            if it.state == "shutting-down" {
                it.state = "terminated";
            }
        }
        found
    }
}

pub(crate) fn no_template() -> Refusal {
    Refusal::new(400, "InvalidLaunchTemplateName.NotFoundException", "A launch template does not exist.")
}

fn filters(call: &Call) -> Vec<(String, Vec<String>)> {
    call.items("Filter").iter().map(|filter| (filter.get("Name").to_owned(), filter.texts("Value"))).collect()
}

fn matches(call: &Call, fields: &[(&str, &str)], tags: &Tags) -> bool {
    passes(&filters(call), fields, tags)
}

fn passes(filters: &[(String, Vec<String>)], fields: &[(&str, &str)], tags: &Tags) -> bool {
    filters.iter().all(|(name, values)| {
        let accepts = |value: &str| values.iter().any(|wanted| wanted == value || wanted == "*");
        match name.strip_prefix("tag:") {
            Some(key) => tags.get(key).is_some_and(|value| accepts(value)),
            None if name == "tag-key" => tags.keys().any(|key| accepts(key)),
            None => fields.iter().any(|(field, value)| field == name && accepts(value)),
        }
    })
}

fn tag_set(tags: &Tags) -> Value {
    tags.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
}

fn instance_type(it: &InstanceType) -> Value {
    let card =
        json!({"networkCardIndex": 0, "maximumNetworkInterfaces": it.interfaces, "baselineBandwidthInGbps": 0.75});
    json!({
        "instanceType": it.name, "hypervisor": "nitro", "supportedUsageClasses": ["on-demand", "spot"],
        "processorInfo": {"supportedArchitectures": [it.architecture], "sustainedClockSpeedInGhz": 3.1, "manufacturer": "Intel"},
        "vCpuInfo": {"defaultVCpus": it.vcpus}, "memoryInfo": {"sizeInMiB": it.memory_mib},
        "placementGroupInfo": {"supportedStrategies": ["cluster", "partition", "spread"]},
        "networkInfo": {
            "defaultNetworkCardIndex": 0, "networkCards": [card], "ipv4AddressesPerInterface": it.addresses,
            "enaSupport": "required",
        },
    })
}
