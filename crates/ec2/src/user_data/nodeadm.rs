//! AL2023: a NodeConfig after the user's parts, so that its settings win.

use serde_json::{Value, json};

use super::Boot;
use super::mime::{self, Part};
use crate::kubelet::Kubelet;

const NODE_CONFIG: &str = "application/node.eks.aws";

pub(super) fn merge(boot: &Boot<'_>, kubelet: &Kubelet, cidr: &str, own: &str) -> Result<String, String> {
    let mut config = Value::Object(boot.spec.kubelet.clone());
    for (key, amounts) in kubelet.quantities().into_iter().filter(|(key, _)| boot.spec.kubelet.contains_key(*key)) {
        config[key] = json!(amounts);
    }
    config["maxPods"] = boot.max_pods.into();
    let dns = boot.dns(kubelet);
    if !dns.is_empty() {
        config["clusterDNS"] = json!(dns);
    }
    let taints =
        boot.taints.iter().map(|it| json!({"key": it.key, "value": it.value, "effect": format!("{:?}", it.effect)}));
    config["registerWithTaints"] = taints.collect();

    let cluster_info = boot.cluster_info;
    let mut node = json!({
        "apiVersion": "node.eks.aws/v1alpha1",
        "kind": "NodeConfig",
        "spec": {
            "cluster": {
                "name": cluster_info.name, "apiServerEndpoint": cluster_info.endpoint, "certificateAuthority": cluster_info.authority,
                "cidr": cidr,
            },
            "kubelet": {"config": config, "flags": [boot.labels_flag()]},
        },
    });
    if boot.uses_local_disks() {
        node["spec"]["instance"] = json!({"localStorage": {"strategy": "RAID0"}});
    }
    node.sort_all_objects();
    let mut parts = mime::split(own, bare)?;
    // JSON is YAML in which `no` and `1e3` cannot turn into anything but text.
    parts.push(Part::new(NODE_CONFIG, &format!("{node:#}\n")));
    Ok(mime::join(&parts))
}

fn bare(text: &str) -> Result<Part, String> {
    if text.starts_with("#!") || text.starts_with("#cloud-config") {
        return Ok(Part::script(text));
    }
    match serde_saphyr::from_multiple::<Value>(text) {
        Ok(documents) if documents.first().is_some_and(Value::is_object) => Ok(Part::new(NODE_CONFIG, text)),
        Err(error) if text.lines().any(|line| line.starts_with("kind:") && line.contains("NodeConfig")) => {
            Err(format!("its NodeConfig is not YAML: {}", error.to_string().lines().next().unwrap_or_default()))
        }
        _ => Ok(Part::script(text)),
    }
}
