//! The file that `tenon catalog` saves.

use serde_json::{Value, json};
use tenon_catalog::ec2::{Listing, Overhead};
use tenon_catalog::{Offer, for_cluster, provider_in};
use tenon_model::Cluster;

use crate::{class, cluster, dollars, node, offering};

fn read(text: &str, cluster: &Cluster) -> Result<Offer, String> {
    let file = provider_in("ec2.json", text.as_bytes(), Overhead::default());
    file.and_then(|file| file.offer(cluster)).map_err(|error| error.to_string())
}

/// A listing of m5.large alone.
fn small() -> Listing {
    let mut listing = Listing::embedded("us-east-1", &[]);
    listing.types.retain(|listed| listed.shape.name == "m5.large");
    listing
}

#[test]
fn a_saved_listing_gives_the_same_catalog_for_each_class() {
    let cluster = cluster(&[class("dense", "spec: {kubelet: {maxPods: 110}}"), node("a", "m5.large", "spot", 1)]);
    let saved = Listing::embedded("us-east-1", &[]).to_json();
    let (catalog, note) = read(&format!("\u{feff}{}", saved.replace('\n', "\r\n")), &cluster).unwrap();
    assert_eq!(catalog, for_cluster(&cluster).0);
    assert_eq!(catalog.by_class["dense"]["m5.large"].allocatable.pods, 110);
    assert!(note.starts_with("Prices are EC2's for us-east-1, as saved on 20"));
}

#[test]
fn spot_is_launched_only_where_it_has_a_price() {
    let mut listing = small();
    listing.types[0].spot.insert("us-east-1a".into(), 0.03);
    let (catalog, note) = read(&listing.to_json(), &Cluster::default()).unwrap();
    let spot = catalog.types["m5.large"].offerings.iter().filter(|it| it.available && &*it.capacity_type == "spot");
    let sold: Vec<_> = spot.map(|it| (&*it.zone, it.price.hourly.dollars(), it.price.estimated)).collect();
    assert_eq!(sold, [("us-east-1a", 0.03, false)]);
    assert!(!note.contains("spot"));
}

#[test]
fn a_type_without_a_price_gets_the_embedded_one_or_an_estimate() {
    let mut listing = small();
    listing.types[0].on_demand = None;
    listing.types.push(listing.types[0].clone());
    listing.types[1].shape.name = "m99.large".into();
    let types = read(&listing.to_json(), &Cluster::default()).unwrap().0.types;
    assert_eq!(dollars(&types, "m5.large", "on-demand"), 0.096);
    let new = offering(&types, "m99.large", "on-demand");
    assert!(new.available && new.price.estimated && (0.1..0.18).contains(&new.price.hourly.dollars()), "{new:?}");
}

#[test]
fn errors_name_file_type_field_and_cause() {
    let file: Value = serde_json::from_str(&small().to_json()).unwrap();
    let cases = [
        ("/format", json!("other"), "expected a list of instance types, or a file from `tenon catalog`"),
        ("/version", json!(2), "version: is 2, but this Tenon reads 1"),
        ("/types", json!([]), "types: has 0 entries"),
        ("/types", json!([file["types"][0], file["types"][0]]), "instance type \"m5.large\": is listed twice"),
        ("/types/0/onDemand", json!("0,096"), "instance type \"m5.large\": onDemand: invalid type"),
        ("/types/0/onDemand", json!(-1), "instance type \"m5.large\": onDemand: -1 is not dollars"),
        ("/types/0/zones", json!(["mars-1a"]), "instance type \"m5.large\": zones: \"mars-1a\" is not among"),
        ("/types/0/shape/vcpus", json!(i64::MAX), "instance type \"m5.large\": shape.vcpus: "),
        ("/types/0/shape", json!({}), "instance type #1: shape.name: is missing"),
    ];
    for (pointer, value, start) in cases {
        let mut file = file.clone();
        *file.pointer_mut(pointer).unwrap() = value;
        let error = read(&file.to_string(), &Cluster::default()).unwrap_err();
        assert!(error.starts_with(&format!("ec2.json: {start}")), "{error}");
    }
    let elsewhere = cluster(&[node("a", "m5.large", "spot", 1).replace("us-east-1a", "eu-west-1a")]);
    let error = read(&file.to_string(), &elsewhere).unwrap_err();
    assert_eq!(error, r#"ec2.json: the nodes or NodePools are in "eu-west-1", not "us-east-1""#);
}

#[test]
fn a_listing_saved_without_attachments_has_the_usual_limit() {
    let mut file: Value = serde_json::from_str(&small().to_json()).unwrap();
    let shape = file["types"][0]["shape"].as_object_mut().unwrap();
    assert!(shape.remove("ebsAttachments").and(shape.remove("dedicatedAttachments")).is_some());
    let (catalog, _) = read(&file.to_string(), &Cluster::default()).unwrap();
    assert_eq!(catalog.types["m5.large"].attach_limits["ebs.csi.aws.com"], 24);
}
