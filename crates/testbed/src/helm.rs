//! Real Helm, and what it makes of the chart.

use std::process::Command;

use serde_json::Value;

use crate::documents;
use crate::program::{binary, result};

/// The chart's folder.
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/tenon");
/// Where the chart is installed. It is not Tenon's default, so that nothing can rely on that.
pub const NAMESPACE: &str = "autoscaling";

/// Helm with an environment that knows of no cluster and no user.
pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new("helm");
    command.args(arguments).env_clear().env("PATH", std::env::var_os("PATH").expect("a PATH"));
    command.env("HOME", binary().with_file_name("helm-home")).env("HELM_NAMESPACE", NAMESPACE);
    command
}

/// What `helm template` prints, or its complaint.
pub fn template(chart: &str, flags: &[&str]) -> Result<String, String> {
    result(command(&["template", "tenon", chart]).args(flags).output())
}

/// The objects of the chart with these values, for the kwok provider unless they say otherwise.
pub fn render(values: &str) -> Vec<Value> {
    documents(&template(CHART, &["--set", "provider=kwok", "--set", values]).unwrap())
}
