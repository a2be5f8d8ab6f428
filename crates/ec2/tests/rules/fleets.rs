//! What a fleet is given, and what its failures teach.

use std::sync::Arc;

use serde_json::json;
use tenon_ec2::{
    CallError, Class, ErrorKind, FleetError, Listing, PlacementGroup, Resolved, Shape, Stock, Waiting, choose_images,
    keys, remarks,
};
use tenon_model::SignedDuration;

use crate::{claim, cluster_info, first_template, image, launch_spec, minute, object, resolved, types};

const EFA: &str = "vpc.amazonaws.com/efa";

#[test]
fn kubelet_expressions_size_the_plan_and_the_node_alike() {
    let kubelet = json!({"maxPods": "min(max_pods, 20)", "kubeReserved": {"cpu": "max(65, vcpus * 30)", "memory": "memory_mib / 100"}});
    let class = resolved(json!({"kubelet": kubelet}));
    for (name, cpu, memory) in [("m5.large", 70, "96Mi"), ("m5.4xlarge", 480, "656Mi")] {
        let kind = &types(&class)[name];
        assert_eq!((kind.capacity.cpu - kind.allocatable.cpu, kind.capacity.pods), (cpu, 20));
        let user_data = first_template(&launch_spec(claim(&[name], &[]), &class, cluster_info())).user_data;
        assert!(
            [&format!("\"{cpu}m\""), memory, "\"maxPods\": 20"].iter().all(|it| user_data.contains(it)),
            "{user_data}"
        );
    }
    for kubelet in [json!({"maxPods": "cores * 2"}), json!({"kubeReserved": {"cpu": "instance_type"}})] {
        assert!(Class::read(&object(json!({"kubelet": kubelet}))).fault.is_some(), "{kubelet}");
    }
    resolved(json!({"amiFamily": "Custom", "kubelet": {"serializeImagePulls": false}}));
}

#[test]
fn a_fleet_has_at_most_fifty_templates() {
    let class = resolved(
        json!({"kubelet": {"maxPods": "vcpus + memory_mib / 1024", "kubeReserved": {"pid": "size(instance_type)"}}}),
    );
    let mut any = claim(&[], &["on-demand"]);
    any.annotations.insert(keys::FIRST_CHOICE, "m5.large");
    let mut launch_spec = launch_spec(any, &class, cluster_info());
    for (choice, pods) in launch_spec.choices.iter_mut().zip(10..) {
        Arc::make_mut(&mut choice.kind).capacity.pods = pods;
    }
    assert_eq!(launch_spec.templates(&launch_spec.order(&Stock::default(), minute(0)).unwrap()).unwrap().len(), 50);
}

#[test]
fn bottlerocket_gets_no_key_that_would_stop_its_boot() {
    let own = "[settings.kubernetes]\nregistry-qps = 9\nreserved-cpus = '0'\nregistry-qsp = 9";
    let class = resolved(json!({"amiSelectorTerms": [{"alias": "bottlerocket@latest"}], "userData": own}));
    let template = first_template(&launch_spec(claim(&["m5.large"], &[]), &class, cluster_info()));
    assert_eq!(
        ["registry-qps", "reserved-cpus", "registry-qsp"].map(|key| template.user_data.contains(key)),
        [true, true, false]
    );
    assert_eq!(template.disks[0].ebs.as_ref().unwrap().gibibytes(), Some(6));
    let [unknown, new] = &remarks(&class.class.spec)[..] else { panic!("expected two remarks") };
    assert!(unknown.cause.contains("registry-qsp is no key") && new.cause.contains("reserved-cpus takes effect"));
}

#[test]
fn a_field_of_a_later_karpenter_is_named_unless_it_narrows_a_selection() {
    let summary = resolved(json!({"cpuOptions": {"coreCount": 2}})).summary();
    assert!(summary.ready && summary.unknown_fields == ["spec.cpuOptions.coreCount".into()], "{summary:?}");
    assert!(
        Class::read(&object(json!({"subnetSelectorTerms": [{"tags": {"a": "b"}, "vpc": "vpc-1"}]}))).fault.is_some()
    );
}

#[test]
fn a_full_placement_group_takes_nothing_from_other_classes() {
    let placement = Some(PlacementGroup { id: "pg-1".into(), strategy: "spread".into(), partitions: 0 });
    let [placed, plain] = [placement, None].map(|placement| {
        launch_spec(
            claim(&["m5.large"], &["on-demand"]),
            &Resolved { placement, ..resolved(json!({})) },
            cluster_info(),
        )
    });
    let (mut stock, full) =
        (Stock::default(), FleetError { code: "InsufficientInstanceCapacity".into(), ..FleetError::default() });
    let order = placed.order(&stock, minute(0)).unwrap();
    assert_eq!(stock.learn(&order, &[full], &placed.resolved.class.status, minute(0)), []);
    assert!(placed.order(&stock, minute(1)).is_none() && plain.order(&stock, minute(1)).is_some());
}

#[test]
fn a_claim_lists_only_the_adapters_that_its_instance_is_given() {
    let adapters = [0, 1].map(|wanted| {
        let mut claim = claim(&["p4d.24xlarge"], &["on-demand"]);
        claim.requests.set(EFA, wanted);
        let launch_spec = launch_spec(claim, &resolved(json!({})), cluster_info());
        launch_spec.resources_of(&launch_spec.choices[0]).map(|resources| resources.get(EFA))
    });
    assert_eq!(adapters, [[0, 0], [4, 4]]);
}

#[test]
fn a_take_over_keeps_the_inherited_images_for_a_day() {
    let mut class = resolved(json!({})).class;
    class.annotations = [(keys::HASH, "7"), (keys::HASH_VERSION, "v6")].into_iter().collect();
    let latest = choose_images(&[(image("ami-new", "x86_64", 1), tenon_ec2::Variant::Any)], minute(1));
    let (amis, waiting) = Waiting::advance(&class, &cluster_info(), latest, |_| true, SignedDuration::ZERO, minute(1));
    assert_eq!(amis[0].id, "ami-x86");
    class.annotations = class.stamp(&cluster_info());
    class.annotations.insert(keys::WAITING_AMIS, waiting.annotation());
    assert_eq!([1440, 1441].map(|at| Waiting::inherited_until(&class, minute(at)).is_some()), [true, false]);
}

#[test]
fn a_passing_fault_of_the_credentials_is_no_verdict() {
    for code in ["UnrecognizedClientException", "InvalidSignatureException"] {
        assert_eq!(CallError::new("ssm:GetParameter", Some(400), Some(code), "").kind, ErrorKind::Deferred);
    }
}

#[test]
fn accelerators_get_labels_and_a_type_is_offered_only_as_it_is_sold() {
    let mut listing = Listing::embedded("us-east-1", &[]);
    assert!(
        listing
            .types
            .iter()
            .any(|it| it.shape.name == "c8i.large" && it.estimated && it.shape.ebs_attachments.is_some())
    );
    listing.types.truncate(1);
    let accelerators =
        serde_json::from_value(json!({"name": "Qualcomm AI100", "manufacturer": "Qualcomm", "count": 8})).unwrap();
    listing.types[0].shape = Shape { accelerators, lacks_on_demand: true, ..listing.types[0].shape.clone() };
    let catalog = listing.catalog([], &Default::default());
    let kind = catalog.types.values().next().unwrap();
    assert!(kind.labels.has(keys::ACCELERATOR_COUNT, "8"));
    assert!(kind.offerings.iter().all(|it| !it.available || &*it.capacity_type == "spot"));
}
