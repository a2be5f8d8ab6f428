use serde_json::{Value, json};
use tenon_fake_aws::{CLUSTER, NODE_ROLE};
use tenon_testbed::aws::{event, instance_of, settle};
use tenon_testbed::manifests::{CAPACITY_TYPE, TYPE_LABEL, ec2_class, ec2_pool, large_deployment};
use tenon_testbed::paths::{CLAIMS, CLASSES, NODES};
use tenon_testbed::{World, is_terminating, label, path_of};

use crate::moto::Moto;

/// A cluster, a role and a queue. Gives the queue's URL, and a class that selects from moto's default VPC.
fn prepare(moto: &Moto) -> (Value, Value) {
    let cluster = json!({"name": CLUSTER, "roleArn": "arn:aws:iam::123456789012:role/eks", "resourcesVpcConfig": {}});
    moto.post("eks", "/clusters", "Content-Type: application/json", &cluster.to_string());
    moto.ask("iam", &format!("CreateRole&RoleName={NODE_ROLE}&AssumeRolePolicyDocument=%7B%7D"), "Arn");
    let subnets: Vec<Value> = moto
        .ask("ec2", "DescribeSubnets&Filter.1.Name=availability-zone&Filter.1.Value.1=us-east-1a", "subnetId")
        .iter()
        .map(|id| json!({"id": id}))
        .collect();
    // moto has no EKS parameters in SSM, and gives every instance the default group or none.
    let terms = json!({
        "amiFamily": "AL2023", "amiSelectorTerms": [{"name": "al2023-ami-*x86_64"}], "subnetSelectorTerms": subnets,
        "securityGroupSelectorTerms": [{"name": "default"}], "tags": {"team": "web & shop"},
    });
    (moto.sqs("CreateQueue", json!({"QueueName": CLUSTER}))["QueueUrl"].clone(), ec2_class("web", terms))
}

#[test]
fn pods_get_instances_which_shrink_are_replaced_and_leave_nothing_behind() {
    let moto = Moto::start();
    let (queue, class) = prepare(&moto);
    let running = |element| {
        moto.ask("ec2", "DescribeInstances&Filter.1.Name=instance-state-name&Filter.1.Value.1=running", element)
    };
    let made = || {
        let templates = moto.ask("ec2", "DescribeLaunchTemplates&MaxResults=200", "launchTemplateName");
        (templates.len(), moto.ask("iam", "ListInstanceProfiles", "InstanceProfileName").len())
    };
    let world = World::on_aws(&moto.url());
    world.create(&class);
    let pool = path_of(&world.create(&ec2_pool("web", &["m5.large", "m5.2xlarge"], &["on-demand"], 1)));
    // moto has no Pricing API.
    let tenon =
        world.spawn_tenon(&["--isolated-vpc=true", "--subnet-refresh-interval", "5s", "--ami-refresh-interval", "1m"]);
    let web = path_of(&world.create(&large_deployment("web", 5)));
    let is_one = |claims: &[Value], kind: &str| matches!(claims, [only] if label(only, TYPE_LABEL) == kind);
    let large = settle(&world, "five pods run on one node", 5, |claims| is_one(claims, "m5.2xlarge")).remove(0);
    assert_eq!(running("instanceId"), [instance_of(&large)]);
    world.wait_until("the instance is named after its node", || {
        running("value").iter().any(|it| *it == large["status"]["nodeName"])
    });
    assert!(matches!(made(), (2.., 1)));

    world.patch(&web, &json!({"spec": {"replicas": 1}}));
    let small = settle(&world, "the node is consolidated", 1, |claims| is_one(claims, "m5.large")).remove(0);
    assert_eq!(running("instanceId"), [instance_of(&small)]);

    // The replacement must start although the budget is shut and the pod cannot be evicted yet.
    let mut spec = ec2_pool("web", &["m5.large"], &["spot", "on-demand"], 0)["spec"].clone();
    world.patch(&pool, &json!({"spec": spec.take()}));
    let budget = world.create(&json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web", "namespace": "default"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}},
    }));
    for body in ["not an event".to_owned(), event("EC2 Spot Instance Interruption Warning", &instance_of(&small))] {
        moto.sqs("SendMessage", json!({"QueueUrl": queue, "MessageBody": body}));
    }
    world.wait_until("a replacement is launched beside the drain", || running("instanceId").len() == 2);
    assert!(is_terminating(&world.get(&path_of(&small)).unwrap()));
    world.delete(&path_of(&budget));
    let spot = settle(
        &world,
        "the pod runs on the replacement",
        1,
        |claims| matches!(claims, [only] if label(only, CAPACITY_TYPE) == "spot"),
    );
    assert_eq!(running("instanceId"), [instance_of(&spot[0])]);

    for path in [&web, &pool, &path_of(&class)] {
        world.delete(path);
    }
    world.wait_until("everything is gone", || [CLAIMS, NODES, CLASSES].iter().all(|path| world.list(path).is_empty()));
    assert_eq!((running("instanceId").len(), made()), (0, (0, 0)));
    let counts =
        moto.sqs("GetQueueAttributes", json!({"QueueUrl": queue, "AttributeNames": ["All"]}))["Attributes"].take();
    assert_eq!([&counts["ApproximateNumberOfMessages"], &counts["ApproximateNumberOfMessagesNotVisible"]], ["0", "0"]);
    world.terminate(tenon);
}
