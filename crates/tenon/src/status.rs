//! `tenon status`: what Tenon is doing in each pool, and what that has cost.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use tenon_explain::{Case, Status, Study};
use tenon_live::block_on;
use tenon_model::SignedDuration;

use crate::{Output, question, terminal};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Go on, and show the status again whenever it changes
    #[arg(long, short, conflicts_with_all = ["files", "now"])]
    watch: bool,
    /// Also show the ledger for the days of this time, such as 7d
    #[arg(long, value_name = "DURATION", value_parser = tenon_scenario::run_length)]
    since: Option<SignedDuration>,
    /// The form of the status
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Output,
    #[command(flatten)]
    question: question::Args,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.watch {
        return block_on(watch(Arc::new(args)));
    }
    let (case, notes) = args.question.case_now(args.question.source.finish(args.question.read()?)?);
    let planning = args.question.status("Planning");
    let status = args.status(&case, &tenon_ui::study(case.clone(), notes));
    drop(planning);
    Ok(args.write(&status)?)
}

async fn watch(args: Arc<Args>) -> anyhow::Result<()> {
    let shared = args.clone();
    let prepare = Arc::new(move |cluster| shared.question.prepare(cluster));
    let mut sights = tenon_ui::observe(&args.question.source.cluster.reader().await?, prepare).await?;
    let mut shown: Option<(Status, Option<String>)> = None;
    loop {
        let sight = sights.borrow_and_update().clone();
        if let Some((study, _)) = sight.planned.as_deref() {
            let status = args.status(&sight.case, study);
            let is_same = |(old, fault): &(Status, _)| {
                Status { now: status.now, ..old.clone() } == status && *fault == sight.fault
            };
            if !shown.as_ref().is_some_and(is_same) {
                if matches!(args.output, Output::Text) {
                    let lead = if io::stdout().is_terminal() { CLEAR_SCREEN } else { "" };
                    writeln!(io::stdout(), "{lead}{}", status.now.strftime("%F %T UTC"))?;
                }
                args.write(&status)?;
                terminal::warnings(
                    sight.fault.as_ref().map(|fault| format!("this is out of date: {fault}")).as_slice(),
                );
                shown = Some((status, sight.fault.clone()));
            }
        }
        sights.changed().await?;
    }
}

impl Args {
    fn status(&self, case: &Case, study: &Study) -> Status {
        Status::of(case, &case.fleet(Some(study)), Some(study), self.since)
    }

    fn write(&self, status: &Status) -> io::Result<()> {
        match self.output {
            Output::Text => tenon_report::status::write_text(status, self.since.is_some(), anstream::stdout()),
            Output::Json => tenon_report::status::write_json(status, io::stdout()),
        }
    }
}
