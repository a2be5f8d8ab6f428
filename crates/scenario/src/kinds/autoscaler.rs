//! Entries that scale a workload by a series.

use tenon_api::setting;
use tenon_model::{Name, SignedDuration};
use tenon_sim::Incident;

use super::scaling::{Idling, Rules};
use crate::compiler::Compiler;
use crate::entry::Entry;
use crate::fault::Fault;
use crate::limits::MAX_AUTOSCALERS;
use crate::table::{DateOrder, Spelling};
use crate::value;

pub(super) const FIELDS: [&str; 12] = [
    "deployment",
    "series",
    "target",
    "min",
    "max",
    "tolerance",
    "stabilization",
    "column",
    "skip",
    "repeat",
    "decimal",
    "dateOrder",
];

// The defaults are Kubernetes' and KEDA's.
const TOLERANCE: f64 = 0.1;
const STABILIZATION: SignedDuration = SignedDuration::from_mins(5);
const COOLDOWN: SignedDuration = SignedDuration::from_mins(5);
const KEDA_MAX: u32 = 100;

pub(super) fn hpa(entry: &Entry, from: SignedDuration, compiler: &mut Compiler) -> Result<(), Fault> {
    let min = entry.optional("min", value::count)?.unwrap_or(1);
    if min == 0 {
        return Err(entry.fault("min", "an HPA keeps at least 1 replica; the kind keda scales to zero"));
    }
    follow(entry, from, &rules(entry, min, entry.required("max", value::count)?)?, compiler)
}

pub(super) fn keda(entry: &Entry, from: SignedDuration, compiler: &mut Compiler) -> Result<(), Fault> {
    let min = entry.optional("min", value::count)?.unwrap_or(0);
    let idling = Idling {
        activation: entry.optional("activation", value::number)?.unwrap_or(0.0),
        cooldown: entry.optional("cooldown", value::duration)?.unwrap_or(COOLDOWN),
    };
    let rules = rules(entry, min.max(1), entry.optional("max", value::count)?.unwrap_or(KEDA_MAX))?;
    follow(entry, from, &Rules { idling: (min == 0).then_some(idling), ..rules }, compiler)
}

/// The entry's workload and its replicas so far. An autoscaler that has it by then would undo whatever the entry does.
pub(super) fn free_workload(entry: &Entry, compiler: &Compiler) -> Result<(Name, u32), Fault> {
    let (workload, at_start) = entry.required("deployment", |name| compiler.workloads.find(name))?;
    if let Some(line) = compiler.autoscaled.get(&workload) {
        return Err(entry.fault("deployment", format_args!("{workload} is scaled by the autoscaler on line {line}")));
    }
    let replicas = *compiler.scaled.get(&workload).unwrap_or(&at_start.replicas);
    Ok((workload, replicas))
}

fn rules(entry: &Entry, min: u32, max: u32) -> Result<Rules, Fault> {
    if max < min {
        return Err(entry.fault("max", format_args!("{max} is less than {min}, the fewest replicas that it runs")));
    }
    Ok(Rules {
        target: entry.required("target", value::positive)?,
        min,
        max,
        tolerance: entry.optional("tolerance", setting::share)?.unwrap_or(TOLERANCE),
        stabilization: entry.optional("stabilization", value::duration)?.unwrap_or(STABILIZATION),
        idling: None,
    })
}

fn follow(entry: &Entry, from: SignedDuration, rules: &Rules, compiler: &mut Compiler) -> Result<(), Fault> {
    let (workload, replicas) = free_workload(entry, compiler)?;
    if compiler.autoscaled.len() == MAX_AUTOSCALERS {
        return Err(Fault::on_line(entry.line, format_args!("beyond the limit of {MAX_AUTOSCALERS} autoscalers")));
    }
    compiler.autoscaled.insert(workload.clone(), entry.line);

    let spelling = spelling(entry)?;
    let series = entry.required("series", |name| compiler.series(name, entry.text("column"), spelling))?;
    let skip = entry.optional("skip", value::duration)?.unwrap_or_default().as_secs_f64();
    let repeats = entry.optional("repeat", value::flag)? == Some(true);
    let (covered, length) = (series.length(), compiler.context.length - from);
    if !repeats && covered < skip + length.as_secs_f64() {
        let covered = tenon_api::format_duration(SignedDuration::from_secs(covered as i64));
        let advice = "its last value holds, unless you add \"repeat: true\"";
        compiler.warn(entry, "series", format_args!("covers {covered} and ends before the run does; {advice}"));
    }
    let period = if repeats { covered } else { f64::INFINITY };
    let load = |elapsed: SignedDuration| series.at((skip + elapsed.as_secs_f64()) % period);
    rules.changes(replicas, length, load).try_for_each(|(elapsed, replicas)| {
        compiler.add(entry, from + elapsed, Incident::Scale { workload: workload.clone(), replicas })
    })
}

fn spelling(entry: &Entry) -> Result<Spelling, Fault> {
    let orders = [("dmy", DateOrder::DayFirst), ("mdy", DateOrder::MonthFirst), ("ymd", DateOrder::YearFirst)];
    Ok(Spelling {
        decimal_mark: entry.optional("decimal", |text| value::one_of(text, &[("point", '.'), ("comma", ',')]))?,
        date_order: entry.optional("dateOrder", |text| value::one_of(text, &orders))?,
        can_be_stated: true,
    })
}
