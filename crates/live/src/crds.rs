//! The custom resource definitions that Tenon runs on.

use serde::Deserialize;
use serde_json::Value;

/// A set of definitions.
#[derive(Clone, Copy, Debug)]
pub enum Definitions {
    /// NodePool, NodeClaim, NodeOverlay, CapacityBuffer and the node classes, for a cluster that has none from Karpenter.
    Karpenter,
    /// NodePoolPolicy, NodePoolState and PriceAgreement.
    Tenon,
}

/// A source file. Its other entry, `parts`, only holds anchors.
#[derive(Deserialize)]
struct Source {
    definitions: Vec<Value>,
}

impl Definitions {
    /// The definitions as YAML documents, each after a `---` line.
    pub fn to_yaml(self) -> anyhow::Result<String> {
        let files: &[&str] = match self {
            Self::Karpenter => &[include_str!("../crds/karpenter.yaml"), include_str!("../crds/ec2.yaml")],
            Self::Tenon => &[include_str!("../crds/tenon.yaml")],
        };
        let mut definitions = Vec::new();
        for file in files {
            definitions.extend(serde_saphyr::from_str::<Source>(file)?.definitions);
        }
        Ok(format!("---\n{}", serde_saphyr::to_string_multiple(&definitions)?))
    }
}
