use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tenon_fake_aws::{CLUSTER, FakeAws, Instance, NODE_ROLE, Profile, REGION, Tags, Template, tags};
use tenon_testbed::aws::{event, instance_of, settle};
use tenon_testbed::manifests::{self, CAPACITY_TYPE, TYPE_LABEL, ec2_class, ec2_pool, large_deployment};
use tenon_testbed::paths::{CLAIMS, CLASSES};
use tenon_testbed::{World, condition, path_of};

use crate::classes::stored;

const HASH: &str = "karpenter.k8s.aws/ec2nodeclass-hash";
const VERSION: &str = "karpenter.k8s.aws/ec2nodeclass-hash-version";
const PROFILE: &str = "shop_15263850527908832250";

fn cluster_tags(cluster: &str) -> Tags {
    tags(&[
        (&format!("kubernetes.io/cluster/{cluster}"), "owned"),
        ("eks:eks-cluster-name", cluster),
        ("karpenter.sh/nodepool", "web"),
        ("karpenter.k8s.aws/ec2nodeclass", "web"),
        ("topology.kubernetes.io/region", REGION),
    ])
}

fn add_instance(aws: &FakeAws, id: &str, cluster: &str) {
    aws.account().instances.push(Instance {
        id: id.into(),
        state: "running",
        instance_type: "m5.large".into(),
        zone: "us-east-1a".into(),
        subnet: "subnet-a".into(),
        groups: vec!["sg-1".into()],
        profile: PROFILE.into(),
        tags: cluster_tags(cluster),
        launched_at: Timestamp::now() - SignedDuration::from_hours(5),
        ..Instance::default()
    });
}

fn long_true(kinds: &[&str]) -> Value {
    let since = "2026-01-01T00:00:00Z";
    let condition = |kind| json!({"type": kind, "status": "True", "reason": kind, "message": "", "observedGeneration": 1, "lastTransitionTime": since});
    kinds.iter().map(condition).collect()
}

/// A claim, its node and its instance, as Karpenter leaves them.
fn add_machine(world: &World, aws: &FakeAws, id: &str, hash: &str, pool: &Value) -> String {
    add_instance(aws, id, CLUSTER);
    let resources = json!({"cpu": "1930m", "memory": "6903Mi", "pods": "29"});
    let mut labels = json!({
        "karpenter.sh/nodepool": "web", "karpenter.k8s.aws/ec2nodeclass": "web", TYPE_LABEL: "m5.large", CAPACITY_TYPE: "on-demand",
        "topology.kubernetes.io/zone": "us-east-1a", "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux",
    });
    let finalizers = ["karpenter.sh/termination"];
    let claim = world.create_with_status(&json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "spec": pool["spec"]["template"]["spec"],
        "metadata": {"name": format!("web-{id}"), "labels": labels, "finalizers": finalizers, "annotations": {HASH: hash, VERSION: "v6"}},
        "status": {
            "providerID": format!("aws:///us-east-1a/{id}"), "nodeName": format!("ip-{id}"), "imageID": "ami-1",
            "capacity": resources, "allocatable": resources,
            "conditions": long_true(&["Launched", "Registered", "Initialized", "Ready"]),
        },
    }));
    let mut node = manifests::ec2_node(&claim);
    (labels["karpenter.sh/registered"], labels["karpenter.sh/initialized"]) = ("true".into(), "true".into());
    (node["metadata"]["labels"], node["metadata"]["finalizers"], node["spec"]["taints"]) =
        (labels, json!(finalizers), Value::Null);
    world.create(&node);
    path_of(&claim)
}

#[test]
fn what_karpenter_leaves_is_kept_and_only_this_clusters_leftovers_go() {
    let aws = FakeAws::start();
    let world = World::on_aws(&aws.url);
    let mut left = ec2_class("web", json!({}));
    left["metadata"]["annotations"] = json!({HASH: "7", VERSION: "v6"});
    left["status"] =
        json!({"instanceProfile": PROFILE, "conditions": long_true(&["AMIsReady", "ValidationSucceeded", "Ready"])});
    world.create_with_status(&left);
    let pool = world.create(&ec2_pool("web", &["m5.large"], &["on-demand"], 3));
    let current = ["i-1", "i-2"].map(|id| add_machine(&world, &aws, id, "7", &pool));
    // Karpenter had yet to find this one drifted. It stays, to show that.
    let outdated = add_machine(&world, &aws, "i-3", "6", &pool);
    world.patch("/api/v1/nodes/ip-i-3", &json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}));
    world.create(&large_deployment("web", 3));
    settle(&world, "the pods run", 3, |_| true);
    add_instance(&aws, "i-leaked", CLUSTER);
    add_instance(&aws, "i-foreign", "other");
    for (name, cluster) in [(PROFILE, CLUSTER), ("unused", CLUSTER), ("foreign", "other")] {
        let (path, role) = (format!("/karpenter/{REGION}/{CLUSTER}/uid/"), Some(NODE_ROLE.into()));
        let (mut account, tags) = (aws.account(), cluster_tags(cluster));
        account
            .templates
            .insert(format!("karpenter.k8s.aws/{name}"), Template { tags: tags.clone(), ..Template::default() });
        account.profiles.insert(name.into(), Profile { path, role, tags });
    }
    aws.account().queue.push_back(event("EC2 Instance Rebalance Recommendation", "i-1"));

    let dry = world.spawn_tenon(&["--dry-run", "--sweep-interval", "1s"]);
    world.wait_until("the dry run has long compared instances", || {
        aws.account().calls_of("ec2:DescribeInstances").len() > 5
    });
    world.terminate(dry);
    let is_read =
        |action: &str| [":Describe", "ssm:Get", "iam:Get", "pricing:Get"].iter().any(|read| action.contains(read));
    assert_eq!(aws.account().calls.iter().find(|call| !is_read(&call.action) && call.get("DryRun") != "true"), None);
    assert_eq!(world.writes(), [Value::Null; 0]);

    let tenon = world.spawn_tenon(&["--sweep-interval", "1s"]);
    let drift = |path: &str| condition(&world.get(path).unwrap(), "Drifted");
    world
        .wait_until("the class is Tenon's", || stored(&world, "web")["metadata"]["annotations"][VERSION] == "tenon-v1");
    world.wait_until("the outdated claim is drifted", || drift(&outdated).starts_with("True NodeClassDrift"));
    world.wait_until("the leftovers are gone and the queue is read", || {
        let account = aws.account();
        account.templates.keys().eq(["karpenter.k8s.aws/foreign"])
            && account.profiles.keys().eq(["foreign", PROFILE])
            && account.running().iter().map(|it| &it.id).eq(["i-1", "i-2", "i-3", "i-foreign"])
            && account.queue.len() + account.received.len() == 0
    });
    assert_eq!(current.each_ref().map(|path| drift(path)), ["", ""]);
    let stamp = |object: &Value| [HASH, VERSION].map(|key| object["metadata"]["annotations"][key].clone());
    assert_eq!(stamp(&world.get(&current[0]).unwrap()), stamp(&stored(&world, "web")));
    assert_eq!(stamp(&world.get(&outdated).unwrap()), ["6", "tenon-v1"]);
    assert_eq!(stored(&world, "web")["status"]["instanceProfile"], PROFILE);
    assert_eq!(
        ["ec2:CreateFleet", "iam:CreateInstanceProfile"].map(|action| aws.account().calls_of(action).len()),
        [0, 0]
    );
    assert_eq!(world.list(CLAIMS).iter().map(instance_of).collect::<Vec<_>>(), ["i-1", "i-2", "i-3"]);
    assert_eq!(aws.account().instances[0].tags["karpenter.sh/nodeclaim"], "web-i-1");
    world.terminate(tenon);

    let tenon = world.spawn_tenon(&["--replace-on-rebalance"]);
    aws.account().queue.push_back(event("EC2 Instance Rebalance Recommendation", "i-1"));
    aws.account().instances[1].impaired_since = Some(Timestamp::now() - SignedDuration::from_mins(3));
    let is_replaced = |claims: &[Value]| claims.iter().all(|claim| !["i-1", "i-2"].contains(&&*instance_of(claim)));
    settle(&world, "the rebalanced and the impaired node are replaced", 3, |claims| {
        claims.len() == 3 && is_replaced(claims)
    });
    assert!(drift(&outdated).starts_with("True NodeClassDrift"));

    world.delete(&format!("{CLASSES}/web"));
    let reminders = || world.list("/api/v1/events?fieldSelector=reason=WaitingOnNodeClaimTermination");
    world.wait_until("the deleted class says what it waits for", || !reminders().is_empty());
    let (reminder, class) = (&reminders()[0], stored(&world, "web"));
    let subject = ["apiVersion", "kind", "uid"].map(|field| &reminder["involvedObject"][field]);
    assert_eq!(subject, [&class["apiVersion"], &class["kind"], &class["metadata"]["uid"]]);
    assert!(reminder["message"].as_str().unwrap().contains("web-i-3"), "{reminder}");
    world.terminate(tenon);
}
