//! `tenon preflight`: whether taking over from Karpenter, or running beside it, is safe.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;
use tenon_admin::preflight::{self, Finding, Level, Report};
use tenon_api::Input;
use tenon_explain::{Case, Risks, Study};
use tenon_live::{Client, block_on};
use tenon_model::Request;

use crate::source::{self, Subject};
use crate::terminal::Escaped;
use crate::{Exit, Output, cluster, settings};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How the findings are written
    #[arg(short, long, default_value = "text")]
    output: Output,
    #[command(flatten)]
    cluster: cluster::Args,
    #[command(flatten)]
    prices: source::Prices,
    #[command(flatten)]
    settings: settings::Args,
}

/// The findings, and the risks of what Tenon would do first.
#[derive(Serialize)]
struct Document {
    #[serde(flatten)]
    report: Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    risks: Option<Risks>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (connection, now) = (args.cluster.clone().connection(), Timestamp::now());
    let is_beside = args.prices.beside_karpenter;
    let mut report = block_on(async { preflight::run(&Client::connect(&connection).await?, is_beside, now).await })?;
    let study = args.study(now);
    report.extend([planned(&study)]);
    let document = Document { report, risks: study.ok().map(|study| study.risks()) };
    let written = match args.output {
        Output::Text => write_text(&document, is_beside, &mut anstream::stdout()),
        Output::Json => tenon_report::write_document(&document, io::stdout()),
    };
    // A reader that stops early must not turn an unsafe cluster into a success.
    if document.report.safe { Ok(written?) } else { Err(Exit(1).into()) }
}

impl Args {
    fn study(&self, now: Timestamp) -> anyhow::Result<Study> {
        let mut input = Input::default();
        source::read_live(&self.cluster, &mut input)?;
        let Subject { mut cluster, mut catalog, notes, .. } = self.prices.complete(input.finish()?.cluster)?;
        let mut request = Request::new(now);
        self.settings.apply(&mut request, &mut cluster, &mut catalog);
        request.overrides.mode.get_or_insert(tenon_model::Mode::Active);
        Ok(Study::new(Case::new(cluster, &catalog, request)).with_notes(notes))
    }
}

/// The plan that the risks are those of. The other findings hold without it.
fn planned(study: &anyhow::Result<Study>) -> Finding {
    let (level, message, advice) = match study.as_ref().map(Study::plan) {
        Ok(plan) => {
            let removed = plan.steps.iter().filter(|step| step.drain.is_some()).count();
            let (launched, restarted) = (plan.launches().count(), plan.evictions());
            let message =
                format!("nodes to remove: {removed}, nodes to launch: {launched}, pods to restart: {restarted}");
            (Level::Ok, message, plan.notes.first().map(|note| format!("{note} `tenon plan` has the rest.")))
        }
        Err(error) => (Level::Warning, format!("no plan could be made, so its risks are not known: {error:#}"), None),
    };
    Finding {
        check: "plan",
        level,
        message,
        advice,
        unproven: study.is_err().then_some("that the first plan is harmless"),
    }
}

fn write_text(Document { report, risks }: &Document, is_beside: bool, out: &mut impl Write) -> io::Result<()> {
    for finding in &report.findings {
        let level = match finding.level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Unsafe => "UNSAFE",
        };
        writeln!(out, "{level:8} {:12} {}", finding.check, Escaped(&finding.message))?;
        let mut advice = finding.advice.iter().flat_map(|advice| advice.lines());
        advice.try_for_each(|line| writeln!(out, "{:21} → {}", "", Escaped(line)))?;
    }
    risks.iter().try_for_each(|risks| tenon_report::write_risks(risks, out))?;
    let step = if is_beside { "Running beside Karpenter" } else { "Taking over" };
    match (report.safe, &report.unproven[..]) {
        (false, _) => writeln!(out, "\n{step} is not safe yet."),
        (true, []) => writeln!(out, "\n{step} is safe."),
        (true, unproven) => writeln!(out, "\nNothing unsafe was found. Not proved: {}.", unproven.join("; ")),
    }
}
