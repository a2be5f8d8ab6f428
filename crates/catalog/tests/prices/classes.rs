//! What an EC2NodeClass makes of an instance type.

use tenon_catalog::ec2::{Listing, Overhead, classes, parse_memory_share};
use tenon_catalog::{for_cluster, provider_of};
use tenon_ec2::{PlacementGroup, Resolved};
use tenon_model::{Burst, InstanceType, Money, Types};

use crate::{class, cluster, is, node, offering, pool, try_load};

const GIB: i64 = 1 << 30;

fn types(fields: &str) -> Types {
    for_cluster(&cluster(&[class("default", fields)])).0.by_class.remove("default").unwrap()
}

/// The type under a class with this spec.
fn described(name: &str, spec: &str, overhead: Overhead) -> InstanceType {
    let class = &classes(&cluster(&[class("default", &format!("spec: {{{spec}}}"))]))[0].class;
    let listed = Listing::embedded("us-east-1", &[]).types.into_iter().find(|listed| listed.shape.name == name);
    listed.unwrap().shape.describe(class, &overhead)
}

fn room(kind: InstanceType) -> (i64, i64, i64) {
    (kind.allocatable.cpu, kind.allocatable.memory >> 20, kind.allocatable.pods)
}

fn is_launched(types: &Types, name: &str) -> bool {
    types[name].offerings.iter().any(|offering| offering.available)
}

#[test]
fn kubelet_settings_replace_the_defaults_of_the_family_key_by_key() {
    let cases = [
        ("kubelet: {maxPods: 110}", (1930, 6903, 110)),
        ("kubelet: {podsPerCore: 4}", (1930, 6903, 8)),
        ("kubelet: {kubeReserved: {cpu: 0}}", (2000, 6903, 29)),
        ("kubelet: {kubeReserved: {memory: 1Gi}, systemReserved: {cpu: 0.5, memory: 100Mi}}", (1430, 6353, 29)),
        ("kubelet: {systemReserved: {cpu: 5}}", (0, 6903, 29)),
        ("kubelet: {evictionHard: {memory.available: 100%}}", (1930, 7003, 29)),
        ("kubelet: {evictionHard: {memory.available: 5%}}", (1930, 6624, 29)),
        ("kubelet: {evictionHard: {memory.available: 500Mi}, evictionSoft: {memory.available: 1Gi}}", (1930, 6503, 29)),
        (
            "amiSelectorTerms: [{alias: bottlerocket@latest}], kubelet: {maxPods: 110, podsPerCore: 4}",
            (1930, 6012, 110),
        ),
        (
            "amiSelectorTerms: [{alias: bottlerocket@latest}], amiFamily: Custom, kubelet: {maxPods: 110}",
            (1930, 6903, 110),
        ),
        ("amiFamily: Windows2022", (1930, 6012, 110)),
        ("amiFamily: Windows2022, kubelet: {podsPerCore: 5}", (1930, 7112, 10)),
        ("networkInterfaces: [{networkCardIndex: 0, deviceIndex: 1, interfaceType: efa-only}]", (1930, 7002, 20)),
    ];
    for (spec, expected) in cases {
        assert_eq!(room(described("m5.large", spec, Overhead::default())), expected, "{spec}");
    }
}

#[test]
fn the_operators_overhead_holds_for_every_class() {
    let reserving = |reserved_interfaces| Overhead { reserved_interfaces, ..Overhead::default() };
    assert_eq!(room(described("m5.large", "", reserving(1))), (1930, 6903, 20));
    assert_eq!(room(described("m5.large", "", reserving(3))), (1930, 6903, 0));
    assert_eq!(room(described("m5.large", "amiFamily: Bottlerocket", reserving(1))), (1930, 7002, 20));
    let lean = Overhead { vm_memory_share: parse_memory_share("5%").unwrap(), ..Overhead::default() };
    let cluster = cluster(&[class("default", "")]);
    let (catalog, _) = provider_of(&cluster, lean).offer(&cluster).unwrap();
    assert_eq!(catalog.by_class["default"]["m5.large"].capacity.memory, 7782 << 20);
    assert_eq!(parse_memory_share("0.075"), Ok(0.075));
    assert!(["7.5", "-0.1", "NaN", ""].iter().all(|text| parse_memory_share(text).is_err()));
}

#[test]
fn ephemeral_storage_is_on_the_disk_that_the_family_uses() {
    let disks = "blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 30Gi}}, \
                 {deviceName: /dev/xvdb, ebs: {volumeSize: 40Gi}}, {deviceName: /dev/xvdc, ebs: {volumeSize: 60Gi}}]";
    let cases = [
        ("m5.large", "amiFamily: AL2".to_owned(), 20 * GIB),
        ("m5.large", format!("amiFamily: AL2023, {disks}"), 30 * GIB),
        ("m5.large", format!("amiFamily: Bottlerocket, {disks}"), 40 * GIB),
        ("m5.large", format!("amiFamily: Custom, {disks}"), 60 * GIB),
        ("m5.large", format!("amiFamily: Windows2019, {disks}"), 50 * GIB),
        ("m5.large", disks.replace("/dev/xvdb", "/dev/xvdb, rootVolume: true"), 40 * GIB),
        ("m5.large", format!("instanceStorePolicy: RAID0, {disks}"), 30 * GIB),
        ("m5d.large", format!("instanceStorePolicy: RAID0, {disks}"), 75_000_000_000),
        ("m5d.large", disks.to_owned(), 30 * GIB),
    ];
    for (name, spec, bytes) in cases {
        let kind = described(name, &spec, Overhead::default());
        let sizes = [kind.capacity, kind.allocatable].map(|resources| resources.get("ephemeral-storage"));
        assert_eq!(sizes, [bytes, bytes - bytes / 10 - GIB], "{name} with {spec}");
    }
}

#[test]
fn windows_has_its_labels_and_no_graviton() {
    let types = types("spec: {amiSelectorTerms: [{alias: windows2022@latest}]}");
    let m5 = &types["m5.large"];
    assert!(m5.labels.has("kubernetes.io/os", "windows"));
    assert!(m5.labels.has("node.kubernetes.io/windows-build", "10.0.20348"));
    assert_eq!(m5.allocatable.get("vpc.amazonaws.com/PrivateIPv4Address"), 9);
    assert!(is_launched(&types, "m5.large") && !is_launched(&types, "m6g.large"));
}

#[test]
fn what_the_class_rules_out_is_priced_but_not_launched() {
    let efa = "spec: {networkInterfaces: [{networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}, \
               {networkCardIndex: 1, deviceIndex: 0, interfaceType: efa-only}]}";
    let arm = format!("status: {{amis: [{{requirements: [{}]}}]}}", is("kubernetes.io/arch", "arm64"));
    let cases = [
        (efa, "p5.48xlarge", "c5n.18xlarge"),
        (&arm, "m6g.large", "m5.large"),
        ("spec: {connectionTracking: {udpTimeout: 30}}", "m5.large", "m4.large"),
    ];
    for (fields, launched, refused) in cases {
        let types = types(fields);
        assert!(is_launched(&types, launched) && !is_launched(&types, refused), "{fields}");
        assert!(offering(&types, refused, "on-demand").price.hourly > Money::ZERO);
    }
    assert_eq!(types(efa)["p5.48xlarge"].allocatable.get("vpc.amazonaws.com/efa"), 1);
}

#[test]
fn subnets_give_the_region_and_the_zones_under_the_accounts_names() {
    let subnets = class("default", "status: {subnets: [{id: s, zone: eu-west-1a, zoneID: euw1-az3}]}");
    let other = class("other", "status: {subnets: [{id: s, zone: eu-west-1b, zoneID: euw1-az1}]}");
    let (catalog, _) = for_cluster(&cluster(&[subnets, other]));
    let launched = catalog.by_class["default"]["m5.large"].offerings.iter().filter(|offering| offering.available);
    let zones: Vec<_> = launched.map(|it| (&*it.zone, it.labels.has("topology.k8s.aws/zone-id", "euw1-az3"))).collect();
    assert_eq!(zones, [("eu-west-1a", true); 2]);
}

#[test]
fn a_partition_group_is_offered_in_each_partition() {
    let group = PlacementGroup { id: "pg-1".into(), strategy: "partition".into(), partitions: 3 };
    let class = Resolved { placement: Some(group), ..classes(&cluster(&[class("default", "")])).remove(0) };
    let catalog = Listing::embedded("eu-west-1", &[]).catalog([&class], &Overhead::default());
    let (placed, plain) = (&catalog.by_class["default"]["m5.large"], &catalog.types["m5.large"]);
    assert!(placed.labels.has("karpenter.k8s.aws/placement-group-id", "pg-1"));
    let last = placed.offerings.iter().filter(|it| it.labels.has("karpenter.k8s.aws/placement-group-partition", "3"));
    assert_eq!((placed.offerings.len(), last.count()), (3 * plain.offerings.len(), plain.offerings.len()));
}

#[test]
fn a_pool_can_ask_for_dedicated_tenancy() {
    let tenancy = is("karpenter.k8s.aws/instance-tenancy", "dedicated");
    let cluster = cluster(&[pool("own", "", &tenancy), pool("shared", "", ""), node("a", "m5.large", "spot", 1)]);
    let catalog = for_cluster(&cluster).0.in_force(&cluster);
    for (pool, tenancy) in [("own", "dedicated"), ("shared", "default")] {
        let templates = cluster.pools[pool].templates(&catalog, &Default::default());
        assert!(templates[0].labels.has("karpenter.k8s.aws/instance-tenancy", tenancy), "{pool}");
    }
}

#[test]
fn burstable_types_have_ec2s_baselines_and_credit_prices() {
    let types = types("");
    let terms = |baseline, dollars| Some(Burst { baseline, per_core: Money::from_dollars(dollars) });
    assert_eq!(types["t2.2xlarge"].burst, terms(1360, 0.05));
    assert_eq!(types["t3a.xlarge"].burst, terms(1600, 0.05));
    assert_eq!(types["t4g.medium"].burst, terms(400, 0.04));
    assert_eq!(described("t3.large", "amiFamily: Windows2025", Overhead::default()).burst, terms(600, 0.096));
    assert_eq!(types.values().find(|kind| kind.burst.is_some() && !kind.name.starts_with('t')), None);
    // AWS gives 42.5% as the load at which a t3.large costs as much as an m5.large.
    let surcharge = types["t3.large"].burst.unwrap().surcharge(850).dollars();
    assert!((crate::dollars(&types, "t3.large", "on-demand") + surcharge - 0.096).abs() < 0.001);
}

#[test]
fn a_value_that_cannot_be_used_is_named_and_left_at_its_default() {
    let spec = "spec: {kubelet: {maxPods: cores * 10, kubeReserved: {memory: 1GB}}, \
                blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 100}}]}";
    let loaded = try_load(&[class("default", spec)]).unwrap();
    let fields = ["kubelet.maxPods", "kubelet.kubeReserved.memory", "blockDeviceMappings[0].ebs.volumeSize"];
    assert_eq!(loaded.warnings.len(), fields.len());
    for (warning, field) in loaded.warnings.iter().zip(fields) {
        assert!(warning.starts_with(&format!("in: EC2NodeClass default: spec.{field}: ")), "{warning}");
    }
    let (catalog, _) = for_cluster(&loaded.cluster);
    assert_eq!(catalog.by_class["default"]["m5.large"], catalog.types["m5.large"]);
}

#[test]
fn a_class_as_people_type_it_is_sized_like_a_clean_one() {
    let clean = "spec: {amiFamily: Bottlerocket, kubelet: {maxPods: 50, kubeReserved: {cpu: '1'}}, \
                 blockDeviceMappings: [{deviceName: /dev/xvdb, ebs: {volumeSize: 50G}}]}";
    let typed = "spec: {amiSelectorTerms: [{alias: Bottlerocket}], cpuOptions: null, hibernation: true, \
                 kubelet: {maxPods: '50', podsPerCore: null, kubeReserved: {cpu: 1, memory: null}}, \
                 blockDeviceMappings: [{deviceName: /dev/xvdb, rootVolume: null, ebs: {volumeSize: 50000000000}}]}\n\
                 status: {conditions: [{type: Ready, status: True}]}";
    assert_eq!(types(typed)["m5.large"], types(clean)["m5.large"]);
    assert_eq!(types(typed)["m5.large"].allocatable.pods, 50);
}

#[test]
fn a_flood_of_unusable_values_is_cut_short() {
    let spec = format!("spec: {{blockDeviceMappings: [{}]}}", "7, ".repeat(10_000));
    let warnings = try_load(&[class("default", &spec)]).unwrap().warnings;
    assert_eq!(warnings.len(), 101);
    assert!(warnings[100].ends_with("spec: more than 100 of its fields cannot be used; it is ignored"));
}

#[test]
fn an_applied_class_is_ready_only_when_its_status_says_so_of_this_generation() {
    let is_ready = |metadata: &str, conditions: &str| {
        let json = format!(r#"{{"metadata": {{"name": "c"{metadata}}}, "status": {{"conditions": [{conditions}]}}}}"#);
        let typed = json.replacen('{', r#"{"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "#, 1);
        cluster(&[typed]).node_classes["c"].ready
    };
    let (applied, ready) =
        (r#", "uid": "u", "generation": 2"#, r#"{"type": "Ready", "status": "True", "observedGeneration": 2}"#);
    assert!(is_ready("", "") && is_ready(applied, ready));
    assert!(!is_ready(applied, "") && !is_ready(applied, &ready.replace('2', "1")));
    assert!(!is_ready(applied, &ready.replace("True", "False")));
    assert!(!is_ready(&format!(r#"{applied}, "deletionTimestamp": "2026-01-05T00:00:00Z""#), ready));
}

#[test]
fn volumes_share_the_attachments_of_older_nitro_types_with_interfaces_and_disks() {
    let limit = |name, spec| described(name, spec, Overhead::default()).attach_limits["ebs.csi.aws.com"];
    let types = ["m5.large", "m5d.large", "m5.4xlarge", "m7i.large", "m7i.48xlarge", "c4.large", "d3.8xlarge"];
    assert_eq!(types.map(|name| limit(name, "")), [24, 23, 19, 31, 127, 38, 1]);
    let disks = "blockDeviceMappings: [{deviceName: /dev/xvda}, {deviceName: /dev/xvdb}, {deviceName: /dev/xvdc}]";
    assert_eq!(["amiSelectorTerms: [{alias: bottlerocket@latest}]", disks].map(|it| limit("m7i.large", it)), [30, 29]);
}
