//! Each rule, on manifests that break it and on near misses that do not.

mod budgets;
mod pools;
mod rewriting;
mod validity;
mod workloads;

use std::fs;
use std::sync::LazyLock;

use serde_json::Value;
use tenon_api::File;
use tenon_lint::{Finding, Market, Schemas, check};

const CLASS: &str = "---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default
spec:
  role: nodes
  amiSelectorTerms:
    - alias: al2023@v20260105
  subnetSelectorTerms:
    - id: subnet-1
  securityGroupSelectorTerms:
    - tags: {tier: nodes}
";

const POOL: &str = "---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      expireAfter: 720h
      requirements:
        - key: kubernetes.io/arch
          operator: In
          values:
            - amd64
";

/// Those that `tenon crds` writes.
static SCHEMAS: LazyLock<Schemas> = LazyLock::new(|| {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../live/crds")).unwrap();
    let sources = files.map(|file| serde_saphyr::from_str(&fs::read_to_string(file.unwrap().path()).unwrap()).unwrap());
    let definitions = sources.flat_map(|source: Value| source["definitions"].as_array().unwrap().clone());
    Schemas::parse(&definitions.map(|definition| format!("---\n{definition}\n")).collect::<String>()).unwrap()
});

fn findings(text: &str) -> Vec<Finding> {
    check(&[File::new("in", text)], &SCHEMAS, &Market::Ec2).findings
}

fn object(version: &str, kind: &str, name: &str, spec: &str) -> String {
    format!("---\napiVersion: {version}\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n")
}

/// Expects one finding for each of the rules, whose text holds the words beside it.
#[track_caller]
fn assert_finds(text: &str, expected: &[(&str, &str)]) {
    let found = findings(text);
    let is_expected = |(finding, (rule, words)): (&Finding, &(&str, &str))| {
        finding.rule.name() == *rule && finding.to_string().contains(words)
    };
    let shown: Vec<String> = found.iter().map(Finding::to_string).collect();
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_expected), "{text}\n{shown:#?}");
}

#[test]
fn the_manual_lists_every_rule() {
    let manual = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/check.md")).unwrap();
    for rule in tenon_lint::Rule::ALL {
        assert!(manual.contains(&format!("| `{}` |", rule.name())), "{rule:?}");
    }
}
