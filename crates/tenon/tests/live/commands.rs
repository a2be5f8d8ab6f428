//! The commands beside an API server, kubectl and a terminal.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};
use tempfile::TempDir;
use tenon_testbed::program::tenon;
use tenon_testbed::{Options, World, documents};

const TENON: &str = env!("CARGO_BIN_EXE_tenon");
const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/cluster.yaml");
const STATE: &str = include_str!("../data/state.json");
const NOW: &str = "2030-01-05T09:00:00Z";

#[test]
fn explain_reads_a_live_cluster_as_it_does_its_snapshot_and_writes_nothing() {
    let bed = World::without_definitions(Options::default());
    bed.install_definitions(&["crds"]);
    let wanted = documents(&fs::read_to_string(EXAMPLE).unwrap())
        .into_iter()
        .filter(|it| it["kind"] == "NodePool" || it["kind"] == "Node");
    wanted.chain(documents(STATE)).for_each(|object| drop(bed.create(&object)));
    let kubeconfig = bed.kubeconfig();
    let cluster = ["--kubeconfig", kubeconfig.to_str().unwrap(), "--context", "testbed"];
    let snapshot = tenon(&[&["snapshot"], &cluster[..]].concat(), "").stdout;

    for (kind, name) in [("node", "ip-10-0-9-9"), ("node", "ip-10-0-1-14"), ("nodepool", "general")] {
        let question = ["explain", kind, name, "--now", NOW, "-o", "json"];
        let live = tenon(&[&question[..], &cluster].concat(), "");
        let answer: Value = serde_json::from_str(&live.stdout).unwrap_or_else(|_| panic!("{}", live.stderr));
        assert_eq!(answer["decisions"][0]["launches"], json!(["ip-10-0-1-14"]), "{answer}");
        assert_eq!(tenon(&[&question[..], &["-"]].concat(), &snapshot).stdout, live.stdout);
    }
    assert_eq!(bed.writes(), [Value::Null; 0]);
}

#[test]
fn a_terminal_gets_colour_and_progress_unless_they_are_declined() {
    let on_terminal = |prefix: &str, flags: &str| {
        let line = format!("{prefix} '{TENON}' plan '{EXAMPLE}' --replans 1 {flags}");
        let mut script = Command::new("script");
        script.args(["-qec", &line, "/dev/null"]).env("TERM", "xterm").env_remove("NO_COLOR").env_remove("CLICOLOR");
        let shown = String::from_utf8(script.output().unwrap().stdout).unwrap();
        assert!(shown.contains("Saves "), "{shown}");
        (shown.contains("\u{1b}[1m"), shown.contains("\rPlanning") && shown.contains("1 of 1"))
    };
    assert_eq!(on_terminal("", ""), (true, true));
    assert_eq!(on_terminal("NO_COLOR=1", "--quiet"), (false, false));
}

#[test]
fn kubectl_runs_it_as_a_plugin() {
    let folder = TempDir::new().unwrap();
    symlink(TENON, folder.path().join("kubectl-tenon")).unwrap();
    let path = format!("{}:{}", folder.path().display(), env::var("PATH").unwrap());
    let kubectl = |args: &[&str]| {
        let output = Command::new("kubectl").arg("tenon").args(args).env_clear().env("PATH", &path).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(kubectl(&["plan", "--help"]).contains("Usage: kubectl tenon plan "));
    let plan = ["plan", EXAMPLE, "--now", NOW, "-o", "json"];
    assert_eq!(kubectl(&plan), tenon(&plan, "").stdout);
}
