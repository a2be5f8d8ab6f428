//! The commands of the README and the manual that need no cluster, really run.

#[path = "../../src/manual/commands.rs"]
mod commands;

use std::collections::BTreeSet;

use crate::{command, run};

/// These read files, and the live cluster if they are given none.
const READERS: [&str; 5] = ["plan", "explain", "simulate", "check", "convert"];
const SELF_CONTAINED: [&str; 3] = ["crds", "completions", "--version"];
const FILE_ENDINGS: [&str; 5] = [".json", ".yaml", ".yml", ".csv", "/"];

#[test]
fn every_command_that_needs_no_cluster_runs() {
    let all = commands::shown();
    let (mut seen, mut subcommands, mut faults) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for shown in all.iter().filter(|shown| can_run(&shown.args) && seen.insert(&shown.args)) {
        let args = shortened(shown.args.iter().map(String::as_str).collect());
        let outcome = run(command(&args).current_dir(commands::root()), "");
        let expected = shown.place.split_once("# exits with ").map_or(0, |(_, rest)| rest[..1].parse().unwrap());
        if outcome.status != Some(expected) {
            faults.push(format!("{}\nended with {:?}: {}", shown.place, outcome.status, outcome.stderr));
        }
        subcommands.insert(args[0].to_owned());
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(["plan", "explain", "simulate", "crds", "completions"].iter().all(|name| subcommands.contains(*name)));
}

/// A whole simulated day takes minutes in a debug build.
fn shortened(mut args: Vec<&str>) -> Vec<&str> {
    match args.iter().position(|arg| *arg == "--for") {
        Some(at) => args[at + 1] = "10m",
        None if args[0] == "simulate" => args.extend(["--for", "10m"]),
        None => {}
    }
    args
}

fn can_run(args: &[String]) -> bool {
    let Some(subcommand) = args.first().map(String::as_str) else { return false };
    let is_example = |arg: &String| arg.starts_with("examples/");
    let is_users_own = |arg: &String| {
        ["-", "--context", "--kubeconfig"].contains(&&**arg) || FILE_ENDINGS.iter().any(|ending| arg.ends_with(ending))
    };
    let has_input = subcommand == "simulate" || args.iter().any(is_example);
    let is_complete = args.iter().all(|arg| is_example(arg) || !is_users_own(arg));
    SELF_CONTAINED.contains(&subcommand) || READERS.contains(&subcommand) && has_input && is_complete
}
