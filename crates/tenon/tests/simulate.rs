//! `tenon simulate`, from outside.

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");
/// Each replica takes a spot node of its own, at $1 an hour.
const FILES: [(&str, &str); 4] = [
    (
        "web.yaml",
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n\
         spec: {replicas: 2, template: {spec: {containers: [{resources: {requests: {cpu: 3}}}]}}}",
    ),
    (
        "types.json",
        r#"[{"name": "box", "architecture": "amd64", "operatingSystems": ["linux"],
            "resources": {"cpu": "4", "memory": "16Gi", "pods": "20"},
            "offerings": [{"Price": 1, "Available": true, "Requirements": [
              {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot"]},
              {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["a"]}]}]}]"#,
    ),
    ("peak.csv", "at,deployment,replicas\n10m,web,5\n30m,web,1\n"),
    ("hold.yaml", "apiVersion: tenon.sh/v1alpha1\nkind: NodePoolPolicy\nmetadata: {name: p}\nspec: {mode: Observe}"),
];
const PEAK: &str = "web.yaml --instance-types types.json --timeline peak.csv --for 2h";

/// Runs in a folder that has [`FILES`], and finds no cluster whatever the machine has.
fn simulate(args: &str) -> Output {
    let folder = TempDir::new().unwrap();
    FILES.into_iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
    command.arg("simulate").args(args.split_whitespace().map(|arg| arg.replace("EXAMPLES", EXAMPLES)));
    command.current_dir(&folder).env_clear().env("KUBECONFIG", "/nonexistent").output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

#[track_caller]
fn json(args: &str) -> Value {
    let output = simulate(&format!("{args} --output json"));
    assert!(output.status.success(), "{}", text(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn the_fleet_follows_a_timeline() {
    let result = json(PEAK);
    let figures = ["version", "seconds", "nodesBefore", "nodesLaunched", "nodesAfter", "podRestarts", "missingAtEnd"];
    assert_eq!(figures.map(|key| result[key].as_u64().unwrap()), [1, 7200, 0, 5, 1, 0, 0]);
    assert_eq!((&result["costAfter"], &result["start"]), (&1.0.into(), &"2026-01-05T00:00:00Z".into()));
    // Two nodes for 10 minutes, five for 20 and one for 90 make $1.75; the four spare ones then linger.
    assert!((1.75..3.0).contains(&result["costMean"].as_f64().unwrap()), "{}", result["costMean"]);
    assert!(result["notes"][0].as_str().unwrap().contains("assumes NodePool tenon-default"));
}

#[test]
fn the_result_has_every_documented_figure() {
    let result = json(PEAK);
    let keys = "floor floorAfter costBefore secondsToHalfTheSaving secondsTo80PercentOfTheSaving secondsToAllReady
        missingReplicaSeconds outageSeconds mostNodesDraining podsLostWithNode fullestNodeCpu series comparisons seed";
    assert_eq!(keys.split_whitespace().find(|key| result.get(key).is_none()), None);
}

#[test]
fn the_flags_reach_the_simulated_world() {
    let ready_after = |flags| json(&format!("{PEAK} {flags}"))["secondsToAllReady"].as_i64().unwrap();
    let later = ready_after("--node-boot 2m --pod-start 1m") - ready_after("");
    assert!((later - (90 + 55)).abs() <= 2, "{later}");
    assert_eq!(json(&format!("{PEAK} --now 2030-05-06T07:08:00Z"))["start"], "2030-05-06T07:08:00Z");
}

#[test]
fn a_comparison_is_the_run_that_its_settings_would_give() {
    let result = json(&format!("{PEAK} --compare hold.yaml --compare mode=Observe"));
    let alone = json(&format!("{PEAK} --mode Observe"));
    assert_eq!((&result["series"], &alone["nodesAfter"]), (&json(PEAK)["series"], &5.into()));
    for (comparison, name) in result["comparisons"].as_array().unwrap().iter().zip(["hold.yaml", "mode=Observe"]) {
        assert_eq!((&comparison["name"], &comparison["series"]), (&name.into(), &alone["series"]));
    }
}

#[test]
fn the_text_says_what_a_comparison_costs() {
    let args = format!("{PEAK} --compare hold.yaml --compare payback=23h");
    let result = json(&args);
    let daily = 24.0 * (result["comparisons"][0]["costMean"].as_f64().unwrap() - result["costMean"].as_f64().unwrap());
    let expected = format!(
        "  \"hold.yaml\" costs ${daily:.2} a day more and restarts as many pods.\n  \"payback=23h\" costs the same and"
    );
    let output = simulate(&args);
    assert!(text(&output.stdout).contains(&expected), "{}", text(&output.stdout));
}

#[test]
fn inline_settings_beat_the_flags_and_keep_the_rest_of_them() {
    let result = json(&format!("{PEAK} --mode Observe --compare mode=Active --compare payback=1h"));
    assert_eq!([0, 1].map(|index| result["comparisons"][index]["nodesAfter"].as_u64()), [Some(1), Some(5)]);
    let beaten = simulate(&format!("{PEAK} --mode Active --compare hold.yaml"));
    assert!(text(&beaten.stderr).starts_with("warning: --compare hold.yaml: changes no pool's settings"));
}

#[test]
fn chance_depends_only_on_the_seed() {
    let run = |flags, seed| json(&format!("web.yaml --instance-types types.json --for 3d {flags} --seed {seed}"));
    for (flags, figure) in [("--spot-price-wander 10%", "costMean"), ("--spot-interruptions 100%", "interruptions")] {
        let first = run(flags, 1);
        assert!(first == run(flags, 1), "{flags}");
        assert!(first["series"] != run(flags, 2)["series"], "{flags}");
        assert_ne!(first[figure], run("", 1)[figure]);
    }
}

#[test]
fn the_built_in_day_starts_from_a_running_cluster_and_is_the_same_each_time() {
    let day = json("--for 20m");
    assert!(day == json("--for 20m"));
    assert!(day["nodesBefore"].as_u64() > Some(0) && day["secondsToAllReady"] == 0);
    assert_eq!(day["comparisons"][0]["name"], "no calming");
}

#[test]
fn the_example_runs_and_shows_a_table_a_picture_and_its_progress() {
    let example = "EXAMPLES/cluster.yaml --timeline EXAMPLES/timeline.yaml --for 20m";
    let output = simulate(example);
    assert_eq!(text(&output.stderr), "simulated 25%\nsimulated 50%\nsimulated 75%\nsimulated 100%\n");
    for part in [
        "Simulated 20m from",
        "Mean cost",
        "$0 │████",
        "From 4 nodes at $",
        "Not ready at the end: 1 replica of analytics/recommender.",
    ] {
        assert!(text(&output.stdout).contains(part), "{part} is not in\n{}", text(&output.stdout));
    }
    assert_eq!(text(&simulate(&format!("{PEAK} --quiet")).stderr), "");
}

#[test]
fn bad_input_ends_with_status_2_and_its_cause() {
    for (args, cause) in [
        ("web.yaml --for 91d", "beyond the limit of 90 days"),
        ("web.yaml --for 0", "less than a second"),
        ("web.yaml --spot-price-wander 100%", "less than 100%"),
        ("web.yaml --timeline none.json", "none.json: No such file"),
        ("hold.yaml --timeline peak.csv", "peak.csv: line 2: deployment: the inputs have no Deployment \"web\""),
        ("web.yaml --compare paybak=1h", "paybak: not a setting (did you mean payback?)"),
        ("web.yaml --compare web.yaml", "web.yaml: holds a Deployment, but --compare takes only NodePoolPolicies"),
    ] {
        let output = simulate(args);
        assert_eq!((output.status.code(), text(&output.stdout)), (Some(2), ""), "{args}");
        assert!(text(&output.stderr).contains(cause), "{args}: {}", text(&output.stderr));
    }
}
