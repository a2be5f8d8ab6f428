//! The `tenon` binary on files: its flags, streams and exit statuses.

mod clouds;
mod explain;
mod figures;
mod habits;
mod manual;
mod protections;
mod what_if;

use serde_json::{Value, json};
use tenon_testbed::program::{command, run, tenon};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/cluster.yaml");
const NOW: &str = "2030-01-05T09:00:00Z";
const DEPLOYMENT: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: new}
spec: {replicas: 3, template: {spec: {containers: [{resources: {requests: {cpu: 1, memory: 1Gi}}}]}}}
";

#[track_caller]
fn plan(args: &[&str], stdin: &str) -> Value {
    let outcome = tenon(&[&["plan", "--now", NOW, "-o", "json"], args].concat(), stdin);
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[track_caller]
fn assert_fails(args: &[&str], stdin: &str, status: i32, message: &str) {
    let outcome = tenon(args, stdin);
    assert_eq!((outcome.status, &*outcome.stdout), (Some(status), ""), "{}", outcome.stderr);
    assert!(outcome.stderr.contains(message), "{}", outcome.stderr);
}

fn cost(plan: &Value, which: &str) -> f64 {
    plan["hourlyCost"][which].as_f64().unwrap()
}

fn example() -> String {
    std::fs::read_to_string(EXAMPLE).unwrap()
}

#[test]
fn the_example_gets_cheaper_however_it_is_read() {
    let from_file = plan(&[EXAMPLE], "");
    assert!(cost(&from_file, "after") < cost(&from_file, "before"));
    assert_eq!(plan(&["-", "--threads", "1"], &example().replace('\n', "\r\n")), from_file);
}

#[test]
fn text_in_a_pipe_has_no_colour() {
    let outcome = tenon(&["plan", EXAMPLE], "");
    assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""));
    assert!(outcome.stdout.contains('$') && !outcome.stdout.contains('\u{1b}'), "{}", outcome.stdout);
}

#[test]
fn a_flag_beats_a_policy_which_beats_the_default() {
    let dear = "apiVersion: tenon.sh/v1alpha1\nkind: NodePoolPolicy\nmetadata: {name: p}\nspec: {evictionCost: 1000}";
    let evictions = |args: &[&str]| plan(args, dear)["evictions"].as_u64().unwrap();
    assert!(evictions(&[EXAMPLE]) > 0);
    assert_eq!(evictions(&[EXAMPLE, "-"]), 0);
    assert!(evictions(&[EXAMPLE, "-", "--eviction-cost", "0", "--min-saving", "0"]) > 0);
}

#[test]
fn the_fullest_node_shows_its_limits_and_the_price_of_headroom() {
    let node = "apiVersion: v1\nkind: Node\nmetadata: {name: n, labels: {karpenter.sh/nodepool: general}}
status: {allocatable: {cpu: 10, memory: 10Gi, pods: 9}, conditions: [{type: Ready, status: 'True'}]}";
    let pod = |name, resources| {
        let spec = format!("{{nodeName: n, containers: [{{resources: {resources}}}]}}");
        format!("\n---\napiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\nspec: {spec}")
    };
    let pool = example().split("\n---\n").find(|object| object.contains("kind: NodePool\n")).unwrap().to_owned();
    let bursty = pod("bursty", "{requests: {cpu: 8, memory: 1Gi}, limits: {cpu: 30, memory: 20Gi}}");
    let input = format!("{pool}\n---\n{node}{bursty}{}", pod("unlimited", "{requests: {cpu: 2}}"));

    let plan = plan(&["-"], &input);

    let cpu = json!({"requests": 1.0, "limits": 3.2, "podsWithoutLimit": 1});
    let memory = json!({"requests": 0.1, "limits": 2.0, "podsWithoutLimit": 1});
    assert_eq!(plan["crowding"]["fullestNodes"], json!([{"node": "n", "pods": 2, "cpu": cpu, "memory": memory}]));
    let estimate = |field: &str| plan["crowding"]["headroomEstimate"][field].as_f64().unwrap();
    assert_eq!((estimate("tightNodes"), estimate("hourlyCost")), (1.0, 0.0), "a full node loses no pod");
    assert!(cost(&plan, "after") > 0.0);
    assert!((estimate("hourlyCostInTheEnd") / cost(&plan, "after") - 5.0 / 95.0).abs() < 1e-6);
}

#[test]
fn headroom_is_left_free_on_new_nodes() {
    let plan = plan(&["-", "--headroom", "cpu=40%"], DEPLOYMENT);
    let fullest = plan["crowding"]["fullestNodes"].as_array().unwrap();
    assert!(!fullest.is_empty() && fullest.iter().all(|node| node["cpu"]["requests"].as_f64() <= Some(0.6)), "{plan}");
}

#[test]
fn a_manifest_alone_is_provisioned_in_the_chosen_region() {
    let plan = plan(&["-", "--region", "eu-west-1"], DEPLOYMENT);
    assert_eq!(plan["moves"].as_array().unwrap().len(), 3);
    assert!(plan["launch"][0]["zone"].as_str().unwrap().starts_with("eu-west-1"));
}

#[test]
fn a_malformed_pod_pins_its_node_and_the_plan_goes_on() {
    let node = plan(&[EXAMPLE], "")["remove"][0]["node"].clone();
    let pod = format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: odd}}\nspec: {{nodeName: {node}, containers: 3}}");
    let pinned = plan(&[EXAMPLE, "-"], &pod);
    let kept = pinned["kept"].as_array().unwrap().iter().find(|kept| kept["node"] == node).unwrap();
    assert_eq!(kept["reason"], "MalformedPod");
    let warning = tenon(&["plan", EXAMPLE, "-"], &pod).stderr;
    assert!(warning.starts_with("warning: standard input: Pod default/odd: spec.containers: "), "{warning}");
}

#[test]
fn many_warnings_are_cut_short() {
    let pod = |n| format!("---\napiVersion: v1\nkind: Pod\nmetadata: {{name: p{n}}}\n");
    let stderr = tenon(&["plan", "-"], (0..50).map(pod).collect::<String>()).stderr;
    assert_eq!(stderr.lines().count(), 21);
    assert!(stderr.contains("warning: 30 more not shown\n"), "{stderr}");
}

#[test]
fn bad_input_and_usage_exit_with_2() {
    let bad_pool = example().replace("consolidateAfter: 1m", "consolidateAfter: 1d");
    let message = "error: standard input: NodePool general: spec.disruption.consolidateAfter: \"1d\" is not a duration";
    assert_fails(&["plan", "-"], &bad_pool, 2, message);
    assert_fails(&["plan", "absent.json"], "", 2, "error: absent.json: ");
    assert_fails(&["plan", "-"], "", 2, "error: standard input: is empty");
    assert_fails(&["plan", EXAMPLE, "--instance-types", EXAMPLE], "", 2, "cluster.yaml: ");
    assert_fails(&["plan", EXAMPLE, "--min-saving", "5"], "", 2, "a percentage such as 5%");
    assert_fails(&["plan", EXAMPLE, "--eviction-cost", "-1"], "", 2, "\"-1\" is not dollars from 0");
    assert_fails(&["plan", EXAMPLE, "--headroom", "memory=2"], "", 2, "memory: \"2\" is not from 1Mi");
    assert_fails(&["plan", EXAMPLE, "--feature-gates", "SpotToSpotConsolidation=nope"], "", 2, "true or false");
    assert_fails(&["plan", EXAMPLE, "--context", "prod"], "", 2, "cannot be used with");
    assert_fails(&["plan", "-", "--region", "moon-1"], DEPLOYMENT, 2, "error: --region: ");
}

#[test]
fn a_missing_cluster_exits_with_1() {
    assert_fails(&["plan"], "", 1, "no file was given");
    assert_fails(&["snapshot"], "", 1, "error: ");
}

#[test]
fn input_cannot_steer_or_flood_the_terminal() {
    let name = format!("\\e[2J\\n{}", "x".repeat(5000));
    let node = format!("apiVersion: v1\nkind: Node\nmetadata: {{name: \"{name}\"}}\nspec: {{taints: 1}}");
    let stderr = tenon(&["plan", "-"], &node).stderr;
    assert!(stderr.starts_with("error: standard input: Node \\u{1b}[2J\\nxxx"), "{stderr}");
    assert!(stderr.len() < 1100 && stderr.contains("spec.taints"), "{stderr}");
}

#[test]
fn the_schedulers_default_spread_holds_for_pods_that_have_none() {
    let service = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/new-service.yaml");
    let config = "podTopologySpread: {defaultConstraints: \
        [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}";
    let replicas = std::fs::read_to_string(service).unwrap().replace("kind: Deployment", "kind: StatefulSet");
    let launches = |flags: &[&str]| {
        plan(&[&["-", "--node-cost", "1"], flags].concat(), &replicas)["launch"].as_array().unwrap().len()
    };
    assert!(launches(&[]) == 1 && launches(&["--scheduler-config", config]) >= 3);
    assert_fails(&["plan", service, "--scheduler-config", "podTopologySpread: 1"], "", 2, "--scheduler-config");
}
