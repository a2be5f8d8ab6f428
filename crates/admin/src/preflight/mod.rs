//! Whether taking over from Karpenter, or running beside it, is safe. It changes nothing.

mod aws;
mod beside;
mod definitions;
mod fleet;
mod gates;
mod leases;
mod ownership;
mod webhook;

use anyhow::Context;
use serde::Serialize;
use tenon_api::{Decoder, RESOURCES};
use tenon_live::{Client, autoscaler_leases, paths};
use tenon_model::{Cluster, Kind, Timestamp};

use crate::json::{each, gather};
use crate::pause;

/// How many names a finding lists.
const EXAMPLES: usize = 3;

/// The answer, with its reasons.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// Raised when a field changes its meaning.
    pub version: u32,
    /// Whether no finding is [`Level::Unsafe`].
    pub safe: bool,
    /// What safety also rests on, and could not be shown from here.
    pub unproven: Vec<&'static str>,
    /// What was checked.
    pub findings: Vec<Finding>,
}

impl Extend<Finding> for Report {
    fn extend<I: IntoIterator<Item = Finding>>(&mut self, findings: I) {
        for finding in findings {
            self.safe &= finding.level != Level::Unsafe;
            self.unproven.extend(finding.unproven.filter(|claim| !self.unproven.contains(claim)));
            self.findings.push(finding);
        }
    }
}

/// One thing that was checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// `definitions`, `ownership`, `lease`, `claims`, `pools`, `drift`, `pods`, `hosts`, `gates`, `classes`, `permissions`, `webhook`, `pause` or `plan`.
    pub check: &'static str,
    /// How much it matters.
    pub level: Level,
    /// What was found.
    pub message: String,
    /// What to do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// What the check was to prove, if it could not.
    #[serde(skip)]
    pub unproven: Option<&'static str>,
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Nothing stands in the way.
    Ok,
    /// A take-over does no harm, but may not go as expected.
    Warning,
    /// A take-over could lose nodes, or leave pods without them.
    Unsafe,
}

impl Finding {
    fn new(check: &'static str, level: Level, message: impl Into<String>) -> Self {
        Self { check, level, message: message.into(), advice: None, unproven: None }
    }

    fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    fn without_proof(self, claim: &'static str) -> Self {
        Self { unproven: Some(claim), ..self }
    }
}

/// Reads the cluster and judges it at `now`.
pub async fn run(client: &Client, beside_karpenter: bool, now: Timestamp) -> anyhow::Result<Report> {
    let definitions = definitions::read(client).await?;
    let leases = autoscaler_leases(client).await.context("cannot list Leases")?;
    let (cluster, unreadable) = read_cluster(client).await?;

    let mut findings = vec![definitions::judge(&definitions, beside_karpenter)];
    findings.extend(fleet::unreadable(&unreadable));
    if beside_karpenter {
        findings.push(beside::lease(&leases));
        findings.extend(beside::claims(client, &cluster, now).await);
        findings.extend(cluster.pools.values().map(|pool| beside::edits(&cluster, pool)));
    } else {
        let pools = gather(client, &paths::collection(Kind::Pool), Some).await?;
        findings.extend(ownership::judge(&definitions, &pools));
        findings.extend(leases::judge(&leases));
        findings.extend(fleet::drift(&cluster, now));
        findings.extend(fleet::unmodelled(&cluster));
        findings.push(fleet::hosts(&cluster));
        findings.extend(gates::judge(client).await?);
        findings.extend(aws::judge(client).await?);
    }
    findings.push(webhook::judge(webhook::test(client, &cluster).await?));
    findings.extend(pause::current(client).await?.map(|pause| {
        Finding::new("pause", Level::Warning, format!("Tenon is paused {pause}")).advise("`tenon resume` ends that")
    }));
    let mut report = Report { version: 1, safe: true, unproven: Vec::new(), findings: Vec::new() };
    report.extend(findings);
    Ok(report)
}

/// The objects that the checks need, and why some pools and claims could not be read.
async fn read_cluster(client: &Client) -> anyhow::Result<(Cluster, Vec<String>)> {
    let (mut decoder, mut cluster, mut unreadable) = (Decoder::default(), Cluster::default(), Vec::new());
    let kinds = [Kind::Pool, Kind::Policy, Kind::Claim, Kind::Node, Kind::DaemonSet, Kind::Deployment, Kind::Pod];
    let devices = [Kind::DeviceClass, Kind::ResourceSlice, Kind::ResourceClaim, Kind::ResourceClaimTemplate];
    for resource in
        RESOURCES.iter().filter(|resource| kinds.contains(&resource.kind) || devices.contains(&resource.kind))
    {
        let visit = |json: &str| match decoder.decode(resource, json) {
            Ok(decoded) => cluster.apply(decoded.object),
            Err(error) if matches!(resource.kind, Kind::Pool | Kind::Claim) => unreadable.push(error.to_string()),
            Err(_) => {}
        };
        // Without the right to list devices, their pods show as not modelled.
        each(client, &paths::collection(resource.kind), visit)
            .await
            .or_else(|it| if resource.dispensable { Ok(()) } else { Err(it) })?;
    }
    tenon_devices::count(&mut cluster, &mut Default::default());
    Ok((cluster, unreadable))
}

/// The first few of a list, and how many follow.
fn some_of(all: &[impl ToString], separator: &str) -> String {
    let shown: Vec<_> = all.iter().take(EXAMPLES).map(ToString::to_string).collect();
    match all.len().saturating_sub(EXAMPLES) {
        0 => shown.join(separator),
        more => format!("{} and {more} more", shown.join(separator)),
    }
}
