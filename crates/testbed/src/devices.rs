//! The objects of Dynamic Resource Allocation.

use serde_json::{Value, json};

use crate::manifests::{namespaced, object};

/// The collection of ResourceSlices.
pub const SLICES: &str = "/apis/resource.k8s.io/v1/resourceslices";
/// The collection of ResourceClaims.
pub const RESOURCE_CLAIMS: &str = "/apis/resource.k8s.io/v1/resourceclaims";
const VERSION: &str = "resource.k8s.io/v1";

/// The class of all of a driver's devices, under its name.
pub fn class(driver: &str) -> Value {
    let selectors = [selector(&format!("device.driver == '{driver}'"))];
    object(VERSION, "DeviceClass", driver, json!({"spec": {"selectors": selectors}}))
}

/// An entry of `selectors`.
pub fn selector(expression: &str) -> Value {
    json!({"cel": {"expression": expression}})
}

/// The one slice of a driver on a node.
pub fn slice(driver: &str, node: &str, devices: Vec<Value>) -> Value {
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": driver, "nodeName": node, "pool": pool, "devices": devices});
    object(VERSION, "ResourceSlice", &format!("{node}-{driver}"), json!({"spec": spec}))
}

/// A ResourceClaimTemplate with these requests.
pub fn template(namespace: &str, name: &str, requests: Value) -> Value {
    namespaced(
        VERSION,
        "ResourceClaimTemplate",
        namespace,
        name,
        json!({"spec": {"spec": {"devices": {"requests": requests}}}}),
    )
}

/// Gives a pod's spec a claim from the template.
pub fn claim(spec: &mut Value, template: &str) {
    spec["resourceClaims"] = json!([{"name": "devices", "resourceClaimTemplateName": template}]);
    spec["containers"][0]["resources"]["claims"] = json!([{"name": "devices"}]);
}
