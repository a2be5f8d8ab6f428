//! Accounts, policies and laptops as they really are set up.

use std::process::Command;

use serde_json::{Value, json};
use tenon_fake_aws::{FakeAws, Instance, tags};
use tenon_testbed::aws::{settle, tenon};
use tenon_testbed::manifests::{self, TYPE_LABEL, ec2_class, ec2_pool, large_deployment};
use tenon_testbed::paths::{CLAIMS, CLASSES, NODES};
use tenon_testbed::{World, condition, free_port, http_get, label, path_of};

use crate::classes::{stored, wait_for_condition};

const ZONE: &str = "topology.kubernetes.io/zone";

/// Waits until Tenon has looked subnets up a few more times.
fn let_time_pass(world: &World, aws: &FakeAws) {
    let lookups = || aws.account().calls_of("ec2:DescribeInstances").len();
    let start = lookups();
    world.wait_until("Tenon has looked a few more times", || lookups() > start + 4);
}

#[test]
fn a_class_works_under_an_old_policy_that_is_narrowed_to_what_its_pools_use() {
    let aws = FakeAws::start();
    aws.account().denied.extend(["iam:ListInstanceProfiles", "ec2:DescribeInstanceStatus"].map(String::from));
    aws.account().forbidden.extend(["m6g.large", "c5.large", "subnet-a", "/arm64/", "/nvidia/"].map(String::from));
    let world = World::on_aws(&aws.url);
    let class = path_of(&world.create(&ec2_class("web", json!({"kubelet": {"maxPods": "vcpus * 8"}}))));
    let pool = path_of(&world.create(&ec2_pool("web", &["m5.large"], &["on-demand"], 1)));
    world.create(&ec2_class("typo", json!({"role": null, "instanceProfile": "nodse"})));
    world.create(&ec2_pool("typo", &["m5.xlarge"], &["on-demand"], 1));
    let tenon = world.spawn_tenon(&[]);
    wait_for_condition(&world, "typo", "ValidationSucceeded", "False InstanceProfileNotFound");
    let web = path_of(&world.create(&large_deployment("web", 1)));
    let claim = settle(&world, "the pod runs", 1, |_| true).remove(0);
    assert_eq!((label(&claim, TYPE_LABEL), &claim["status"]["capacity"]["pods"]), ("m5.large", &json!("16")));
    assert_eq!(condition(&stored(&world, "web"), "PermissionsGranted"), "");

    // SSM names a release that EC2 does not show yet.
    aws.account().release("x86_64", "ami-unseen");
    aws.account().images.pop();
    aws.account().forbidden.remove("/arm64/");
    let_time_pass(&world, &aws);
    assert_eq!(condition(&world.get(&path_of(&claim)).unwrap(), "Drifted"), "");
    assert_eq!(aws.account().calls_of("ec2:DescribeInstanceStatus").len(), 1);

    [web, pool, class.clone()].iter().for_each(|path| world.delete(path));
    world.wait_until("the class is gone", || world.get(&class).is_none());
    assert!(aws.account().profiles.is_empty());
    world.terminate(tenon);
}

#[test]
fn a_status_that_an_old_definition_prunes_is_written_once() {
    let aws = FakeAws::start();
    let world = World::on_aws(&aws.url);
    let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/ec2nodeclasses.karpenter.k8s.aws";
    let mut versions = world.get(path).unwrap()["spec"]["versions"].take();
    let subnet = versions[0].pointer_mut("/schema/openAPIV3Schema/properties/status/properties/subnets/items").unwrap();
    subnet["properties"].as_object_mut().unwrap().remove("zoneID").unwrap();
    world.patch(path, &json!({"spec": {"versions": versions}}));
    // The API server refuses writes while it swaps a kind's storage.
    let create = || world.call("POST", "/apis/karpenter.k8s.aws/v1/ec2nodeclasses", &ec2_class("web", json!({})));
    world.wait_for("the class is made", || create().ok());
    let tenon = world.spawn_tenon(&[]);
    wait_for_condition(&world, "web", "Ready", "True");
    assert!(stored(&world, "web")["status"]["subnets"][0]["zoneID"].is_null());
    let_time_pass(&world, &aws);
    let writes = world.writes().len();
    let_time_pass(&world, &aws);
    assert_eq!(world.writes().len(), writes);
    world.terminate(tenon);
}

#[test]
fn nothing_is_launched_or_removed_in_a_zone_while_it_is_shifted_away() {
    let aws = FakeAws::start();
    let world = World::on_aws(&aws.url);
    world.create(&ec2_class("web", json!({})));
    world.create(&ec2_pool("web", &["m5.large"], &["on-demand"], 5));
    let tenon = world.spawn_tenon(&["--enable-zonal-shift"]);
    let web = path_of(&world.create(&large_deployment("web", 2)));
    let zones = |claims: &[Value]| {
        let mut zones: Vec<String> = claims.iter().map(|claim| label(claim, ZONE).replace("us-east-1", "")).collect();
        zones.sort();
        zones.concat()
    };
    settle(&world, "each zone has a node", 2, |claims| zones(claims) == "ab");
    aws.account().shifted = Some("use1-az1");
    world.wait_for_log("shifted away", 0);
    let_time_pass(&world, &aws);
    world.patch(&web, &json!({"spec": {"replicas": 4}}));
    settle(&world, "the new nodes are in the other zone", 4, |claims| zones(claims) == "abbb");
    world.patch(&web, &json!({"spec": {"replicas": 0}}));
    settle(&world, "only the shifted zone keeps its node", 0, |claims| zones(claims) == "a");
    aws.account().shifted = None;
    world.wait_until("that goes too", || world.list(NODES).is_empty());
    world.terminate(tenon);
}

#[test]
fn preflight_tells_what_ec2_has_answered_a_dry_run() {
    let aws = FakeAws::start();
    let world = World::on_aws(&aws.url);
    let settings = "[settings.kubernetes]\nmax-pod = 9";
    world.create(&ec2_class("web", json!({})));
    let pool = world.create(&ec2_pool("web", &["m5.large"], &["on-demand"], 1));
    let mut claim =
        manifests::object("karpenter.sh/v1", "NodeClaim", "web-1", json!({"spec": pool["spec"]["template"]["spec"]}));
    claim["status"] = json!({"providerID": "aws:///us-east-1a/i-1"});
    world.create_with_status(&claim);
    let own = tags(&[("kubernetes.io/cluster/shop", "owned"), ("karpenter.sh/nodepool", "web")]);
    aws.account().instances.push(Instance { id: "i-1".into(), state: "running", tags: own, ..Instance::default() });
    aws.account().denied.insert("ec2:TerminateInstances".into());
    let port = free_port();
    let dry = world.spawn_tenon(&["--dry-run", "--metrics-port", &port.to_string()]);
    let page = || http_get(port, "/metrics").filter(|page| page.contains("ec2:TerminateInstances"));
    let page = world.wait_for("the dry run has its answers", page);
    let answers: Vec<&str> = page.lines().filter_map(|line| line.strip_prefix("tenon_cloud_trial_allowed")).collect();
    let refused: Vec<_> = answers.iter().filter(|line| line.contains("code=")).collect();
    assert!(answers.len() == 5 && matches!(refused[..], [only] if only.contains("TerminateInstances")), "{answers:?}");
    assert!(aws.account().templates.is_empty() && aws.account().running().len() == 1);
    world.terminate(dry);

    world.create(&ec2_class(
        "rocket",
        json!({"amiSelectorTerms": [{"alias": "bottlerocket@latest"}], "userData": settings}),
    ));
    let report = world.tenon(&["preflight"]).unwrap_or_else(|report| report);
    for words in ["no dry run has tried EC2NodeClass web", "settings.kubernetes.max-pod is no key"] {
        assert!(report.contains(words), "{words}: {report}");
    }
    assert_eq!([CLAIMS, CLASSES].map(|path| world.list(path).len()), [1, 2]);
}

#[test]
fn a_laptop_may_have_a_ca_bundle_or_an_sso_profile_and_be_in_any_partition() {
    let (aws, certificate) = FakeAws::with_tls();
    let folder = tempfile::tempdir().unwrap();
    let errors = |command: &mut Command| String::from_utf8(command.arg("catalog").output().unwrap().stderr).unwrap();
    let file = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    assert!(errors(tenon(&aws.url).env("AWS_CA_BUNDLE", file("empty.pem", "none"))).contains("not certificates"));
    assert_eq!(errors(tenon(&aws.url).env("AWS_CA_BUNDLE", file("ca.pem", &certificate))), "");

    // With no token in the cache, the provider gives up before it calls anyone.
    let profile = "[default]\nsso_start_url = https://127.0.0.1/start\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = r";
    let mut command = tenon(&aws.url);
    command.env_remove("AWS_ACCESS_KEY_ID").env("HOME", folder.path()).env("AWS_CONFIG_FILE", file("config", profile));
    let said = errors(&mut command);
    assert!(said.contains("sso/cache"), "{said}");

    for (region, pricing) in
        [("us-gov-west-1", None), ("us-isob-west-1", Some("us-isob-east-1")), ("cn-north-1", Some("cn-northwest-1"))]
    {
        let aws = FakeAws::start();
        errors(tenon(&aws.url).env("AWS_REGION", region));
        // The stock policy is for another region.
        aws.account().violations.clear();
        assert_eq!(aws.account().calls_of("pricing:GetProducts").first().map(|call| &*call.region), pricing);
    }
}
