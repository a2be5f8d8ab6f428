//! CronJobs: a Job at each firing of a schedule.

use std::sync::Arc;

use tenon_api::{parse_millis, parse_units};
use tenon_model::{Cron, Key, Labels, Pod, PodShape, Protection, Resources, SignedDuration};
use tenon_sim::{Incident, Job};

use crate::compiler::Compiler;
use crate::entry::Entry;
use crate::fault::Fault;
use crate::value;

/// The fields that describe a CronJob which is not among the inputs.
pub(super) const DESCRIPTION: [&str; 3] = ["cpu", "memory", "doNotDisrupt"];

struct Recipe {
    template: Pod,
    pods: u32,
    schedule: Cron,
    may_overlap: bool,
}

pub(super) fn add(entry: &Entry, from: SignedDuration, compiler: &mut Compiler) -> Result<(), Fault> {
    let is_described = entry.text("cpu").or(entry.text("memory")).is_some();
    let recipe = if is_described { described(entry)? } else { from_inputs(entry, compiler)? };
    let job = Job {
        template: recipe.template,
        pods: entry.optional("pods", value::count)?.unwrap_or(recipe.pods),
        runs_for: entry.required("runsFor", value::run_length)?,
    };
    let (start, length) = (compiler.context.start, compiler.context.length);
    let mut earliest = from;
    while earliest < length {
        let just_before = start.checked_add(earliest - SignedDuration::from_nanos(1)).ok();
        let Some(firing) = just_before.and_then(|moment| recipe.schedule.next_after(moment)) else { break };
        let at = firing.duration_since(start);
        if job.pods > 0 {
            compiler.add(entry, at, Incident::Job(Box::new(job.clone())))?;
        }
        earliest = at + if recipe.may_overlap { SignedDuration::from_secs(1) } else { job.runs_for };
    }
    Ok(())
}

fn from_inputs(entry: &Entry, compiler: &mut Compiler) -> Result<Recipe, Fault> {
    entry.without(&DESCRIPTION, "goes only with cpu or memory")?;
    let advice = |cause| format!("{cause}; to describe one here, give cpu or memory");
    let (key, &job) = entry.required("name", |name| compiler.cron_jobs.find(name).map_err(advice))?;
    let schedule = match entry.optional("schedule", str::parse)? {
        Some(schedule) => schedule,
        None => {
            if let Some(zone) = job.time_zone.as_deref().filter(|zone| !["UTC", "Etc/UTC"].contains(zone)) {
                compiler.warn(
                    entry,
                    "name",
                    format_args!("CronJob {key} has the time zone {zone}; its schedule is read as UTC"),
                );
            }
            let refuse =
                |cause| entry.fault("schedule", format_args!("missing, and that of {key} cannot be used: {cause}"));
            job.schedule.parse().map_err(refuse)?
        }
    };
    let template = Pod { key: job.key.clone(), ..job.template.clone() };
    Ok(Recipe { template, pods: job.pods, schedule, may_overlap: job.concurrency_policy == "Allow" })
}

fn described(entry: &Entry) -> Result<Recipe, Fault> {
    let name = entry.text("name").ok_or_else(|| entry.fault("name", "missing"))?;
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    let (cpu, memory) = (entry.optional("cpu", parse_millis)?, entry.optional("memory", parse_units)?);
    let requests = Resources::new(cpu.unwrap_or(0), memory.unwrap_or(0), 1);
    let is_protected = entry.optional("doNotDisrupt", value::flag)? == Some(true);
    let template = Pod {
        key: Key::new(namespace, name),
        labels: Arc::new(Labels::from_iter([("job-name", name)])),
        shape: Arc::new(PodShape { requests, runs_once: true, ..PodShape::default() }),
        protection: if is_protected { Protection::DoNotDisrupt } else { Protection::None },
        ..Pod::default()
    };
    Ok(Recipe { template, pods: 1, schedule: entry.required("schedule", str::parse)?, may_overlap: true })
}
