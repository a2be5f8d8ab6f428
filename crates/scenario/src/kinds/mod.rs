//! The kinds of entry.

mod autoscaler;
mod cloud;
mod cron_job;
mod scaling;

use tenon_model::SignedDuration;
use tenon_sim::Incident;

use crate::compiler::Compiler;
use crate::entry::Entry;
use crate::fault::Fault;
use crate::value;
use crate::workloads::DEPLOYMENT;

struct Kind {
    name: &'static str,
    /// Besides `at` and `kind`.
    fields: &'static [&'static [&'static str]],
    /// Whether it goes on for the whole run, unless `at` gives it a later start.
    is_lasting: bool,
    add: Add,
}

type Add = fn(&Entry, SignedDuration, &mut Compiler) -> Result<(), Fault>;

/// The first is that of an entry which names none.
const KINDS: [Kind; 11] = [
    Kind::once("scale", &[&["deployment", "replicas"]], scale),
    Kind::once("rollout", &[&["deployment", "cpu", "memory"]], rollout),
    Kind::lasting("cronJob", &[&["name", "runsFor", "schedule", "pods"], &cron_job::DESCRIPTION], cron_job::add),
    Kind::once("job", &[&["name", "runsFor", "pods"], &cron_job::DESCRIPTION], cron_job::once),
    Kind::once("endJobs", &[], end_jobs),
    Kind::lasting("hpa", &[&autoscaler::FIELDS], autoscaler::hpa),
    Kind::lasting("keda", &[&autoscaler::FIELDS, &["cooldown", "activation"]], autoscaler::keda),
    Kind::once("stockOut", &[&["for"], &cloud::OFFERINGS], cloud::stock_out),
    Kind::once("interruption", &[&["node", "count", "instanceType", "zone"]], cloud::interruption),
    Kind::once("price", &[&["hourly", "times"], &cloud::OFFERINGS], cloud::price),
    Kind::once("restart", &[], restart),
];

/// Compiles the entries in the order of their times.
pub(crate) fn add_all(entries: &[Entry], compiler: &mut Compiler) -> Result<(), Fault> {
    let kinds = KINDS.each_ref().map(|kind| (kind.name, kind));
    let mut timed = Vec::with_capacity(entries.len());
    for entry in entries {
        let kind = entry.optional("kind", |text| value::one_of(text, &kinds))?.unwrap_or(kinds[0].1);
        entry.only(kind.name, &[&["at", "kind"], &kind.fields.concat()[..]].concat())?;
        let at = entry.optional("at", value::duration)?.or(kind.is_lasting.then_some(SignedDuration::ZERO));
        timed.push((at.ok_or_else(|| entry.fault("at", "missing"))?, kind, entry));
    }
    timed.sort_by_key(|(at, ..)| *at);
    if let Some((.., first)) = timed.first().filter(|(at, ..)| *at >= compiler.context.length) {
        compiler.warn(first, "at", "even the earliest entry lies beyond the end of the run");
    }
    timed.into_iter().try_for_each(|(at, kind, entry)| (kind.add)(entry, at, compiler))
}

impl Kind {
    const fn once(name: &'static str, fields: &'static [&'static [&'static str]], add: Add) -> Self {
        Self { name, fields, is_lasting: false, add }
    }

    const fn lasting(name: &'static str, fields: &'static [&'static [&'static str]], add: Add) -> Self {
        Self { name, fields, is_lasting: true, add }
    }
}

fn scale(entry: &Entry, at: SignedDuration, compiler: &mut Compiler) -> Result<(), Fault> {
    let (workload, _) = autoscaler::free_workload(entry, compiler)?;
    let replicas = entry.required("replicas", value::count)?;
    compiler.scaled.insert(workload.clone(), replicas);
    compiler.add(entry, at, Incident::Scale { workload, replicas })
}

fn rollout(entry: &Entry, at: SignedDuration, compiler: &mut Compiler) -> Result<(), Fault> {
    if entry.is_blank("deployment") {
        return Err(entry.fault("deployment", "is empty; leave it out to roll out every Deployment"));
    }
    let named = |name| match compiler.workloads.find(name)? {
        (key, found) if found.kind == DEPLOYMENT => Ok(key),
        (key, found) => Err(format!("{key} is a {}; only a Deployment can be rolled out", found.kind)),
    };
    let incident = Incident::Rollout {
        deployment: entry.optional("deployment", named)?,
        cpu: entry.optional("cpu", value::factor)?.unwrap_or(1.0),
        memory: entry.optional("memory", value::factor)?.unwrap_or(1.0),
    };
    compiler.add(entry, at, incident)
}

fn restart(entry: &Entry, at: SignedDuration, compiler: &mut Compiler) -> Result<(), Fault> {
    compiler.add(entry, at, Incident::Restart { loses_requests: false })
}

fn end_jobs(entry: &Entry, at: SignedDuration, compiler: &mut Compiler) -> Result<(), Fault> {
    let mut pods = compiler.context.cluster.pods().filter(|pod| pod.shape.runs_once && !pod.is_node_bound());
    pods.try_for_each(|pod| compiler.add(entry, at, Incident::Remove(tenon_model::Kind::Pod, pod.key.clone())))
}
