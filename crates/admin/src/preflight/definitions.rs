//! Whether Karpenter's definitions are ones that Tenon runs on, and that work without Karpenter.

use serde_json::Value;
use tenon_live::Client;

use super::{Finding, Level, some_of};
use crate::json::{find, items, key, text};

const CHECK: &str = "definitions";
const PATH: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/// The definitions whose deletion deletes nodes, or stops launches.
const NAMES: [&str; 5] = [
    "nodepools.karpenter.sh",
    "nodeclaims.karpenter.sh",
    "ec2nodeclasses.karpenter.k8s.aws",
    "kwoknodeclasses.karpenter.kwok.sh",
    "provisioners.karpenter.sh",
];

pub(super) async fn read(client: &Client) -> anyhow::Result<Vec<Value>> {
    let mut definitions = Vec::new();
    for name in NAMES {
        definitions.extend(find(client, &format!("{PATH}/{name}")).await?);
    }
    Ok(definitions)
}

pub(super) fn judge(definitions: &[Value], karpenter_stays: bool) -> Finding {
    let named = |name: &str| definitions.iter().find(|definition| definition["metadata"]["name"] == name);
    let serves_v1 = |definition: &Value| {
        items(&definition["spec"]["versions"])
            .iter()
            .any(|version| version["name"] == "v1" && version["served"] == true)
    };
    if !karpenter_stays && !definitions.iter().any(|definition| definition["spec"]["group"] == "karpenter.sh") {
        return Finding::new(CHECK, Level::Warning, "the cluster has no NodePool definition, so nothing to take over")
            .advise("install the chart with --set crds.karpenter=true");
    }
    if let Some(name) = NAMES[..2].iter().find(|name| !named(name).is_some_and(serves_v1)) {
        return Finding::new(CHECK, Level::Unsafe, format!("the cluster does not serve {name} as karpenter.sh/v1"))
            .advise("upgrade Karpenter to 1.1 or later first, which converts the stored objects");
    }
    let converted = definitions.iter().filter(|it| text(&it["spec"]["conversion"]["strategy"]) == "Webhook");
    let converted: Vec<_> = converted.map(key).collect();
    if !karpenter_stays && !converted.is_empty() {
        let message = format!("Karpenter's conversion webhook serves {}, and stops with it", some_of(&converted, ", "));
        return Finding::new(CHECK, Level::Unsafe, message)
            .advise("upgrade Karpenter and its definitions to 1.1 or later");
    }
    Finding::new(CHECK, Level::Ok, "NodePool and NodeClaim are served as karpenter.sh/v1")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn definition(name: &str, version: &str, conversion: &str) -> Value {
        let spec = json!({
            "group": name.split_once('.').unwrap().1,
            "versions": [{"name": version, "served": true}],
            "conversion": {"strategy": conversion},
        });
        json!({"metadata": {"name": name}, "spec": spec})
    }

    #[test]
    fn only_v1_without_conversion_is_safe() {
        let both = |version, conversion| NAMES[..2].iter().map(|name| definition(name, version, conversion)).collect();
        let cases: [(Vec<Value>, _, _); 5] = [
            (both("v1", "None"), Level::Ok, "are served"),
            (both("v1", "Webhook"), Level::Unsafe, "conversion webhook"),
            (both("v1beta1", "None"), Level::Unsafe, "does not serve nodepools"),
            (vec![definition("provisioners.karpenter.sh", "v1alpha5", "None")], Level::Unsafe, "does not serve"),
            (Vec::new(), Level::Warning, "nothing to take over"),
        ];
        for (definitions, level, words) in cases {
            let finding = judge(&definitions, false);
            assert!(finding.level == level && finding.message.contains(words), "{finding:?}");
        }
    }
}
