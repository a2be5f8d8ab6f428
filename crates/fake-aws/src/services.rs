//! IAM, SSM, EKS, SQS and Pricing.

use serde_json::{Value, json};

use crate::wire::{Refusal, Reply};
use crate::{Account, CLUSTER, Call, InstanceType, Profile, REGION};

impl Account {
    pub(crate) fn other_service(&mut self, call: &Call) -> Option<Reply> {
        Some(Ok(match call.action.as_str() {
            action if action.starts_with("iam:") => return Some(self.iam(call)),
            "ssm:GetParameter" => match self.parameters.get(call.get("Name")) {
                Some(value) => json!({"Parameter": {"Value": value}}),
                None => return Some(Err(Refusal::new(400, "ParameterNotFound", ""))),
            },
            "eks:DescribeCluster" => json!({"cluster": {
                "name": CLUSTER, "arn": format!("arn:aws:eks:{REGION}:123456789012:cluster/{CLUSTER}"),
                "version": "1.34", "endpoint": "https://shop.eks.example",
                "kubernetesNetworkConfig": {"serviceIpv4Cidr": "10.100.0.0/16"},
            }}),
            "arc-zonal-shift:GetManagedResource" => {
                let expiry = jiff::Timestamp::now().as_second() + 3600;
                let shift = |zone| json!({"appliedStatus": "APPLIED", "awayFrom": zone, "expiryTime": expiry});
                json!({"appliedWeights": {}, "zonalShifts": Vec::from_iter(self.shifted.map(shift))})
            }
            "sqs:GetQueueUrl" => json!({"QueueUrl": format!("https://sqs.example/123456789012/{CLUSTER}")}),
            "sqs:ReceiveMessage" => {
                let receipts = (0..self.queue.len().min(10)).map(|at| format!("{}-{at}", self.calls.len()));
                let batch: Vec<_> = receipts.zip(std::iter::from_fn(|| self.queue.pop_front())).collect();
                self.received.extend(batch.clone());
                json!({"Messages": batch.iter().map(|(receipt, body)| json!({"ReceiptHandle": receipt, "Body": body})).collect::<Value>()})
            }
            "sqs:DeleteMessage" => {
                self.received.remove(call.get("ReceiptHandle"));
                json!({})
            }
            "pricing:GetProducts" => {
                let asks = |field, value| {
                    call.items("Filters").iter().any(|it| (it.get("Field"), it.get("Value")) == (field, value))
                };
                let is_asked =
                    asks("regionCode", REGION) && asks("tenancy", "Shared") && asks("operatingSystem", "Linux");
                let products = self.types.iter().filter(|_| is_asked).map(product).collect();
                let (page, next) = self.page(call.get("NextToken"), products);
                json!({"PriceList": page, "NextToken": next})
            }
            _ => return None,
        }))
    }

    fn iam(&mut self, call: &Call) -> Reply {
        let name = call.get("InstanceProfileName");
        match (call.action.as_str(), self.profiles.get_mut(name)) {
            ("iam:ListInstanceProfiles", _) => {
                let found = self.profiles.iter().filter(|(_, it)| it.path.starts_with(call.get("PathPrefix")));
                let found = found.map(|(name, it)| profile(name, &Profile { tags: Default::default(), ..it.clone() }));
                let (page, next) = self.page(call.get("Marker"), found.collect());
                return Ok(json!({"InstanceProfiles": page, "IsTruncated": next.is_some(), "Marker": next}));
            }
            ("iam:CreateInstanceProfile", None) => {
                let made = Profile { path: call.get("Path").into(), role: None, tags: call.tags("Tags.member") };
                self.profiles.insert(name.into(), made);
            }
            ("iam:CreateInstanceProfile", Some(_)) => return Err(Refusal::new(409, "EntityAlreadyExists", name)),
            (_, None) => return Err(Refusal::new(404, "NoSuchEntity", name)),
            ("iam:AddRoleToInstanceProfile", Some(Profile { role: role @ None, .. })) => {
                *role = Some(call.get("RoleName").into())
            }
            ("iam:AddRoleToInstanceProfile", Some(_)) => return Err(Refusal::new(409, "LimitExceeded", name)),
            ("iam:RemoveRoleFromInstanceProfile", Some(it)) => it.role = None,
            ("iam:DeleteInstanceProfile", Some(Profile { role: None, .. })) => drop(self.profiles.remove(name)),
            ("iam:DeleteInstanceProfile", Some(_)) => return Err(Refusal::new(409, "DeleteConflict", name)),
            (_, Some(_)) => {}
        }
        Ok(json!({"InstanceProfile": self.profiles.get(name).map(|it| profile(name, it))}))
    }
}

fn profile(name: &str, it: &Profile) -> Value {
    let roles: Vec<Value> = it.role.iter().map(|role| json!({"RoleName": role})).collect();
    let tags: Vec<Value> = it.tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect();
    json!({"InstanceProfileName": name, "Path": it.path, "Roles": roles, "Tags": tags})
}

/// JSON within JSON, as the Pricing API gives it.
fn product(it: &InstanceType) -> Value {
    let dimension = json!({"unit": "Hrs", "pricePerUnit": {"USD": format!("{:.10}", it.price)}});
    let terms = json!({"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": dimension}}}});
    json!({"product": {"attributes": {"instanceType": it.name}}, "terms": terms}).to_string().into()
}
