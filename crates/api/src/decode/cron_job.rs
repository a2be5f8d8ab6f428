//! CronJobs: the schedule for the control loop, and the pods for a simulation.

use jiff::tz::TimeZone;
use tenon_model::{CronSchedule, Key, Pod};

use super::metadata::Metadata;
use super::{Interner, workload};
use crate::error::{At, Fault};
use crate::wire::{self, Raw, Text, objects};

objects! {
    struct WireCronJob<'a> {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
    }

    struct Spec<'a> {
        schedule: Text<'a>,
        time_zone: Text<'a>,
        concurrency_policy: Text<'a>,
        suspend: bool,
        job_template: Raw<'a>,
    }
}

/// A CronJob.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CronJob {
    /// Namespace and name.
    pub key: Key,
    /// `spec.schedule`, unchecked.
    pub schedule: String,
    /// `spec.timeZone`.
    pub time_zone: Option<String>,
    /// `spec.concurrencyPolicy`: `Allow`, `Forbid` or `Replace`.
    pub concurrency_policy: &'static str,
    /// How many pods a Job runs at once.
    pub pods: u32,
    /// A pending pod without name or owner.
    pub template: Pod,
}

pub(super) fn schedule(json: &str, interner: &mut Interner) -> Result<CronSchedule, Fault> {
    let WireCronJob { metadata, spec } = wire::parse(json)?;
    let zone = spec.time_zone.given().map_or(Some(TimeZone::UTC), |name| TimeZone::get(name).ok());
    let schedule = spec.schedule.parse().ok().zip(zone);
    Ok(CronSchedule { key: metadata.key(interner)?, schedule, is_suspended: spec.suspend })
}

pub(super) fn cron_job(json: &str, interner: &mut Interner) -> Result<CronJob, Fault> {
    let WireCronJob { metadata, spec } = wire::parse(json)?;
    let key = metadata.key(interner)?;
    let job = spec.job_template.json().unwrap_or("{}");
    let (template, pods) = workload::job(&key, job, interner).at("spec.jobTemplate")?;
    let policies = [("", "Allow"), ("Allow", "Allow"), ("Forbid", "Forbid"), ("Replace", "Replace")];
    Ok(CronJob {
        key,
        schedule: spec.schedule.required().at("spec.schedule")?.to_owned(),
        time_zone: spec.time_zone.given().map(str::to_owned),
        concurrency_policy: spec.concurrency_policy.one_of(&policies).at("spec.concurrencyPolicy")?,
        pods,
        template,
    })
}
