//! `tenon preflight`: whether taking over from Karpenter is safe.

use std::io::{self, Write};

use jiff::Timestamp;
use tenon_admin::preflight::{self, Level, Report};
use tenon_live::{Client, block_on};

use crate::terminal::Escaped;
use crate::{Exit, Output, cluster};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How the findings are written
    #[arg(short, long, default_value = "text")]
    output: Output,
    #[command(flatten)]
    cluster: cluster::Args,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let connection = args.cluster.connection();
    let report = block_on(async { preflight::run(&Client::connect(&connection).await?, Timestamp::now()).await })?;
    let written = match args.output {
        Output::Text => write_text(&report, &mut io::stdout()),
        Output::Json => tenon_report::write_document(&report, io::stdout()),
    };
    // A reader that stops early must not turn an unsafe cluster into a success.
    if report.safe { Ok(written?) } else { Err(Exit(1).into()) }
}

fn write_text(report: &Report, out: &mut impl Write) -> io::Result<()> {
    for finding in &report.findings {
        let level = match finding.level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Unsafe => "UNSAFE",
        };
        writeln!(out, "{level:8} {:12} {}", finding.check, Escaped(&finding.message))?;
        finding.advice.iter().try_for_each(|advice| writeln!(out, "{:21} → {}", "", Escaped(advice)))?;
    }
    writeln!(out, "\n{}", if report.safe { "Taking over is safe." } else { "Taking over is not safe yet." })
}
