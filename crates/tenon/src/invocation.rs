//! Reads the command line, in the forms that users of kubectl and Helm bring along.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ContextValue};
use clap::{Arg, CommandFactory, FromArgMatches};

use crate::Cli;

/// Ends the process on bad usage, and after the help.
pub fn parse() -> Cli {
    let mut words: Vec<OsString> = env::args_os().collect();
    // kubectl runs a program called `kubectl-tenon` for `kubectl tenon`, and the help should say the latter.
    let is_plugin = |program: &&mut OsString| Path::new(program).file_stem().is_some_and(|it| it == "kubectl-tenon");
    if let Some(program) = words.first_mut().filter(is_plugin) {
        *program = "kubectl tenon".into();
    }
    if let Some(word) = words.get_mut(1).filter(|word| *word == "version") {
        *word = "--version".into();
    }
    let command = Cli::command().mut_subcommands(|command| command.mut_args(without_empty_variable));
    let matches = command.clone().try_get_matches_from(&words).unwrap_or_else(|error| {
        command.get_matches_from(with_kind_and_name_apart(words, &error).unwrap_or_else(|| error.exit()))
    });
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// Charts render a setting that is not given as an empty variable.
fn without_empty_variable(flag: Arg) -> Arg {
    let is_empty = flag.get_env().and_then(env::var_os).is_some_and(|value| value.is_empty());
    if is_empty { flag.env(None) } else { flag }
}

/// `kubectl get -o name` prints `node/NAME` and `nodepool.karpenter.sh/NAME`. Only the parser knows which word stands
/// for the kind, so this goes by its refusal.
fn with_kind_and_name_apart(mut words: Vec<OsString>, refusal: &clap::Error) -> Option<Vec<OsString>> {
    let told = |what| match refusal.get(what) {
        Some(ContextValue::String(text)) => Some(text.as_str()),
        _ => None,
    };
    let given = told(ContextKind::InvalidValue).filter(|_| told(ContextKind::InvalidArg) == Some("<KIND>"))?;
    let (kind, name) = given.split_once('/')?;
    let at = words.iter().position(|word| word == given)?;
    words.splice(at..=at, [kind.trim_end_matches(".karpenter.sh"), name].map(OsString::from));
    Some(words)
}
