//! What holds the example's batch pod, from the file to the plan and the simulated loop.

use serde_json::Value;

use crate::{NOW, example, plan, tenon};

const NODE: &str = "ip-10-0-2-90";

/// Whether the pod's oversized node goes in the plan, and whether the loop restarts the pod. No other pod may move.
fn goes(annotations: &str, protection: Option<&str>) -> [bool; 2] {
    let rule = protection.map(|protection| format!("{{ownerKinds: [Job], protection: {protection}}}, "));
    let policy = format!(
        "---\n{{apiVersion: tenon.sh/v1alpha1, kind: NodePoolPolicy, metadata: {{name: p}},
        spec: {{workloads: [{}{{namespaces: [shop], protection: DoNotDisrupt}}]}}}}",
        rule.unwrap_or_default()
    );
    let input = example().replace("labels: {app: sales-report}", &format!("annotations: {{{annotations}}}"));
    let input = input.replace("memory: 24Gi", "memory: 1Gi") + &policy;
    let removed = plan(&["-"], &input)["remove"].as_array().unwrap().iter().any(|it| it["node"] == NODE);
    let outcome = tenon(&["simulate", "-", "--now", NOW, "--for", "20m", "-o", "json"], &input);
    let simulation: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    [removed, simulation["podRestarts"].as_u64().unwrap() > 0]
}

#[test]
fn a_policy_has_the_last_word_on_safe_to_evict_in_the_plan_and_in_the_loop() {
    let safe_to_evict = |value| format!("cluster-autoscaler.kubernetes.io/safe-to-evict: '{value}'");
    assert_eq!(goes("", None), [false; 2]);
    assert_eq!(goes(&safe_to_evict(true), None), [true; 2]);
    assert_eq!(goes(&safe_to_evict(true), Some("DoNotConsolidate")), [false; 2]);
    assert_eq!(goes(&safe_to_evict(false), Some("SafeToEvict")), [true; 2]);
}
