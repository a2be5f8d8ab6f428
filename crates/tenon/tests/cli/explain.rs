//! `tenon explain` on the example.

use serde_json::{Value, json};

use crate::{EXAMPLE, NOW, assert_fails, command, cost, example, plan, run, tenon};

const STATE: &str = include_str!("../data/state.json");

#[track_caller]
fn explain(kind: &str, name: &str, extra: &str) -> Value {
    let inputs: &[&str] = if extra.is_empty() { &[EXAMPLE] } else { &[EXAMPLE, "-"] };
    let outcome = tenon(&[&["explain", kind, name, "--now", NOW, "-o", "json"], inputs].concat(), extra);
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[test]
fn the_saving_of_a_lift_is_that_of_the_plan_for_the_edited_file() {
    let input = example().replace("memory: 24Gi", "memory: 1Gi");
    let outcome = tenon(&["explain", "node", "ip-10-0-2-90", "-", "--now", NOW, "-o", "json"], &input);
    let rule = &serde_json::from_str::<Value>(&outcome.stdout).unwrap()["rules"][0];
    let message = "analytics/sales-report-x4j6d cannot resume its work, and may run on until it ends";
    assert_eq!(rule["messages"], json!([message]));
    let annotation = "annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'}";
    let edited = input.replace("labels: {app: sales-report}", annotation);
    let change = cost(&plan(&["-"], &edited), "after") - cost(&plan(&["-"], &input), "after");
    assert!(change < 0.0 && (rule["replan"]["effect"]["hourlyCost"].as_f64().unwrap() - change).abs() < 1e-9, "{rule}");
}

#[test]
fn a_policy_protects_the_workloads_that_it_selects_and_the_risks_follow() {
    let moved = |plan: &Value| {
        plan["moves"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["from"].is_string() && it["pod"].as_str().unwrap().starts_with("shop/"))
    };
    let policy = "{apiVersion: tenon.sh/v1alpha1, kind: NodePoolPolicy, metadata: {name: p},
        spec: {workloads: [{namespaces: [shop], protection: DoNotConsolidate}]}}";
    let (free, held) = (plan(&[EXAMPLE], ""), plan(&[EXAMPLE, "-"], policy));
    assert_eq!([&free, &held].map(moved), [true, false]);
    let nodes_left = |plan: &Value| -> u64 {
        plan["risks"]["zones"].as_array().unwrap().iter().map(|zone| zone["after"]["nodes"].as_u64().unwrap()).sum()
    };
    for plan in [&free, &held] {
        assert_eq!(
            nodes_left(plan) as usize,
            ["kept", "launch"].map(|list| plan[list].as_array().unwrap().len()).iter().sum::<usize>()
        );
    }
    let rule = &explain("nodepool", "general", policy)["workloadRules"][0];
    assert!(rule["source"] == "workloads[0] of NodePoolPolicy p" && rule["pods"].as_u64() > Some(0), "{rule}");
}

#[test]
fn a_pending_pod_learns_which_requirement_rules_out_the_nearest_type() {
    let pod = explain("pod", "recommender-9b7f4-h3c5s", "");
    assert_eq!((&pod["kind"], &pod["fate"]), (&json!("Pod"), &json!("Pending")));
    assert_eq!(pod["nearestMiss"]["lacks"][0], "the pool requires karpenter.k8s.aws/instance-category in (c, m, r)");
    assert!(pod["nearestMiss"]["instanceType"].as_str().unwrap().starts_with('g'));
}

#[test]
fn decisions_are_shown_for_a_node_that_is_gone_its_replacement_and_its_pool() {
    for (kind, name) in [("node", "ip-10-0-9-9"), ("node", "ip-10-0-1-14"), ("nodepool", "general")] {
        assert_eq!(explain(kind, name, STATE)["decisions"][0]["outcome"]["realisedSaving"], 0.08, "{name}");
    }
    assert_eq!(explain("node", "ip-10-0-1-87", STATE)["decisions"], json!([]));
    let text = tenon(&["explain", "node", "ip-10-0-9-9", EXAMPLE, "-", "--now", NOW], STATE).stdout;
    for part in ["is gone", "1h ago", "move 3 pods: saves $73 a month", "08:04 UTC: saves $58 a month"] {
        assert!(text.contains(part), "{part} is not in\n{text}");
    }
}

#[test]
fn budget_windows_are_in_utc_and_in_local_time() {
    let weekdays = "- {nodes: \"0\", schedule: \"0 9 * * mon-fri\", duration: 8h}";
    let input = example().replace("- nodes: \"2\"", weekdays);
    let text = run(command(&["explain", "nodepool", "general", "-", "--now", NOW]).env("TZ", "JST-9"), &input).stdout;
    assert!(text.contains("for 8h from \"0 9 * * mon-fri\": not in force"), "{text}");
    assert!(
        text.contains("Mon 2030-01-07 09:00 to Mon 2030-01-07 17:00 UTC (Mon 18:00 JST to Tue 02:00 JST)"),
        "{text}"
    );
}

#[test]
fn an_unknown_name_is_bad_input_and_gets_a_suggestion() {
    assert_fails(
        &["explain", "node", "ip-10-0-2-99", EXAMPLE],
        "",
        2,
        "no node ip-10-0-2-99 (did you mean ip-10-0-2-90?)",
    );
    assert_fails(&["explain", "nodepool", "genral", EXAMPLE], "", 2, "did you mean general?");
    assert_fails(&["explain", "po", "web-7d4b9-k2x8p", "-n", "other", EXAMPLE], "", 2, "no pod other/web-7d4b9-k2x8p");
    assert_fails(&["explain", "node", "n"], "", 1, "no file was given");
}

#[test]
fn a_file_in_place_of_the_name_is_pointed_out() {
    assert_fails(&["explain", "node", EXAMPLE], "", 2, "cluster.yaml: is a file; the name comes first");
}

#[test]
fn a_node_will_hold_the_daemons_that_it_lacks_now() {
    let no_moves =
        "{apiVersion: tenon.sh/v1alpha1, kind: NodePoolPolicy, metadata: {name: p}, spec: {evictionCost: 1000}}";
    let node = &explain("node", "ip-10-0-2-90", no_moves)["node"];
    let millicores = |when: &str| (node[when]["cpu"].as_f64().unwrap() * 3920.0).round();
    assert_eq!(["before", "after"].map(millicores), [3000.0, 3000.0 + 100.0]);
}
