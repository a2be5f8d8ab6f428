//! The `tenon` binary and other programs, run to their end.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

/// How a program ended.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// Its exit status, unless a signal ended it.
    pub status: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).expect("UTF-8"));
        Self { status: output.status.code(), stdout, stderr }
    }
}

/// Where the binary under test is.
pub fn binary() -> PathBuf {
    std::env::var_os("CARGO_BIN_EXE_tenon").expect("`cargo test` sets CARGO_BIN_EXE_tenon for the crate tenon").into()
}

/// The binary, which finds no cluster but one that the arguments name.
pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(binary());
    command.args(arguments).env_clear().env("KUBECONFIG", "/nonexistent");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Runs a [`command`] with this input.
pub fn run(command: &mut Command, stdin: impl AsRef<[u8]>) -> Outcome {
    let mut child = command.spawn().expect("the binary");
    // A refusal may come before the input is read.
    let _ = child.stdin.take().expect("a pipe").write_all(stdin.as_ref());
    child.wait_with_output().expect("its output").into()
}

/// Runs the binary with these arguments and this input.
pub fn tenon(arguments: &[&str], stdin: impl AsRef<[u8]>) -> Outcome {
    run(&mut command(arguments), stdin)
}

/// What the binary prints as JSON for these arguments and this input, whatever its exit status.
#[track_caller]
pub fn json_of(arguments: &[&str], stdin: &str) -> serde_json::Value {
    let outcome = tenon(&[arguments, &["-o", "json"]].concat(), stdin);
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"))
}

/// A program's standard output if it succeeds, and else all that it wrote.
pub fn result(output: std::io::Result<Output>) -> Result<String, String> {
    let Outcome { status, stdout, stderr } = output.expect("the program is on PATH; scripts/test installs it").into();
    if status == Some(0) { Ok(stdout) } else { Err(stdout + &stderr) }
}

/// The standard output of a program that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    result(command.output()).unwrap_or_else(|written| panic!("{written}"))
}
