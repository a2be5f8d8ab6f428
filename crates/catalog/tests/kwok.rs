//! The kwok provider's file and built-in list.

use serde_json::{Value, json};
use tenon_catalog::kwok;
use tenon_model::{Catalog, Labels, Money, Resources, keys};

fn offering(zones: &[&str], capacity_type: &str) -> Value {
    json!({"Price": 0.25, "Available": true, "Requirements": [
        {"key": keys::ZONE, "operator": "In", "values": zones},
        {"key": keys::CAPACITY_TYPE, "operator": "In", "values": [capacity_type]},
    ]})
}

fn entry() -> Value {
    json!({
        "name": "g5.2xlarge",
        "architecture": "amd64",
        "operatingSystems": ["windows", "linux"],
        "resources": {"cpu": 8, "memory": "32768Mi", "nvidia.com/gpu": "1"},
        "offerings": [offering(&["a"], "on-demand")],
    })
}

fn parse(text: impl ToString) -> Result<Catalog, String> {
    kwok::parse("types.json", text.to_string().as_bytes()).map_err(|error| error.to_string())
}

fn with(pointer: &str, value: Value) -> Result<Catalog, String> {
    let mut entry = entry();
    *entry.pointer_mut(pointer).unwrap() = value;
    parse(json!([entry]))
}

#[test]
fn a_type_gets_the_providers_labels_overhead_and_pods() {
    let catalog = parse(json!([entry()])).unwrap();
    let kind = &catalog.types["g5.2xlarge"];
    let labels = [
        (keys::INSTANCE_TYPE, "g5.2xlarge"),
        (keys::ARCH, "amd64"),
        (keys::OS, "linux"),
        ("karpenter.kwok.sh/instance-family", "g5"),
        ("karpenter.kwok.sh/instance-size", "2xlarge"),
        ("karpenter.kwok.sh/instance-cpu", "8"),
        ("karpenter.kwok.sh/instance-memory", "32Gi"),
    ];
    assert_eq!(kind.labels, Labels::from_iter(labels));
    let allocatable = [("cpu", 7900), ("memory", 32758 << 20), ("pods", 110), ("nvidia.com/gpu", 1)];
    assert_eq!(kind.allocatable, Resources::from_iter(allocatable));
    assert_eq!((kind.capacity.cpu, kind.offerings[0].price.hourly), (8000, Money::from_dollars(0.25)));
}

#[test]
fn other_names_are_sized_by_their_cpus() {
    for (name, family) in [("e2-standard-8", "e2"), ("m7i-flex.2xlarge", "m7i"), ("éD8s", "é")] {
        let labels = &with("/name", json!(name)).unwrap().types[name].labels;
        assert!(labels.has("karpenter.kwok.sh/instance-family", family), "{name}");
        assert!(labels.has("karpenter.kwok.sh/instance-size", "8"), "{name}");
    }
}

#[test]
fn the_case_of_keys_and_the_encoding_make_no_difference() {
    let text = json!([entry()]).to_string();
    let keys = ["name", "Price", "Requirements", "values", "cpu", "operatingSystems"];
    let shouted = keys.iter().fold(text.clone(), |text, key| text.replace(key, &key.to_uppercase()));
    assert_eq!(parse(shouted).unwrap(), parse(&text).unwrap());
    let utf16: Vec<u8> = format!("\u{feff}{text}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(kwok::parse("types.json", &utf16).unwrap(), parse(&text).unwrap());
}

#[test]
fn offerings_are_available_unless_refused_or_reserved_without_a_count() {
    let (mut refused, mut silent) = (offering(&["a"], "spot"), offering(&["a", "b"], "on-demand"));
    refused["Available"] = json!(false);
    silent.as_object_mut().unwrap().remove("Available");
    silent["Requirements"].as_array_mut().unwrap().push(json!({"key": "rack", "operator": "In", "values": ["7"]}));
    let catalog = with("/offerings", json!([refused, silent, offering(&["a"], "reserved")])).unwrap();
    let offerings = catalog.types["g5.2xlarge"].offerings.iter();
    let seen: Vec<_> =
        offerings.map(|o| (&*o.zone, &*o.capacity_type, o.available, o.labels.has("rack", "7"))).collect();
    let expected = [
        ("a", "spot", false, false),
        ("a", "on-demand", true, true),
        ("b", "on-demand", true, true),
        ("a", "reserved", false, false),
    ];
    assert_eq!(seen, expected);
}

#[test]
fn a_reservation_has_a_quota_which_its_id_shares() {
    let (mut own, mut shared) = (offering(&["a"], "reserved"), offering(&["b", "c"], "reserved"));
    (own["ReservationCapacity"], shared["ReservationCapacity"]) = (json!(2), json!(5));
    let id = json!({"key": "example.com/reservation-id", "operator": "In", "values": ["r-1"]});
    shared["Requirements"].as_array_mut().unwrap().push(id);
    let catalog = with("/offerings", json!([own, shared])).unwrap();
    let sold = catalog.types["g5.2xlarge"].offerings.iter().filter(|offering| offering.available);
    let quotas: Vec<&str> = sold.filter_map(|offering| Some(&*offering.prepaid.as_ref()?.quota)).collect();
    assert_eq!(quotas, ["g5.2xlarge in a", "r-1", "r-1"]);
    assert_eq!(catalog.quotas, [("g5.2xlarge in a".into(), 2), ("r-1".into(), 5)].into());
    own["ReservationCapacity"] = json!(-1);
    let error = with("/offerings", json!([own])).unwrap_err().to_string();
    assert!(error.ends_with("ReservationCapacity: expected a number of nodes, found -1"), "{error}");
}

#[test]
fn errors_name_file_type_field_and_cause() {
    let price = "offerings[0].Price";
    let cases = [
        ("/resources/memory", json!("32GB"), "resources.memory: \"32GB\" is not a quantity".to_owned()),
        ("/resources/cpu", json!(0), "resources.cpu: expected a quantity above zero, found 0".to_owned()),
        ("/offerings/0/Price", json!(null), format!("{price}: is missing")),
        ("/offerings/0/Price", json!(-1), format!("{price}: expected dollars per hour, from 0 to 100000, found -1")),
        ("/offerings/0/Available", json!("no"), "offerings[0].Available: expected true or false".to_owned()),
        ("/offerings/0/Requirements", json!([]), format!("offerings[0].Requirements: has no value for {}", keys::ZONE)),
        ("/offerings/0", offering(&["a"], "Spot"), "offerings[0].Requirements[1].values: \"Spot\" is not".to_owned()),
        ("/offerings/0", offering(&["a", "a"], "spot"), "offerings[0]: spot in \"a\" is listed twice".to_owned()),
        ("/operatingSystems", json!("linux"), "operatingSystems: expected a list, found \"linux\"".to_owned()),
    ];
    for (pointer, value, expected) in cases {
        let error = with(pointer, value).unwrap_err();
        assert!(error.starts_with(&format!("types.json: instance type \"g5.2xlarge\": {expected}")), "{error}");
    }
    assert!(with("/name", json!(7)).unwrap_err().starts_with("types.json: instance type #1: name: expected a string"));
    assert!(parse(json!([entry(), entry()])).unwrap_err().ends_with("\"g5.2xlarge\": is listed twice"));
    assert_eq!(parse("[]").unwrap_err(), "types.json: expected a list of instance types");
    assert!(parse("[".repeat(100_000)).unwrap_err().starts_with("types.json: not JSON: recursion limit"));
}

#[test]
fn the_built_in_list_is_the_providers() {
    let catalog = kwok::built_in();
    assert_eq!(catalog.types.len(), 144);
    assert_eq!(catalog.types["m-256x-amd64-windows"].capacity.pods, 1024);
    let kind = &catalog.types["s-4x-arm64-linux"];
    assert_eq!((kind.allocatable.cpu, kind.capacity.memory, kind.capacity.pods), (3900, 16 << 30, 64));
    let in_zone = kind.offerings.iter().filter(|offering| &*offering.zone == "test-zone-d");
    let prices: Vec<_> = in_zone.map(|offering| (&*offering.capacity_type, offering.price.hourly)).collect();
    assert_eq!(prices, [("on-demand", Money(117_179_869)), ("spot", Money(82_025_908))]);
}
