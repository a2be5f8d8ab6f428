//! Generates Tenon's own CustomResourceDefinitions from the types that read and write the objects.
//!
//! Helm needs them as a file, which the binary embeds too. So only a test builds this, and it keeps that file current.

#![allow(dead_code, reason = "these types are only asked for their schemas")]

use std::borrow::Cow;
use std::fs;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::{decode, policy, setting};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../live/crds/tenon.yaml");
const UPDATE: &str = "UPDATE_GOLDEN=1 cargo test -p tenon-api --lib crds";
const OPEN: &str = "x-kubernetes-preserve-unknown-fields";

/// Declares a type for each way in which a value is spelled.
macro_rules! spellings {
    ($($name:ident $schema:tt)+) => {$(
        pub(crate) enum $name {}

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

// Most values have no type, since people write them with quotes and without. A pattern binds only strings and a range
// only numbers. The schema refuses plain slips at once; Tenon judges the rest and reports in the status.
spellings! {
    Scalar {OPEN: true}
    Fields {"type": "object", OPEN: true}
    Mode {"type": "string", "enum": ["Active", "Observe", "active", "observe"]}
    Protection {"type": "string", "enum": setting::PROTECTIONS.map(|(name, _)| name)}
    Dollars {OPEN: true, "minimum": 0, "pattern": "^[0-9.][0-9.eE+-]*$"}
    Duration {OPEN: true, "minimum": 0, "pattern": "^(0|([0-9.]+(ns|us|µs|ms|s|m|h))+)$"}
    PositiveDuration {
        "type": "string", "maxLength": 64, "pattern": "^([0-9.]+(ns|us|µs|ms|s|m|h))+$",
        "x-kubernetes-validations": [{"rule": "self.matches('[1-9]')", "message": "must be longer than zero"}],
    }
    Share {OPEN: true, "pattern": r"^(0|([0-9]{0,2}(\.[0-9]+)?|100(\.0+)?) ?%)$"}
    Count {
        "anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": true,
        "minimum": 0, "pattern": "^[0-9]+$",
    }
    Amount {
        "anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": true,
        "minimum": 0, "maximum": 999_999_999, "pattern": "^([0-9]{1,9}|([0-9]{1,2}|100) ?%)$",
    }
    Instances {
        "anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": true,
        "minimum": 0, "maximum": 999_999_999, "pattern": "^[0-9]{1,9}$",
    }
    Commitment {OPEN: true, "minimum": 0, "maximum": 1_000_000, "pattern": r"^([0-9]{1,6}(\.[0-9]*)?|\.[0-9]+)$"}
    Discount {"type": "string", "pattern": r"^(0|([0-9]{1,2}(\.[0-9]+)?|100) ?%)$"}
    PartialDiscount {"type": "string", "pattern": r"^(0|[0-9]{1,2}(\.[0-9]+)? ?%)$"}
}

/// When a saving is worth its disruption. A field left out comes from a wider policy, or else is the default.
#[derive(JsonSchema)]
struct NodePoolPolicy {
    /// The settings. Each is optional.
    spec: Option<PolicySpec>,
    status: Option<policy::Status<'static>>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase", extend("required" = []))]
struct PolicySpec {
    /// The pools that the policy is for. All of them if empty.
    #[schemars(inner(length(min = 1, max = 253)), extend("x-kubernetes-list-type" = "set"))]
    node_pools: Vec<String>,
    /// Eviction cost and protection for the pods that a rule selects. For each, the first rule that states it holds.
    #[schemars(length(max = policy::MAX_RULES))]
    workloads: Vec<policy::Rule>,
    #[schemars(flatten)]
    settings: setting::Spelled,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub(crate) struct Headroom {
    /// For cpu, memory and ephemeral-storage, a quantity or a percentage of allocatable up to 50%.
    per_node: Option<std::collections::BTreeMap<String, Scalar>>,
}

/// What Tenon must remember about the NodePool of the same name across a restart. Only Tenon writes it.
#[derive(JsonSchema)]
struct NodePoolState {
    // It has no schema, by which the API server would prune what another version of Tenon has stored.
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    state: Option<Fields>,
}

/// What the cluster pays other than the list price, and what is already paid for.
#[derive(JsonSchema)]
struct PriceAgreement {
    spec: Option<decode::agreement::Spec<'static>>,
}

/// The offerings that it is for, by the labels that the provider gives them. All if empty.
#[derive(JsonSchema)]
pub(crate) struct Offerings(#[schemars(length(max = 100))] Vec<Requirement>);

#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.operator in ['Exists', 'DoesNotExist'] || (has(self.values) && size(self.values) > 0)",
    "message": "this operator needs a value",
}]))]
struct Requirement {
    #[schemars(length(min = 1, max = 316), extend("not" = {"enum": ["karpenter.sh/nodepool", "kubernetes.io/hostname"]}))]
    key: String,
    #[schemars(extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]))]
    operator: String,
    #[schemars(inner(length(max = 63)))]
    values: Option<Vec<String>>,
}

/// Keeps to what Kubernetes takes of JSON Schema.
fn structural(schema: &mut Schema) {
    let Some(rules) = schema.as_object_mut() else { return };
    // A default would hide the value of a wider policy.
    rules.retain(|keyword, value| !["$schema", "title", "default"].contains(&&**keyword) && *value != json!([]));
    if let Some(Value::Array(type_or_null)) = rules.get("type") {
        rules["type"] = type_or_null[0].clone();
    }
    if let Some(Value::String(description)) = rules.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

fn definition<T: JsonSchema>(plural: &str, mut version: Value) -> Value {
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(structural));
    settings.inline_subschemas = true;
    version["schema"]["openAPIV3Schema"] = settings.into_generator().into_root_schema_for::<T>().into();
    (version["name"], version["served"], version["storage"]) = ("v1alpha1".into(), true.into(), true.into());
    let kind = T::schema_name();
    let names = json!({
        "kind": kind, "listKind": format!("{kind}List"), "singular": kind.to_lowercase(), "plural": plural,
        "categories": ["tenon"],
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.tenon.sh")},
        "spec": {"group": "tenon.sh", "scope": "Cluster", "names": names, "versions": [version]},
    })
}

#[test]
fn the_file_of_definitions_is_what_the_types_give() {
    let ready = r#".status.conditions[?(@.type=="Ready")]"#;
    let columns = json!([
        {"name": "Ready", "type": "string", "jsonPath": format!("{ready}.status")},
        {"name": "NodePools", "type": "string", "jsonPath": ".status.nodePools"},
        {"name": "Mode", "type": "string", "jsonPath": ".status.settings.mode"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Message", "type": "string", "priority": 1, "jsonPath": format!("{ready}.message")},
    ]);
    let state_columns = json!([
        {"name": "Nodes", "type": "integer", "jsonPath": ".state.ledger.nodes"},
        {"name": "Bill/h", "type": "number", "jsonPath": ".state.ledger.bill"},
        {"name": "Floor/h", "type": "number", "jsonPath": ".state.ledger.floor"},
        {"name": "Steps", "type": "integer", "jsonPath": ".state.underWay"},
        {"name": "Window/s", "type": "integer", "jsonPath": ".state.history.learned.windowSeconds"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]);
    let with_status = json!({"subresources": {"status": {}}, "additionalPrinterColumns": columns});
    let generated = json!({"definitions": [
        definition::<NodePoolPolicy>("nodepoolpolicies", with_status),
        definition::<NodePoolState>("nodepoolstates", json!({"additionalPrinterColumns": state_columns})),
        definition::<PriceAgreement>("priceagreements", json!({})),
    ]});
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        let yaml = serde_saphyr::to_string(&generated).unwrap();
        fs::write(FILE, format!("# Generated from the types in crates/api by: {UPDATE}\n{yaml}")).unwrap();
    }
    let stored: Value = serde_saphyr::from_str(&fs::read_to_string(FILE).unwrap()).unwrap();
    assert!(stored == generated, "{FILE} is out of date; run {UPDATE}");
}
