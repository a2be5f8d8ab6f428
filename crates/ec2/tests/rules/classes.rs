use serde_json::{Value, json};
use tenon_ec2::{CallError, Check, CheckError, Class, Problem, Query, keys, validate};

use crate::{cluster_info, minute, object, resolved};

#[test]
fn a_field_that_cannot_be_honoured_is_named() {
    let family = |alias: &str| json!([{"alias": alias}]);
    let cases = [
        (
            json!({"subnetSelectorTerms": [{"cidr": "10.0.0.0/8"}]}),
            "spec.subnetSelectorTerms[0].cidr: Tenon does not know",
        ),
        (json!({"amiFamily": "Ubuntu"}), "spec.amiFamily: unknown variant `Ubuntu`"),
        (json!({"amiFamily": "AL2"}), "spec.amiFamily: must be the alias's family"),
        (json!({"amiSelectorTerms": [{"id": "ami-1"}]}), "spec.amiFamily: required"),
        (json!({"amiSelectorTerms": family("al2023")}), "spec.amiSelectorTerms[0].alias: expected"),
        (json!({"subnetSelectorTerms": [{"id": "subnet-1"}, {}]}), "spec.subnetSelectorTerms[1]: the term selects by"),
        (json!({"instanceProfile": "also"}), "spec.role: set exactly one"),
        (json!({"tags": {"eks:eks-cluster-name": "x"}}), "spec.tags[\"eks:eks-cluster-name\"]: Tenon sets"),
        (json!({"kubelet": {"maxPods": "cores * 8"}}), "spec.kubelet.maxPods: expected a number"),
        (json!({"kubelet": {"kubeReserved": {"cpu": "1' x"}}}), "spec.kubelet.kubeReserved.cpu: \"1' x\" is not"),
        (
            json!({"kubelet": {"evictionSoft": {"pid.available": "5%"}}}),
            "spec.kubelet.evictionSoft: pid.available needs",
        ),
        (json!({"kubelet": {"clusterDNS": ["dns"]}}), "spec.kubelet.clusterDNS[0]: invalid IP"),
        (
            json!({"amiSelectorTerms": family("al2@latest"), "kubelet": {"podPidsLimit": 9}}),
            "spec.kubelet.podPidsLimit: only",
        ),
        (
            json!({"amiSelectorTerms": family("windows2022@latest"), "instanceStorePolicy": "RAID0"}),
            "spec.instanceStorePolicy",
        ),
        (
            json!({"amiSelectorTerms": family("bottlerocket@latest"), "userData": "a = 1\nb"}),
            "spec.userData: line 2 is not",
        ),
        (json!({"userData": "kind: NodeConfig\nspec: [\n"}), "spec.userData: its NodeConfig is not YAML"),
        (
            json!({"userData": "Content-Type: multipart/mixed; boundary=B\n\n--C\n"}),
            "spec.userData: no part starts with",
        ),
        (json!({"userData": "#!/bin/sh\n".repeat(2000)}), "spec.userData: merged, it has"),
        (
            json!({"blockDeviceMappings": [{"deviceName": "a", "ebs": {}}]}),
            "spec.blockDeviceMappings[0].ebs.volumeSize",
        ),
    ];
    for (changes, start) in cases {
        let fault = Class::read(&object(changes)).fault.map(|fault| fault.to_string()).unwrap_or_default();
        assert!(fault.starts_with(start), "{fault:?} should start with {start:?}");
    }
}

#[test]
fn a_manifest_gets_every_fault_that_the_api_server_would_find() {
    assert_eq!(validate(&object(json!({}))), []);
    let faulty = object(json!({
        "role": null,
        "subnetSelectorTerms": [{"id": "subnet-1", "tags": {"a": "b"}}, {"id": "net-1"}],
        "metadataOptions": {"httpTokens": "yes", "httpPutResponseHopLimit": 65},
        "blockDeviceMappings": [{"deviceName": "a", "ebs": {"volumeSize": "512Mi", "volumeType": "gp4"}}],
    }));
    let fields: Vec<String> = validate(&faulty).into_iter().map(|problem| problem.field).collect();
    let expected = [
        "role",
        "subnetSelectorTerms[0].id",
        "subnetSelectorTerms[1].id",
        "blockDeviceMappings[0].ebs.volumeType",
        "blockDeviceMappings[0].ebs.volumeSize",
        "metadataOptions.httpTokens",
        "metadataOptions.httpPutResponseHopLimit",
    ];
    assert_eq!(fields, expected.map(|field| format!("spec.{field}")));
}

#[test]
fn the_hash_follows_what_a_node_is_made_of() {
    let hash = |changes: Value| Class::read(&object(changes)).stamp(&cluster_info()).get(keys::HASH).unwrap().clone();
    let plain = hash(json!({}));
    // Claims store it: another value under the same version would replace every node at an upgrade.
    assert_eq!(&*plain, "4258864670071951817");
    let selectors = json!({"amiSelectorTerms": [{"alias": "al2023@v1"}], "subnetSelectorTerms": [{"id": "subnet-9"}]});
    for same in [selectors, json!({"amiFamily": "AL2023"}), json!({"tags": {}, "userData": ""})] {
        assert_eq!(hash(same), plain);
    }
    for other in [json!({"amiFamily": "Custom"}), json!({"role": "b"}), json!({"associatePublicIPAddress": false})] {
        assert_ne!(hash(other), plain);
    }
    let disks = |names: [&str; 2]| json!({"blockDeviceMappings": names.map(|name| json!({"deviceName": name}))});
    assert_eq!(hash(disks(["a", "b"])), hash(disks(["b", "a"])));
    let rotated = tenon_ec2::ClusterInfo { authority: "TkVX".into(), ..cluster_info() };
    assert!(!Class::read(&object(json!({}))).stamp(&rotated).has(keys::HASH, &plain));
}

#[test]
fn an_outage_leaves_a_class_ready_and_a_denial_does_not() {
    let error = |status, code| Err(CheckError::from(CallError::new("ec2:DescribeSubnets", status, code, "no")));
    let mut status = resolved(json!({})).class.status;
    let ready = status.clone();
    for outage in
        [error(None, None), error(Some(500), Some("InternalError")), error(Some(503), Some("RequestLimitExceeded"))]
    {
        status.record(Check::Subnets, outage, 1, minute(5));
        status.conclude(&[], 1, minute(5));
        assert_eq!(status, ready);
    }
    status.record(Check::Subnets, error(Some(403), Some("UnauthorizedOperation")), 1, minute(6));
    status.conclude(&[], 1, minute(6));
    assert!(!status.is_ready(1));
    assert_eq!(status.ready_message(), "SubnetsReady=False: ec2:DescribeSubnets failed: UnauthorizedOperation: no");

    let mut edited = ready;
    edited.record(Check::Subnets, error(None, None), 2, minute(7));
    edited.conclude(&[], 2, minute(7));
    assert!(!edited.is_ready(2));
}

#[test]
fn a_selector_that_finds_nothing_is_spelled_out() {
    let terms = json!([{"name": "nodes"}, {"tags": {"a": "*", "b": "c"}}]);
    let queries = Class::read(&object(json!({"securityGroupSelectorTerms": terms}))).spec.group_queries();
    assert_eq!(
        Problem::new("", Query::nothing_matches("security group", &queries)).to_string(),
        "no security group matches spec.securityGroupSelectorTerms[0] (group-name=nodes) \
         or spec.securityGroupSelectorTerms[1] (tag:a=*, tag:b=c)"
    );
}
