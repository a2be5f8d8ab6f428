//! The manual against the command line's definition. `tests/cli` runs those of its commands that need no cluster.

mod commands;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use crate::Cli;

#[test]
fn every_command_in_the_manual_parses() {
    let shown = commands::shown();
    assert!(shown.len() > 30, "only {} were found", shown.len());
    let fault = |command: &commands::Shown| {
        let error = Cli::try_parse_from(["tenon"].into_iter().chain(command.args.iter().map(String::as_str))).err()?;
        let is_answer = matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion);
        (!is_answer).then(|| format!("{}\n{error}", command.place))
    };
    let faults: Vec<String> = shown.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_manual_names_every_subcommand_and_flag() {
    let manual: String = commands::pages().into_iter().map(|(_, text)| text).collect();
    let goes_on = |rest: &str| rest.starts_with(|c: char| c == '-' || c.is_alphanumeric());
    let is_named = |name: &str| manual.match_indices(name).any(|(at, _)| !goes_on(&manual[at + name.len()..]));
    let mut missing = Vec::new();
    for command in Cli::command().get_subcommands() {
        let flags = command.get_arguments().filter(|arg| !arg.is_hide_set()).filter_map(|arg| arg.get_long());
        let names = flags.map(|flag| format!("--{flag}")).chain([format!("tenon {}", command.get_name())]);
        missing.extend(names.filter(|name| !is_named(name)).map(|name| format!("{}: {name}", command.get_name())));
    }
    assert_eq!(missing, [""; 0]);
}

#[test]
fn the_definition_is_consistent() {
    Cli::command().debug_assert();
}
