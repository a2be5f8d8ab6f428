//! The stock IAM policy of Karpenter's controller: its actions, resources and tag conditions.

use crate::{Account, CLUSTER, Call, NODE_ROLE, REGION, Tags};

const POOL: &str = "karpenter.sh/nodepool";
const CLUSTER_TAG: &str = "eks:eks-cluster-name";
const REGIONAL_READS: [&str; 11] = [
    "CapacityReservations",
    "Images",
    "Instances",
    "InstanceStatus",
    "InstanceTypeOfferings",
    "InstanceTypes",
    "LaunchTemplates",
    "PlacementGroups",
    "SecurityGroups",
    "SpotPriceHistory",
    "Subnets",
];

type Verdict = Result<(), String>;

/// Fails with the rule that the call breaks. A resource that does not exist is left for the service to refuse.
pub(crate) fn check(account: &Account, call: &Call) -> Verdict {
    let tags_of = |id: &String| account.instances.iter().find(|it| it.id == *id).map(|it| &it.tags);
    let profile = account.profiles.get(call.get("InstanceProfileName"));
    match call.action.as_str() {
        action if action.strip_prefix("ec2:Describe").is_some_and(|what| REGIONAL_READS.contains(&what)) => {
            require(call.region == REGION, "only in the cluster's region")
        }
        "ec2:CreateLaunchTemplate" => is_new("launch-template", &call.tags_for("launch-template")),
        "ec2:CreateFleet" => {
            is_new("fleet", &call.tags_for("fleet"))?;
            let is_spot = call.get("TargetCapacitySpecification.DefaultTargetCapacityType") == "spot";
            let name = |config: &Call| config.get("LaunchTemplateSpecification.LaunchTemplateName").to_owned();
            call.items("LaunchTemplateConfigs").iter().try_for_each(|it| may_launch(account, call, &name(it), is_spot))
        }
        "ec2:RunInstances" => may_launch(account, call, call.get("LaunchTemplate.LaunchTemplateName"), false),
        "ec2:CreateTags" => {
            let tags = call.tags("Tag");
            let is_open = |key: &String| ["Name", "karpenter.sh/nodeclaim", CLUSTER_TAG].contains(&key.as_str());
            require(tags.keys().all(is_open), "only three keys after creation")?;
            require(tags.get(CLUSTER_TAG).is_none_or(|name| name == CLUSTER), "only this cluster's name")?;
            let ids = call.texts("ResourceId");
            require(ids.iter().all(|id| id.starts_with("i-")), "only instances")?;
            ids.iter().filter_map(tags_of).try_for_each(is_own)
        }
        "ec2:TerminateInstances" => call.texts("InstanceId").iter().filter_map(tags_of).try_for_each(is_own),
        "ec2:DeleteLaunchTemplate" => {
            account.templates.get(call.get("LaunchTemplateName")).map_or(Ok(()), |it| is_own(&it.tags))
        }
        "iam:CreateInstanceProfile" => {
            let tags = call.tags("Tags.member");
            require(has(&tags, CLUSTER_TAG, CLUSTER), "a new profile needs the cluster's name")?;
            is_own_profile(&tags)
        }
        "iam:AddRoleToInstanceProfile" => {
            require(call.get("RoleName") == NODE_ROLE, "iam:PassRole only for the node role")?;
            profile.map_or(Ok(()), |it| is_own_profile(&it.tags))
        }
        "iam:RemoveRoleFromInstanceProfile" | "iam:DeleteInstanceProfile" => {
            profile.map_or(Ok(()), |it| is_own_profile(&it.tags))
        }
        "ssm:GetParameter" => require(call.get("Name").starts_with("/aws/service/"), "only AWS's parameters"),
        "eks:DescribeCluster" => require(call.get("name") == CLUSTER, "only this cluster"),
        "sqs:GetQueueUrl" => require(call.get("QueueName") == CLUSTER, "only the cluster's queue"),
        "sqs:ReceiveMessage" | "sqs:DeleteMessage" => {
            require(call.get("QueueUrl").ends_with(CLUSTER), "only the cluster's queue")
        }
        "arc-zonal-shift:GetManagedResource"
        | "iam:GetInstanceProfile"
        | "iam:ListInstanceProfiles"
        | "pricing:GetProducts" => Ok(()),
        _ => Err("the action is not in the policy".into()),
    }
}

/// Each resource that a launch makes must get the tags, from the request or from the template.
fn may_launch(account: &Account, call: &Call, template: &str, is_spot: bool) -> Verdict {
    let Some(template) = account.templates.get(template) else { return Ok(()) };
    is_own(&template.tags)?;
    let made =
        ["instance", "volume", "network-interface"].into_iter().chain(is_spot.then_some("spot-instances-request"));
    for resource in made {
        is_new(resource, &template.data.tags_for(resource).into_iter().chain(call.tags_for(resource)).collect())?;
    }
    Ok(())
}

fn is_new(resource: &str, tags: &Tags) -> Verdict {
    require(is_own(tags).is_ok() && has(tags, CLUSTER_TAG, CLUSTER), &format!("a new {resource} needs the launch tags"))
}

fn is_own(tags: &Tags) -> Verdict {
    require(is_owned(tags) && tags.contains_key(POOL), "only what has the cluster's tag and a pool's")
}

fn is_own_profile(tags: &Tags) -> Verdict {
    let is_regional = has(tags, "topology.kubernetes.io/region", REGION);
    let holds = is_owned(tags) && is_regional && tags.contains_key("karpenter.k8s.aws/ec2nodeclass");
    require(holds, "only a profile with the tags of cluster, region and class")
}

fn is_owned(tags: &Tags) -> bool {
    has(tags, &format!("kubernetes.io/cluster/{CLUSTER}"), "owned")
}

fn has(tags: &Tags, key: &str, value: &str) -> bool {
    tags.get(key).is_some_and(|known| known == value)
}

fn require(holds: bool, rule: &str) -> Verdict {
    if holds { Ok(()) } else { Err(rule.into()) }
}
