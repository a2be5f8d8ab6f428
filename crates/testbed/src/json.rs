//! Reading objects that are plain JSON.

use serde_json::Value;

/// The array at a JSON pointer, or nothing if it is absent.
pub fn items_at<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The string at a JSON pointer, or an empty one.
pub fn text_at(object: &Value, pointer: &str) -> String {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
}

/// An object's name.
pub fn name_of(object: &Value) -> String {
    text_at(object, "/metadata/name")
}

/// The name of each object.
pub fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| object["metadata"]["name"].as_str().expect("a name")).collect()
}

/// The names in order.
pub fn sorted(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

/// A label's value, or an empty one.
pub fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    object["metadata"]["labels"][key].as_str().unwrap_or_default()
}

/// Whether a node has a taint with this key.
pub fn has_taint(node: &Value, key: &str) -> bool {
    items_at(node, "/spec/taints").iter().any(|taint| taint["key"] == key)
}

/// A condition as `status reason: message`, or nothing.
pub fn condition(object: &Value, kind: &str) -> String {
    let spell = |it| format!("{} {}: {}", text_at(it, "/status"), text_at(it, "/reason"), text_at(it, "/message"));
    items_at(object, "/status/conditions").iter().find(|it| it["type"] == kind).map(spell).unwrap_or_default()
}

/// Whether the object's status has this condition, and it is true.
pub fn is_condition_true(object: &Value, condition: &str) -> bool {
    items_at(object, "/status/conditions").iter().any(|it| it["type"] == condition && it["status"] == "True")
}

/// Whether the object has been deleted, but is not gone yet.
pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// The objects of a YAML stream.
pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).expect("YAML")
}

/// The objects of one kind.
pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}
