//! Real Helm, and what it makes of the chart.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/tenon");
pub const NAMESPACE: &str = "autoscaling";

/// Helm with an environment that knows of no cluster and no user.
pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new("helm");
    command.args(arguments).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("helm")).env("HELM_NAMESPACE", NAMESPACE);
    command
}

/// A program's standard output if it succeeds, and else all that it wrote.
pub fn result(output: std::io::Result<Output>) -> Result<String, String> {
    let output = output.expect("the program is on PATH; scripts/test installs it");
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
}

pub fn template(chart: &str, flags: &[&str]) -> Result<String, String> {
    result(command(&["template", "tenon", chart]).args(flags).output())
}

/// The objects of the chart with these values, for the kwok provider unless they say otherwise.
pub fn render(values: &str) -> Vec<Value> {
    documents(&template(CHART, &["--set", "provider=kwok", "--set", values]).unwrap())
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}
