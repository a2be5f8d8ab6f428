//! The `tenon` binary on files: its flags, streams and exit statuses.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/cluster.yaml");
const NOW: &str = "2030-01-05T09:00:00Z";
const DEPLOYMENT: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: new}
spec: {replicas: 3, template: {spec: {containers: [{resources: {requests: {cpu: 1, memory: 1Gi}}}]}}}
";

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

/// The binary, which finds no cluster whatever the machine has.
fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
    command.args(args).env_clear().env("KUBECONFIG", "/nonexistent");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn tenon(args: &[&str], stdin: &str) -> Outcome {
    let mut child = command(args).spawn().unwrap();
    // A refusal may come before the input is read.
    let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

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
    let stderr = tenon(&["plan", "-"], &(0..50).map(pod).collect::<String>()).stderr;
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
fn a_closed_pipe_is_no_error() {
    for format in ["text", "json"] {
        let mut child = command(&["plan", "-", "-o", format]).spawn().unwrap();
        drop(child.stdout.take());
        child.stdin.take().unwrap().write_all(DEPLOYMENT.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
    }
}
