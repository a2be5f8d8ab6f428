use serde_json::{Value, json};
use tenon_fake_aws::{FakeAws, Reservation};
use tenon_testbed::aws::{instance_of, settle, tenon};
use tenon_testbed::manifests::{CAPACITY_TYPE, ec2_class, ec2_pool, large_deployment};
use tenon_testbed::paths::{CLAIMS, CLASSES, NODES};
use tenon_testbed::program::output_of;
use tenon_testbed::{World, condition, label, path_of};

#[test]
fn a_class_says_what_is_wrong_and_its_nodes_follow_only_real_changes() {
    let aws = FakeAws::start();
    let (instance_type, zone) = ("m5.large".into(), "us-east-1b".into());
    aws.account().reservations.push(Reservation { id: "cr-1".into(), instance_type, zone, free: 1 });
    let world = World::on_aws(&aws.url);
    let web = path_of(&world.create(&ec2_class("web", json!({"capacityReservationSelectorTerms": [{"id": "cr-1"}]}))));
    world.create(&ec2_pool("web", &["m5.large"], &["reserved", "on-demand"], 2));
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
        (json!({"kubelet": {"maxPods": "cores * 8"}}), "spec.kubelet.maxPods: expected a number or a CEL"),
    ];
    for (number, (changes, _)) in faulty.iter().enumerate() {
        world.create(&ec2_class(&format!("faulty-{number}"), changes.clone()));
    }
    aws.account().denied.insert("ec2:RunInstances".into());
    let tenon = world.spawn_tenon(&["--ami-wait", "1h"]);
    for (number, (_, words)) in faulty.iter().enumerate() {
        let ready = wait_for_condition(&world, &format!("faulty-{number}"), "Ready", "False");
        assert!(ready.contains(words), "{ready}");
    }
    wait_for_condition(&world, "web", "ValidationSucceeded", "False Unauthorized: ec2:RunInstances failed");
    aws.account().denied.clear();

    world.create(&large_deployment("web", 2));
    let capacity_types = |objects: &[Value]| {
        let mut types: Vec<String> = objects.iter().map(|it| label(it, CAPACITY_TYPE).to_owned()).collect();
        types.sort();
        types
    };
    let first = settle(&world, "the reservation is filled first", 2, |claims| {
        capacity_types(claims) == ["on-demand", "reserved"]
    });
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

    aws.account().denied.extend(["ssm:GetParameter".into(), "sqs:ReceiveMessage".into()]);
    let groups = std::mem::take(&mut aws.account().groups);
    wait_for_condition(&world, "web", "AMIsReady", "False Unauthorized: ssm:GetParameter failed");
    wait_for_condition(&world, "web", "SecurityGroupsReady", "False SecurityGroupsNotFound");
    wait_for_condition(
        &world,
        "web",
        "PermissionsGranted",
        "False Unauthorized: IAM does not allow sqs:ReceiveMessage",
    );
    let_time_pass();
    assert!(is_untouched());
    aws.account().groups = groups;
    aws.account().denied.clear();
    wait_for_condition(&world, "web", "Ready", "True");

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
    let version = stored(&world, "web")["metadata"]["resourceVersion"].clone();
    let_time_pass();
    assert!(is_untouched());
    assert_eq!(stored(&world, "web")["metadata"]["resourceVersion"], version, "a class at rest is not written");

    world.patch(&web, &json!({"metadata": {"annotations": {"tenon.sh/ami-wait": "1s"}}}));
    settle(&world, "the nodes run the new AMI", 2, |claims| claims.iter().all(|it| it["status"]["imageID"] == "ami-3"));
    assert!(world.has_logged(&["moves to another AMI", "\"old\":\"ami-1", "\"new\":\"ami-3"]));
    assert!(aws.account().running().iter().map(|it| &it.image).eq(["ami-3"; 2]));
    world.terminate(tenon);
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

/// Waits until the class has a condition that starts like this, and gives all of it.
#[track_caller]
pub fn wait_for_condition(world: &World, class: &str, kind: &str, start: &str) -> String {
    let what = format!("{class} has {kind} {start}");
    world.wait_for(&what, || Some(condition(&stored(world, class), kind)).filter(|it| it.starts_with(start)))
}

pub fn stored(world: &World, class: &str) -> Value {
    world.get(&format!("{CLASSES}/{class}")).unwrap()
}
