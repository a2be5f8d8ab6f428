//! `tenon check`: find mistakes in manifests, or in a live cluster's objects.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use serde_json::json;
use tenon_api::File;
use tenon_lint::{Finding, Market, Report, Rule, Schemas, Severity};
use tenon_live::Definitions;

use crate::terminal::{self, Escaped};
use crate::{Exit, Output, cluster, files, source};

#[derive(Debug, clap::Args)]
#[command(mut_group("files", |files| files.conflicts_with("cluster")))]
pub struct Args {
    #[command(flatten)]
    files: files::Args,
    /// The form of the findings
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Output,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Rules to pass over
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(Rule::ALL.iter().map(|rule| rule.name())))]
    ignore: Vec<String>,
    /// Instance types, from `tenon catalog` or in the kwok provider's format [default: the embedded EC2 catalog]
    #[arg(long, value_name = "FILE")]
    instance_types: Option<PathBuf>,
    #[command(flatten)]
    cluster: cluster::Args,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let catalog = args.instance_types.as_deref().map(source::read_catalog).transpose()?;
    let market = catalog.map_or(Market::Ec2, |catalog| Market::Given(Box::new(catalog)));
    let is_live = args.files.is_empty();
    let files = if is_live { vec![live_objects(args.cluster)?] } else { load(&args.files)? };

    let Report { objects, mut findings, notes } = tenon_lint::check(&files, &schemas()?, &market);
    terminal::warnings(&notes);
    findings.retain(|finding| !args.ignore.iter().any(|name| name == finding.rule.name()));
    findings.iter_mut().for_each(|finding| finding.line = finding.line.filter(|_| !is_live));
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let warnings = findings.len() - errors;
    let written = match args.output {
        Output::Text => write_text(&findings).inspect(|()| {
            let counts = [(errors, "error"), (warnings, "warning"), (objects, "object")];
            let [errors, warnings, objects] = counts.map(|(count, noun)| tenon_lint::counted(count, noun));
            terminal::write(&format!("{errors} and {warnings} in {objects}\n"));
        }),
        Output::Json => {
            let report =
                json!({"version": 1, "objects": objects, "errors": errors, "warnings": warnings, "findings": findings});
            tenon_report::write_document(&report, io::stdout())
        }
    };
    // The verdict stands even if nobody reads the findings.
    if errors > 0 || (args.strict && warnings > 0) { Err(Exit(1).into()) } else { Ok(written?) }
}

pub fn load(given: &files::Args) -> anyhow::Result<Vec<File>> {
    let files = given.paths().map(File::load).collect::<Result<Vec<_>, _>>()?;
    Ok(files.into_iter().flatten().collect())
}

/// The schemas of the definitions that `tenon crds` writes.
pub fn schemas() -> anyhow::Result<Schemas> {
    Ok(Schemas::parse(&(Definitions::Karpenter.to_yaml()? + &Definitions::Tenon.to_yaml()?))?)
}

fn live_objects(args: cluster::Args) -> anyhow::Result<File> {
    let mut text = String::new();
    let listed = cluster::list(args, |resource, json| {
        let (version, kind) = (resource.api_version, resource.kind_name);
        text += &format!("{{\"apiVersion\": \"{version}\", \"kind\": \"{kind}List\", \"items\": [{json}]}}\n");
        Ok(())
    });
    listed.context("no file was given, and the live cluster cannot be read")?;
    Ok(File { name: "the cluster".into(), text })
}

fn write_text(findings: &[Finding]) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout());
    findings.iter().try_for_each(|finding| writeln!(out, "{}", Escaped(finding)))?;
    out.flush()
}
