//! Deployments.

use std::sync::Arc;

use tenon_model::{Amount, Deployment, SignedDuration, Strategy};

use super::Interner;
use super::metadata::Metadata;
use super::workload::Template;
use crate::error::{At, Fault};
use crate::wire::{self, Raw, Text, objects};

const DEFAULT_PACE: &str = "25%";

objects! {
    struct WireDeployment<'a> {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
        status: Status,
    }

    struct Spec<'a> {
        replicas: Option<u32>,
        min_ready_seconds: u32,
        strategy: Raw<'a>,
        template: Raw<'a>,
    }

    struct WireStrategy<'a> {
        r#type: Text<'a>,
        rolling_update: Pace<'a>,
    }

    struct Pace<'a> {
        max_surge: Text<'a>,
        max_unavailable: Text<'a>,
    }
}

#[derive(Default, Hash, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    replicas: Option<u32>,
    updated_replicas: Option<u32>,
}

pub(super) fn deployment(json: &str, interner: &mut Interner, warnings: &mut Vec<Fault>) -> Result<Deployment, Fault> {
    let WireDeployment { metadata, spec, status } = wire::parse(json)?;
    let key = metadata.key(interner)?;
    // Its pods tell of any fault in the template.
    let template = spec.template.parse().and_then(|template: Template| template.pod("Deployment", &key, interner));
    let strategy = strategy(spec.strategy).at("spec.strategy").unwrap_or_else(|fault| {
        warnings.push(fault.so("it counts as Recreate, which allows no extra pod"));
        Strategy::Recreate
    });
    Ok(Deployment {
        key,
        replicas: spec.replicas.unwrap_or(1),
        strategy,
        min_ready: SignedDuration::from_secs(spec.min_ready_seconds.into()),
        template: template.ok().map(Arc::new),
        has_old_pods: status.updated_replicas.unwrap_or(0) < status.replicas.unwrap_or(0),
    })
}

fn strategy(raw: Raw) -> Result<Strategy, Fault> {
    let WireStrategy { r#type, rolling_update } = raw.parse()?;
    if r#type.one_of(&[("", false), ("RollingUpdate", false), ("Recreate", true)]).at("type")? {
        return Ok(Strategy::Recreate);
    }
    Ok(Strategy::RollingUpdate {
        max_surge: pace(&rolling_update.max_surge).at("rollingUpdate.maxSurge")?,
        max_unavailable: pace(&rolling_update.max_unavailable).at("rollingUpdate.maxUnavailable")?,
    })
}

/// Unlike other amounts, a surge may exceed 100%.
fn pace(text: &Text) -> Result<Amount, Fault> {
    let text = text.or(DEFAULT_PACE);
    let amount = match text.strip_suffix('%') {
        Some(percent) => percent.parse().map(Amount::Percent),
        None => text.parse().map(Amount::Pods),
    };
    amount.map_err(|_| Fault::because(format_args!("{text:?} is not a whole number or percentage")))
}
