//! Figures and advice that could be shown to a manager.

use serde_json::{Value, json};
use tenon_testbed::program::{json_of, tenon};

use crate::{EXAMPLE, NOW, cost, plan};

fn object(kind: &str, name: &str, field: &str, body: Value) -> String {
    format!(
        "---\n{}\n",
        json!({"apiVersion": "tenon.sh/v1alpha1", "kind": kind, "metadata": {"name": name}, field: body})
    )
}

fn text(args: &[&str], stdin: &str) -> String {
    let outcome = tenon(&[args, &["--now", NOW]].concat(), stdin);
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    outcome.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn every_total_includes_a_savings_plan() {
    let listed = cost(&plan(&[EXAMPLE], ""), "before");
    let agreement = object(
        "PriceAgreement",
        "a",
        "spec",
        json!({"savingsPlans": [{"hourlyCommitment": "0.4", "discount": "20%"}]}),
    );
    let committed = plan(&[EXAMPLE, "-"], &agreement);
    // It pays $0.40 for nodes that list at $0.50.
    assert!(
        (cost(&committed, "before") - (listed - 0.1)).abs() < 1e-6 && cost(&committed, "lowerBound") >= 0.4,
        "{committed}"
    );
    let run = json_of(&["simulate", EXAMPLE, "-", "--for=1h", "-q"], &agreement);
    assert!((run["costBefore"].as_f64().unwrap() - (listed - 0.1)).abs() < 1e-6);
    assert!((0.4..=run["costAfter"].as_f64().unwrap()).contains(&run["floorAfter"].as_f64().unwrap()), "{run}");
    let status = json_of(&["status", EXAMPLE, "-"], &agreement);
    assert!((status["fleet"]["hourlyCost"].as_f64().unwrap() - (listed - 0.1)).abs() < 1e-6);
}

#[test]
fn a_plan_drains_nothing_that_the_loop_would_only_observe_and_says_what_that_costs() {
    for idle in [
        object("NodePoolPolicy", "p", "spec", json!({"mode": "Observe"})),
        object("NodePoolState", "pause.tenon.sh", "state", json!({})),
    ] {
        let held = plan(&[EXAMPLE, "-", "--replans=3"], &idle);
        assert_eq!([&held["remove"], &held["ranking"]["obstacles"][0]["name"]], [&json!([]), &json!("Observed")]);
        assert_eq!(plan(&[EXAMPLE, "-", "--mode=Active"], &idle)["remove"], plan(&[EXAMPLE], "")["remove"]);
        assert!(text(&["status", EXAMPLE, "-"], &idle).contains(" Held "));
    }
}

#[test]
fn a_plan_goes_on_from_where_the_running_steps_end() {
    let whole = plan(&[EXAMPLE], "");
    let steps = whole["steps"].as_array().unwrap();
    let first = steps.iter().position(|step| step["remove"].is_string() && step["launch"] == json!([])).unwrap();
    let (node, moves) = (steps[first]["remove"].as_str().unwrap(), whole["moves"].as_array().unwrap());
    let moves = Vec::from_iter(moves.iter().filter(|it| it["step"] == first).map(|it| json!([it["pod"], it["to"]])));
    let state = object("NodePoolState", "general", "state", json!({"steps": {node: {"node": node, "moves": moves}}}));

    let rest = plan(&[EXAMPLE, "-"], &state);

    assert_eq!([&rest["remove"][0]["node"], &rest["remove"][0]["reason"]], [node, "Deleting"]);
    assert_eq!(cost(&rest, "before"), cost(&whole, "before"));
    assert!(cost(&rest, "after") <= 1.01 * cost(&whole, "after"));
}

#[test]
fn the_status_looks_past_waits_and_past_a_budget_that_steps_use_up() {
    let status = |flags: &[&str], stdin: &str| json_of(&[&["status", "-", "--now", NOW], flags].concat(), stdin);
    let born = format!("kind: Node\nmetadata:\n  creationTimestamp: {NOW}\n");
    let example = crate::example().replace("kind: Node\nmetadata:\n", &born);
    let floor = |status: &Value| status["plan"]["hourlyFloor"].as_f64().unwrap();
    let (free, young) = (status(&[], &crate::example()), status(&[], &example));
    assert!(young["plan"] == free["plan"] && young["pools"][0]["blocked"] != free["pools"][0]["blocked"], "{young}");

    let step = |node: &str| json!({"node": node, "moves": []});
    let steps = json!({"steps": {"ip-10-0-1-14": step("ip-10-0-1-14"), "ip-10-0-2-33": step("ip-10-0-2-33")}});
    let mid_wave =
        status(&[], &format!("{}\n{}", crate::example(), object("NodePoolState", "general", "state", steps)));
    assert!(mid_wave["pools"][0]["blocked"]["Budget"].is_u64() && floor(&mid_wave) < 1.1 * floor(&free), "{mid_wave}");
}

#[test]
fn spot_is_advised_by_pool_and_never_for_stateful_pods() {
    let set = |kind: &str| {
        let spec = json!({"nodeSelector": {"karpenter.sh/nodepool": "db"}, "containers": [{"resources": {"requests": {"cpu": 3}}}]});
        let requirements = json!([{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}]);
        let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
        let pool = json!({"template": {"spec": {"nodeClassRef": class, "requirements": requirements}}});
        let pool =
            json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "db"}, "spec": pool});
        format!(
            "{pool}\n{}",
            json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "db"}, "spec": {"template": {"spec": spec}}})
        )
    };
    let advises = |kind| text(&["plan", "-"], &set(kind)).contains("Allow spot in NodePool db");
    assert_eq!(["Deployment", "StatefulSet"].map(advises), [true, false]);
    assert_eq!(
        plan(&["-", "--allow=spot:db"], &set("StatefulSet"))["whatIf"]["changes"],
        json!(["Allow spot in NodePool db"])
    );
    crate::assert_fails(&["plan", "-", "--allow=spot:bd"], &set("StatefulSet"), 2, "there is no NodePool bd");
}

#[test]
fn headroom_is_not_advised_where_it_is_set() {
    let advises = |flags: &[&str]| {
        let full = crate::DEPLOYMENT.replace("replicas: 3", "replicas: 300");
        text(&[&["plan", "-"], flags].concat(), &full).contains("--headroom 5%")
    };
    assert_eq!([advises(&[]), advises(&["--headroom=10%"])], [true, false]);
}

#[test]
fn a_simulation_names_the_workloads_that_were_down() {
    let report = text(&["simulate", "-", "--for=10m", "-q"], crate::DEPLOYMENT);
    assert!(report.contains("No ready replica: default/new ("), "{report}");
}

#[test]
fn check_gives_no_advice_that_is_taken_or_wrong_and_names_the_field_as_written() {
    let check = |spec: Value| {
        let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
        let mut pool =
            json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "p"}, "spec": spec});
        pool["spec"]["template"]["spec"]["nodeClassRef"] = class;
        let family = json!([{"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": ["g4ad"]}]);
        let requirements = &mut pool["spec"]["template"]["spec"]["requirements"];
        *requirements = if requirements.is_null() { json!([]) } else { family };
        tenon(&["check", "-"], pool.to_string())
    };
    let window = |nodes, schedule, duration| json!({"nodes": nodes, "schedule": schedule, "duration": duration});
    let budgets = json!([window("10%", "0,30 * * * *", "1m"), window("0", "1,31 * * * *", "29m")]);
    assert!(!check(json!({"disruption": {"consolidateAfter": "0s", "budgets": budgets}})).stdout.contains("budget"));
    assert_eq!(check(json!({"template": {"spec": {"requirements": true}}})).status, Some(0));
    assert!(check(json!({"limits": {"gpu": 4}})).stdout.contains("spec.limits.gpu: no node has a resource \"gpu\""));
    let old = "{apiVersion: karpenter.sh/v1alpha5, kind: Provisioner, metadata: {name: p}, spec: {ttlSecondsUntilExpired: 1800, providerRef: {name: d}}}";
    assert!(tenon(&["check", "-"], old).stdout.contains("spec.ttlSecondsUntilExpired: nodes expire after 30m"));
}
