//! `tenon convert`: manifests of Karpenter's older APIs, as v1.

use std::io::{self, BufWriter, IsTerminal, Write};

use clap::ValueEnum;
use serde_json::json;
use tenon_api::convert::Identity;
use tenon_lint::{Finding, Manifest, Rewritten};

use crate::terminal::{self, Escaped};
use crate::{BAD_INPUT, Exit, check, files};

#[derive(Debug, clap::Args)]
#[command(mut_arg("inputs", |arg| {
    arg.required_unless_present("filename").help("JSON or YAML files, folders of them, or - for standard input")
}))]
pub struct Args {
    #[command(flatten)]
    files: files::Args,
    /// The form of the manifests
    #[arg(long, short, value_name = "FORMAT", default_value = "yaml")]
    output: Output,
    /// The nodes' IAM role, for node templates that name no instance profile [default: a placeholder]
    #[arg(long, value_name = "NAME")]
    role: Option<String>,
    /// Their instance profile, in place of a role
    #[arg(long, value_name = "NAME", conflicts_with = "role")]
    instance_profile: Option<String>,
    /// Write the result even if it is not fit to be applied, as with placeholders that a later step fills in
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Output {
    Yaml,
    Json,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let identity = args.role.map(Identity::Role).or(args.instance_profile.map(Identity::InstanceProfile));
    let files = check::load(&args.files)?;
    let Rewritten { manifests, errors, warnings, is_whole } =
        tenon_lint::rewrite(&files, &check::schemas()?, &identity.unwrap_or(Identity::Unknown));
    if !(errors.is_empty() || (args.force && is_whole)) {
        errors.iter().for_each(|error| say("error", error));
        terminal::write(if is_whole { "Nothing was written. Mend these, or pass --force.\n" } else { "" });
        return Err(Exit(BAD_INPUT).into());
    }
    if manifests.is_empty() {
        terminal::error("the input holds no Kubernetes object");
        return Err(Exit(BAD_INPUT).into());
    }
    match args.output {
        Output::Yaml => write_yaml(&manifests)?,
        Output::Json => {
            let items: Vec<_> = manifests.iter().map(|manifest| &manifest.object).collect();
            tenon_report::write_document(&json!({"apiVersion": "v1", "kind": "List", "items": items}), io::stdout())?;
        }
    }
    // On a terminal, the comments have just shown them.
    if args.output == Output::Json || !io::stdout().is_terminal() {
        manifests.iter().flat_map(|manifest| &manifest.notes).for_each(|note| say("note", note));
    }
    errors.iter().chain(&warnings).for_each(|warning| say("warning", warning));
    if !manifests.iter().any(|manifest| manifest.is_converted) {
        terminal::write("Nothing needed converting.\n");
    }
    Ok(())
}

fn write_yaml(manifests: &[Manifest]) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout());
    for manifest in manifests {
        writeln!(out, "---")?;
        manifest.notes.iter().try_for_each(|note| writeln!(out, "# {}", Escaped(note.detail())))?;
        out.write_all(manifest.to_yaml()?.as_bytes())?;
    }
    Ok(out.flush()?)
}

fn say(level: &str, finding: &Finding) {
    terminal::write(&format!("{level}: {}: {}\n", Escaped(finding.place()), Escaped(finding.detail())));
}
