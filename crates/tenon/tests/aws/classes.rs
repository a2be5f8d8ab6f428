use serde_json::{Value, json};
use tenon_fake_aws::{FakeAws, Reservation};
use tenon_testbed::path_of;

use crate::objects::{CAPACITY_TYPE, class, condition, deployment, instance_of, label, pool};
use crate::world::{CLAIMS, NODES, World, output_of, tenon};

#[test]
fn a_class_says_what_is_wrong_and_its_nodes_follow_only_real_changes() {
    let aws = FakeAws::start();
    let (instance_type, zone) = ("m5.large".into(), "us-east-1b".into());
    aws.account().reservations.push(Reservation { id: "cr-1".into(), instance_type, zone, free: 1 });
    let world = World::start(&aws.url);
    let web = path_of(&world.create(&class("web", json!({"capacityReservationSelectorTerms": [{"id": "cr-1"}]}))));
    world.create(&pool("web", &["m5.large"], &["reserved", "on-demand"], 2));
    let faulty = [
        (
            json!({"subnetSelectorTerms": [{"tags": {"tier": "none"}}]}),
            "no subnet matches spec.subnetSelectorTerms[0] (tag:tier=none)",
        ),
        (
            json!({"amiSelectorTerms": [{"alias": "al2023@v1"}]}),
            "no AMI matches spec.amiSelectorTerms[0].alias (SSM parameter",
        ),
        (
            json!({"placementGroupSelector": {"name": "none"}}),
            "no placement group matches spec.placementGroupSelector (group-name=none)",
        ),
        (json!({"kubelet": {"maxPods": "vcpus * 8"}}), "spec.kubelet.maxPods: expected a number"),
    ];
    for (number, (changes, _)) in faulty.iter().enumerate() {
        world.create(&class(&format!("faulty-{number}"), changes.clone()));
    }
    aws.account().denied.insert("ec2:RunInstances".into());
    let tenon = world.run_tenon(&["--ami-wait", "1h"]);
    for (number, (_, words)) in faulty.iter().enumerate() {
        let ready = world.wait_for_condition(&format!("faulty-{number}"), "Ready", "False");
        assert!(ready.contains(words), "{ready}");
    }
    world.wait_for_condition("web", "ValidationSucceeded", "False Unauthorized: ec2:RunInstances failed");
    aws.account().denied.clear();

    world.create(&deployment("web", 2));
    let capacity_types = |objects: &[Value]| {
        let mut types: Vec<String> = objects.iter().map(|it| label(it, CAPACITY_TYPE).to_owned()).collect();
        types.sort();
        types
    };
    let first = world
        .settle("the reservation is filled first", 2, |claims| capacity_types(claims) == ["on-demand", "reserved"]);
    assert_eq!(aws.account().reservations[0].free, 0);
    let is_untouched = || {
        let claims = world.list(CLAIMS);
        claims.iter().map(instance_of).eq(first.iter().map(instance_of))
            && claims.iter().all(|it| condition(it, "Drifted").is_empty())
    };
    let let_time_pass = || {
        let listings = || aws.account().calls_of("ec2:DescribeInstanceStatus").len();
        let start = listings();
        world.wait_until("Tenon has looked a few more times", || listings() > start + 9);
    };

    aws.account().denied.extend(["ssm:GetParameter".into(), "ec2:DescribeInstanceStatus".into()]);
    let groups = std::mem::take(&mut aws.account().groups);
    world.wait_for_condition("web", "AMIsReady", "False Unauthorized: ssm:GetParameter failed");
    world.wait_for_condition("web", "SecurityGroupsReady", "False SecurityGroupsNotFound");
    world.wait_for_condition(
        "web",
        "PermissionsGranted",
        "False Unauthorized: IAM does not allow ec2:DescribeInstanceStatus",
    );
    let_time_pass();
    assert!(is_untouched());
    aws.account().groups = groups;
    aws.account().denied.clear();
    world.wait_for_condition("web", "Ready", "True");

    {
        let mut account = aws.account();
        account.instances.iter_mut().for_each(|instance| instance.reservation = None);
        account.reservations.clear();
        account.release("x86_64", "ami-3");
    }
    world.wait_until("the reserved node runs on demand", || {
        [NODES, CLAIMS].iter().all(|path| capacity_types(&world.list(path)) == ["on-demand"; 2])
    });
    world.wait_until("the new AMI waits", || {
        world.has_logged(&["a new AMI waits", "\"old\":\"ami-1", "\"new\":\"ami-3"])
    });
    let_time_pass();
    let version = world.class("web")["metadata"]["resourceVersion"].clone();
    let_time_pass();
    assert!(is_untouched());
    assert_eq!(world.class("web")["metadata"]["resourceVersion"], version, "a class at rest is not written");

    world.patch(&web, &json!({"metadata": {"annotations": {"tenon.sh/ami-wait": "1s"}}}));
    world.settle("the nodes run the new AMI", 2, |claims| claims.iter().all(|it| it["status"]["imageID"] == "ami-3"));
    assert!(world.has_logged(&["moves to another AMI", "\"old\":\"ami-1", "\"new\":\"ami-3"]));
    assert!(aws.account().running().iter().map(|it| &it.image).eq(["ami-3"; 2]));
    world.stop(tenon);
}

#[test]
fn faulty_settings_are_refused_before_any_call() {
    let aws = FakeAws::start();
    let cases: [(&[&str], &str); 4] = [
        (&[], "needs --cluster-name"),
        (&["--cluster-name", "shop*"], "letters, digits"),
        (&["--cluster-endpoint", "shop.example"], "expected a URL"),
        (&["--ami-refresh-interval", "0s"], "between 1s and"),
    ];
    for (flags, words) in cases {
        let output = tenon(&aws.url).args(["run", "--provider", "aws"]).args(flags).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(words), "{output:?}");
    }
    assert_eq!(aws.account().calls, []);
    assert!(output_of(tenon(&aws.url).arg("catalog")).contains("m5.2xlarge"));
}
