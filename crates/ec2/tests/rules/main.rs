//! The rules of EC2NodeClasses, launches and drift.

mod classes;
mod drift;
mod fleets;
mod images;
mod messages;
mod orders;
mod user_data;

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use tenon_ec2::{
    Check, Class, ClusterInfo, Image, LaunchSpec, Listing, Overhead, Resolved, Stock, Template, Variant, catalog,
    choose_images, keys,
};
use tenon_model::keys::{CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL};
use tenon_model::{Claim, Labels, Operator, Requirement, SignedDuration, Timestamp, Types};

const ZONES: [&str; 2] = ["us-east-1a", "us-east-1b"];

static LISTING: LazyLock<Listing> = LazyLock::new(|| {
    let mut listing = Listing::embedded("us-east-1", &[]);
    listing
        .types
        .retain(|it| ["c5", "c6", "m5", "m6", "g5.", "p4d."].iter().any(|start| it.shape.name.starts_with(start)));
    listing.types.iter_mut().for_each(|it| it.zones = ZONES.map(Into::into).into());
    listing
});

fn minute(minutes: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + SignedDuration::from_mins(minutes)
}

fn cluster_info() -> ClusterInfo {
    ClusterInfo {
        name: "shop".into(),
        region: "us-east-1".into(),
        endpoint: "https://shop.example".into(),
        authority: "Q0E=".into(),
        service_cidr: Some("10.100.0.0/16".into()),
        dns: "10.100.0.10".parse().ok(),
        version: "1.32".into(),
        targets_reservations: true,
    }
}

/// An EC2NodeClass for AL2023, with these fields of its spec replaced or, if null, removed.
fn object(changes: Value) -> Value {
    let found = json!([{"tags": {"karpenter.sh/discovery": "shop"}}]);
    let mut spec = json!({
        "amiSelectorTerms": [{"alias": "al2023@latest"}], "role": "node",
        "subnetSelectorTerms": found, "securityGroupSelectorTerms": found,
    });
    let fields = spec.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    json!({"metadata": {"name": "default", "uid": "u1", "generation": 1}, "spec": spec})
}

fn image(id: &str, architecture: &str, made: i64) -> Image {
    let (name, architecture) = (format!("name-of-{id}"), architecture.into());
    Image { id: id.into(), name, architecture, created_at: Some(minute(made)), deprecated_at: None }
}

/// The class, ready, with an image for each architecture, two subnets in the first zone and one in the second.
fn resolved(changes: Value) -> Resolved {
    let mut object = object(changes);
    let subnet = |id: &str, zone: usize| json!({"id": id, "zone": ZONES[zone]});
    object["status"] = json!({
        "subnets": [subnet("subnet-a1", 0), subnet("subnet-a2", 0), subnet("subnet-b", 1)],
        "securityGroups": [{"id": "sg-1"}], "instanceProfile": "shop_1",
    });
    let mut class = Class::read(&object);
    assert_eq!(class.fault, None);
    let images = [image("ami-x86", "x86_64", 0), image("ami-arm", "arm64", 0)].map(|image| (image, Variant::Any));
    class.status.amis = choose_images(&images, minute(0));
    for check in Check::LOOKUPS.into_iter().chain([Check::Validation]) {
        class.status.record(check, Ok(()), 1, minute(0));
    }
    class.status.conclude(&[], 1, minute(0));
    Resolved { class, placement: None }
}

fn types(resolved: &Resolved) -> Types {
    let classes = [Arc::new(resolved.clone())];
    catalog(&LISTING, &classes, &[], &Default::default(), &cluster_info(), &Overhead::default()).by_class["default"]
        .clone()
}

/// A claim for one of these types, or for any, under one of these capacity types.
fn claim(types: &[&str], capacity_types: &[&str]) -> Claim {
    let lists =
        [(INSTANCE_TYPE, types), (CAPACITY_TYPE, capacity_types)].into_iter().filter(|(_, all)| !all.is_empty());
    Claim {
        uid: "claim-1".into(),
        labels: Labels::from_iter([(NODE_POOL, "web"), (keys::CLASS, "default")]),
        requirements: lists.map(|(key, all)| Requirement::new(key, Operator::In, all.iter().copied()).into()).collect(),
        created_at: Some(minute(0)),
        ..Claim::default()
    }
}

fn launch_spec(claim: Claim, resolved: &Resolved, cluster_info: ClusterInfo) -> LaunchSpec {
    LaunchSpec::new(Arc::new(claim), Arc::new(resolved.clone()), Arc::new(cluster_info), &types(resolved))
}

fn first_template(launch_spec: &LaunchSpec) -> Template {
    launch_spec.templates(&launch_spec.order(&Stock::default(), minute(0)).unwrap()).unwrap().remove(0).0
}
