use std::sync::Arc;

use tenon_check::{Refusal, Replay};
use tenon_fixtures::{CSI_DRIVER, attach_limit, cluster, key, pod, volume};
use tenon_model::{Effect, InlineDisk, Object, Phase, Taint, VolumeAttachment, keys};

use crate::{refusal, small};

#[test]
fn resources_are_held_by_terminating_and_nominated_pods_and_missing_daemons() {
    let cluster = cluster![
        small("n"),
        pod("old-1").cpu(500).on("n").terminating(),
        pod("done-1").cpu(500).on("n").with(|pod| pod.phase = Phase::Finished),
        pod("next-1").cpu(400).with(|pod| pod.nominated_node = Some("n".into())),
        pod("logs").cpu(100).daemon_set(),
    ];
    assert_eq!(refusal(&cluster, pod("web-1").cpu(1000), "n"), None);
    assert_eq!(refusal(&cluster, pod("web-1").cpu(1001), "n"), Some(Refusal::Insufficient("cpu".into())));
    assert_eq!(refusal(&cluster, pod("web-1").request("gpu", 1), "n"), Some(Refusal::Insufficient("gpu".into())));
}

#[test]
fn an_overcommitted_resource_bars_only_those_who_request_it() {
    let cluster = cluster![small("n"), pod("hog-1").cpu(3000).on("n")];
    assert_eq!(refusal(&cluster, pod("web-1").cpu(0), "n"), None);
}

#[test]
fn taints_and_cordons_need_a_toleration() {
    let cluster = cluster![small("tainted").taint("gpu"), small("cordoned").with(|node| node.cordoned = true)];
    for (node, key) in [("tainted", "gpu"), ("cordoned", keys::UNSCHEDULABLE)] {
        assert_eq!(refusal(&cluster, pod("web-1"), node), Some(Refusal::Taint(Taint::new(key, Effect::NoSchedule))));
        assert_eq!(refusal(&cluster, pod("web-1").tolerate(key), node), None);
    }
}

#[test]
fn every_failing_filter_is_reported() {
    let cluster = cluster![small("n"), pod("proxy-1").host_port(80).on("n")];
    let misfit = pod("web-1").select(keys::ZONE, "b").host_port(80).build();
    assert_eq!(Replay::new(&cluster).refusals(&misfit, "n"), [Refusal::NodeAffinity, Refusal::HostPort(80)]);
    assert_eq!(refusal(&cluster, pod("web-1").select(keys::ZONE, "a").host_port(81), "n"), None);
}

#[test]
fn doubtful_nodes_and_pods_are_refused() {
    let cluster = cluster![
        small("n"),
        small("going").deleting(),
        small("down").with(|node| node.ready = false),
        small("unread"),
        pod("odd-1").on("unread").with(|pod| pod.defect = Some("spec: missing".into())),
    ];
    for node in ["going", "down", "unread"] {
        assert_eq!(refusal(&cluster, pod("web-1"), node), Some(Refusal::Closed), "{node}");
    }
    assert_eq!(refusal(&cluster, pod("web-1"), "nowhere"), Some(Refusal::NoSuchNode));
    let device = pod("web-1").shape(|shape| shape.unmodelled = Some("has DRA claims".into()));
    assert!(matches!(refusal(&cluster, device, "n"), Some(Refusal::Unmodelled(_))));
}

#[test]
fn a_volume_must_exist_and_be_in_reach() {
    let cluster = cluster![small("a"), small("b").zone("b"), volume("data", "b")];
    assert_eq!(refusal(&cluster, pod("db-0").claim("data"), "b"), None);
    assert_eq!(refusal(&cluster, pod("db-0").claim("data"), "a"), Some(Refusal::VolumeTopology));
    assert!(matches!(refusal(&cluster, pod("db-0").claim("lost"), "b"), Some(Refusal::UnusableClaim(_))));
}

#[test]
fn a_single_pod_claim_is_taken_across_nodes() {
    let mut cluster = cluster![small("n"), small("m"), volume("data", "a"), pod("db-0").claim("data").on("m")];
    assert_eq!(refusal(&cluster, pod("db-1").claim("data"), "n"), None);
    Arc::make_mut(cluster.volume_claims.get_mut(&key("data")).unwrap()).single_pod = true;
    assert_eq!(refusal(&cluster, pod("db-1").claim("data"), "n"), Some(Refusal::VolumeInUse("data".into())));
    let mut replay = Replay::new(&cluster);
    replay.evict(&key("db-0"), "m");
    assert_eq!(replay.verdict(&pod("db-1").claim("data").build(), "n"), Ok(()));
}

#[test]
fn an_inline_disk_is_shared_only_among_readers() {
    let mounting = |name, shareable| pod(name).shape(|s| s.inline_disks.push(InlineDisk { id: "d".into(), shareable }));
    let cluster = cluster![small("n"), mounting("db-0", true).on("n")];
    assert_eq!(refusal(&cluster, mounting("db-1", true), "n"), None);
    assert_eq!(refusal(&cluster, mounting("db-1", false), "n"), Some(Refusal::VolumeInUse("d".into())));
}

#[test]
fn attach_limits_count_distinct_volumes_and_lingering_attachments() {
    let volumes = ["used", "lingering", "new"].map(|name| volume(name, "a")).to_vec();
    let mut cluster = cluster![small("n"), attach_limit("n", 2), volumes, pod("db-0").claim("used").on("n")];
    assert_eq!(refusal(&cluster, pod("db-1").claim("new").claim("used"), "n"), None);
    let attachment = VolumeAttachment { name: "va".into(), node: "n".into(), volume: Some("lingering".into()) };
    cluster.apply(Object::VolumeAttachment(attachment));
    assert_eq!(refusal(&cluster, pod("db-1").claim("new"), "n"), Some(Refusal::AttachLimit(CSI_DRIVER.into())));
    assert_eq!(refusal(&cluster, pod("db-1").claim("used"), "n"), None);
}
