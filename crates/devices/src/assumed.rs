//! The devices that an instance type is taken to have, by the catalog's GPUs, until a node of it has published its own.

use std::sync::Arc;

use serde_json::json;
use tenon_model::{Device, InstanceType};

/// By the catalog's name for a GPU: its `productName`, `architecture` and `cudaComputeCapability` in NVIDIA's driver.
const NVIDIA_MODELS: [(&str, &str, &str, &str); 9] = [
    ("t4", "Tesla T4", "Turing", "7.5.0"),
    ("t4g", "NVIDIA T4G", "Turing", "7.5.0"),
    ("a10g", "NVIDIA A10G", "Ampere", "8.6.0"),
    ("a100", "", "Ampere", "8.0.0"),
    ("l4", "NVIDIA L4", "Ada Lovelace", "8.9.0"),
    ("l40s", "NVIDIA L40S", "Ada Lovelace", "8.9.0"),
    ("h100", "NVIDIA H100 80GB HBM3", "Hopper", "9.0.0"),
    ("h200", "NVIDIA H200", "Hopper", "9.0.0"),
    ("b200", "NVIDIA B200", "Blackwell", "10.0.0"),
];

pub(crate) fn devices_of(kind: &InstanceType) -> Vec<Arc<Device>> {
    let drivers = [("nvidia.com/gpu", "gpu.nvidia.com"), ("amd.com/gpu", "gpu.amd.com")];
    let Some((resource, driver)) = drivers.into_iter().find(|(resource, _)| kind.capacity.get(resource) > 0) else {
        return Vec::new();
    };
    let label = |name: &str| kind.labels.iter().find(|(key, _)| key.ends_with(name)).map(|(_, value)| &**value);
    let mut gpu = json!({"name": "gpu", "attributes": {"type": {"string": "gpu"}}});
    if let Some((_, product, architecture, capability)) =
        NVIDIA_MODELS.iter().find(|it| Some(it.0) == label("-gpu-name"))
    {
        gpu["attributes"]["architecture"] = json!({"string": architecture});
        gpu["attributes"]["cudaComputeCapability"] = json!({"version": capability});
        if !product.is_empty() {
            gpu["attributes"]["productName"] = json!({"string": product});
        }
    }
    if let Some(mebibytes) = label("-gpu-memory").and_then(|text| text.parse::<u32>().ok()) {
        gpu["capacity"] = json!({"memory": {"value": format!("{mebibytes}Mi")}});
    }
    let gpu = tenon_api::read_device(&driver.into(), &gpu.to_string()).ok().map(Arc::new);
    gpu.into_iter()
        .cycle()
        .take(kind.capacity.get(resource).min(crate::expectations::MOST_DEVICES as i64) as usize)
        .collect()
}
