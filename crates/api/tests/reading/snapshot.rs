use serde_json::Value;
use tenon_api::{RESOURCES, redact};

use crate::{EVERYTHING, cluster};

#[test]
fn a_snapshot_holds_all_that_is_read_and_no_secret() {
    let objects: Vec<Value> = serde_saphyr::from_multiple(EVERYTHING).unwrap();
    let mut snapshot = String::new();
    for resource in &RESOURCES {
        let mut of_kind = objects.iter().filter(|object| object["kind"] == resource.kind_name).peekable();
        assert!(of_kind.peek().is_some(), "the sample lacks a {}", resource.kind_name);
        snapshot.extend(of_kind.map(|object| redact(resource, &object.to_string()).unwrap()));
    }
    assert!(EVERYTHING.contains("SECRET") && !snapshot.contains("SECRET"), "{snapshot}");
    assert_eq!(cluster(&snapshot), cluster(EVERYTHING));
}
