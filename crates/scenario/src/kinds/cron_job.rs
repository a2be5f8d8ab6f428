//! Jobs: one, or one at each firing of a schedule.

use std::sync::Arc;

use tenon_api::{CronJob, parse_millis, parse_units};
use tenon_model::{Cron, Key, Labels, Pod, PodShape, Protection, Resources, SignedDuration};
use tenon_sim::{Incident, Job};

use crate::compiler::Compiler;
use crate::entry::Entry;
use crate::fault::Fault;
use crate::value;

/// The fields that describe a CronJob which is not among the inputs.
pub(super) const DESCRIPTION: [&str; 3] = ["cpu", "memory", "doNotDisrupt"];

pub(super) fn once(entry: &Entry, at: SignedDuration, compiler: &mut Compiler) -> Result<(), Fault> {
    let (job, _) = job_of(entry, compiler)?;
    if job.pods > 0 { compiler.add(entry, at, Incident::Job(Box::new(job))) } else { Ok(()) }
}

pub(super) fn add(entry: &Entry, from: SignedDuration, compiler: &mut Compiler) -> Result<(), Fault> {
    let (job, source) = job_of(entry, compiler)?;
    let schedule = match source.filter(|_| entry.text("schedule").is_none()) {
        Some(source) => schedule_of(source, entry, compiler)?,
        None => entry.required("schedule", str::parse)?,
    };
    let may_overlap = source.is_none_or(|it| it.concurrency_policy == "Allow");
    let (start, length) = (compiler.context.start, compiler.context.length);
    let mut earliest = from;
    while earliest < length {
        let just_before = start.checked_add(earliest - SignedDuration::from_nanos(1)).ok();
        let Some(firing) = just_before.and_then(|moment| schedule.next_after(moment)) else { break };
        let at = firing.duration_since(start);
        if job.pods > 0 {
            compiler.add(entry, at, Incident::Job(Box::new(job.clone())))?;
        }
        earliest = at + if may_overlap { SignedDuration::from_secs(1) } else { job.runs_for };
    }
    Ok(())
}

/// The entry's Job, and the CronJob among the inputs that it is made from, unless it is described in place.
fn job_of<'a>(entry: &Entry, compiler: &Compiler<'a>) -> Result<(Job, Option<&'a CronJob>), Fault> {
    let (template, source) = if entry.text("cpu").or(entry.text("memory")).is_some() {
        (described(entry)?, None)
    } else {
        entry.without(&DESCRIPTION, "goes only with cpu or memory")?;
        let advice = |cause| format!("{cause}; to describe one here, give cpu or memory");
        let (_, &source) = entry.required("name", |name| compiler.cron_jobs.find(name).map_err(advice))?;
        (Pod { key: source.key.clone(), ..source.template.clone() }, Some(source))
    };
    let pods = entry.optional("pods", value::count)?.unwrap_or(source.map_or(1, |it| it.pods));
    Ok((Job { template, pods, runs_for: entry.required("runsFor", value::run_length)? }, source))
}

fn schedule_of(source: &CronJob, entry: &Entry, compiler: &mut Compiler) -> Result<Cron, Fault> {
    let key = &source.key;
    if let Some(zone) = source.time_zone.as_deref().filter(|zone| !["UTC", "Etc/UTC"].contains(zone)) {
        compiler.warn(
            entry,
            "name",
            format_args!("CronJob {key} has the time zone {zone}; its schedule is read as UTC"),
        );
    }
    let refuse = |cause| entry.fault("schedule", format_args!("missing, and that of {key} cannot be used: {cause}"));
    source.schedule.parse().map_err(refuse)
}

fn described(entry: &Entry) -> Result<Pod, Fault> {
    let name = entry.text("name").ok_or_else(|| entry.fault("name", "missing"))?;
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    let (cpu, memory) = (entry.optional("cpu", parse_millis)?, entry.optional("memory", parse_units)?);
    let requests = Resources::new(cpu.unwrap_or(0), memory.unwrap_or(0), 1);
    let is_protected = entry.optional("doNotDisrupt", value::flag)? == Some(true);
    Ok(Pod {
        key: Key::new(namespace, name),
        labels: Arc::new(Labels::from_iter([("job-name", name)])),
        shape: Arc::new(PodShape { requests, runs_once: true, ..PodShape::default() }),
        protection: if is_protected { Protection::DoNotDisrupt } else { Protection::None },
        ..Pod::default()
    })
}
