//! `tenon plan`: read a cluster, plan it, show the plan.

use std::path::PathBuf;
use std::{io, mem};

use clap::ValueEnum;
use tenon_api::{Input, setting};
use tenon_explain::{Allowance, Change, Ranking, Sizing, Study, WhatIf};
use tenon_model::SettingsPatch;
use tenon_report::PlanReport;

use crate::{prometheus, question};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The form of the plan
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Output,
    /// How many further plans may be made, to rank blockers and pool restrictions by what they cost
    /// [default: up to 12, fewer for a large cluster, 0 for JSON]
    #[arg(long, value_name = "COUNT", conflicts_with = "what-if")]
    replans: Option<usize>,
    #[command(flatten)]
    what_if: WhatIfArgs,
    #[command(flatten)]
    prometheus: prometheus::Args,
    #[command(flatten)]
    question: question::Args,
}

#[derive(Debug, clap::Args)]
#[group(id = "what-if")]
#[command(next_help_heading = "What if (each is repeatable; the plan with them all is compared with the plan without)")]
struct WhatIfArgs {
    /// The objects in this file or folder were applied: a workload, a NodePool, a policy
    #[arg(long, value_name = "FILE|DIR")]
    add: Vec<PathBuf>,
    /// This node went, whatever holds it
    #[arg(long, value_name = "NODE", value_delimiter = ',')]
    remove_node: Vec<String>,
    /// Every NodePool allowed spot or arm64, or one did, as in spot:batch
    #[arg(long, value_name = "KIND[:POOL]", value_delimiter = ',', value_parser = allowance)]
    allow: Vec<Change>,
    /// This PodDisruptionBudget were not there
    #[arg(long, value_name = "[NAMESPACE/]NAME", value_delimiter = ',')]
    ignore_pdb: Vec<String>,
    /// These settings held in every pool, such as payback=8h,headroom=5%
    #[arg(long, value_name = "SETTINGS", value_parser = settings)]
    set: Vec<(String, SettingsPatch)>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Output {
    Text,
    Json,
    Html,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (input, changes) = (args.question.read()?, args.what_if.changes());
    let (study, what_if) = if changes.is_empty() {
        (args.study(input)?, None)
    } else {
        args.compare(input, &changes).map(|(study, what_if)| (study, Some(what_if)))?
    };
    let ranking = if what_if.is_none() { args.rank(&study) } else { None };
    let (risks, sizing) = (study.risks(), args.sizing(&study)?);
    let report = PlanReport {
        plan: study.plan(),
        risks: Some(&risks),
        ranking: ranking.as_ref(),
        what_if: what_if.as_ref(),
        sizing: sizing.as_ref(),
    };
    match args.output {
        Output::Text => tenon_report::write_text(report, anstream::stdout())?,
        Output::Json => tenon_report::write_json(report, io::stdout())?,
        Output::Html => tenon_report::write_html(report, &study.fleet(), study.case().request.now, io::stdout())?,
    }
    // The process is about to end, which frees a large cluster much faster.
    mem::forget(study);
    Ok(())
}

impl Args {
    fn study(&self, input: Input) -> anyhow::Result<Study> {
        let (mut case, notes) = self.question.case(self.question.source.finish(input)?);
        case.request.crowding = true;
        let _status = self.question.status("Planning");
        Ok(Study::new(case).with_notes(notes))
    }

    fn compare(&self, input: Input, changes: &[Change]) -> anyhow::Result<(Study, WhatIf)> {
        let (source, mut extended) = (&self.question.source, input.clone());
        self.what_if.add.iter().try_for_each(|path| extended.add_path(path))?;
        let (mut changed, notes) = self.question.case(source.finish(extended)?);
        // Its warnings are among those of the extended input.
        let (mut as_is, _) = self.question.case(source.complete(input.finish()?.cluster)?);
        (as_is.request.now, changed.request.crowding) = (changed.request.now, true);
        let _status = self.question.status("Planning with and without the change");
        let (study, what_if) = tenon_explain::what_if(&as_is, changed, changes)?;
        Ok((study.with_notes(notes), what_if))
    }

    fn sizing(&self, study: &Study) -> anyhow::Result<Option<Sizing>> {
        let (cluster, status) = (self.question.source.cluster.connection(), self.question.status(""));
        let usage = self.prometheus.read(&cluster, study.case().request.now, &status, tenon_history::read_usage)?;
        Ok(usage.map(|usage| study.sizing(&usage)))
    }

    fn rank(&self, study: &Study) -> Option<Ranking> {
        let by_default = (self.output != Output::Json).then(|| tenon_explain::default_replans(study.plan().pods));
        let replans = match self.replans {
            Some(0) => return None,
            given => given.or(by_default)?,
        };
        let status = self.question.status("Ranking blockers and restrictions");
        Some(
            study.rank(replans, &|done, all| {
                status.show(&format!("Ranking blockers and restrictions: {done} of {all}"))
            }),
        )
    }
}

impl WhatIfArgs {
    fn changes(&self) -> Vec<Change> {
        (self.add.iter().map(|path| Change::Add(path.to_string_lossy().into_owned())))
            .chain(self.remove_node.iter().cloned().map(Change::RemoveNode))
            .chain(self.allow.iter().cloned())
            .chain(self.ignore_pdb.iter().cloned().map(Change::IgnorePdb))
            .chain(self.set.iter().cloned().map(|(text, patch)| Change::Set(text, patch.into())))
            .collect()
    }
}

fn settings(text: &str) -> Result<(String, SettingsPatch), String> {
    Ok((text.to_owned(), setting::inline(text)?))
}

fn allowance(text: &str) -> Result<Change, String> {
    let (kind, pool) = text.split_once(':').map_or((text, None), |(kind, pool)| (kind, Some(pool.into())));
    let allowance = [Allowance::Spot, Allowance::Arm64].into_iter().find(|it| it.as_str().eq_ignore_ascii_case(kind));
    Ok(Change::Allow(allowance.ok_or("expected spot or arm64, perhaps with a pool, as in spot:batch")?, pool))
}
