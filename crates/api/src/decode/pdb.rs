//! PodDisruptionBudgets.

use tenon_model::Pdb;

use super::Interner;
use super::metadata::{Condition, Metadata, has_reason};
use super::selector::{Selector, label_selector};
use crate::error::{At, Fault};
use crate::setting;
use crate::wire::{self, Text, objects};

objects! {
    struct WirePdb<'a> {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
        status: Status<'a>,
    }

    struct Spec<'a> {
        selector: Option<Selector<'a>>,
        min_available: Text<'a>,
        max_unavailable: Text<'a>,
        unhealthy_pod_eviction_policy: Text<'a>,
    }

    struct Status<'a> {
        disruptions_allowed: Option<i32>,
        expected_pods: Option<i32>,
        observed_generation: Option<i64>,
        conditions: Vec<Condition<'a>>,
    }
}

pub(super) fn pdb(json: &str, interner: &mut Interner) -> Result<Pdb, Fault> {
    let WirePdb { metadata, spec, status } = wire::parse(json)?;
    if !spec.min_available.is_empty() && !spec.max_unavailable.is_empty() {
        return Err(Fault::new("spec", "has both minAvailable and maxUnavailable"));
    }
    let amount = |text: &Text| text.given().map(setting::amount).transpose().map_err(Fault::because);
    let policies = [("", false), ("IfHealthyBudget", false), ("AlwaysAllow", true)];
    let always_allows_unhealthy = spec.unhealthy_pod_eviction_policy.one_of(&policies);
    // A failed sync writes no `observedGeneration`, so its status would pass for one that lags.
    let sync_failed = has_reason(&status.conditions, "DisruptionAllowed", "SyncFailed");
    Ok(Pdb {
        key: metadata.key(interner)?,
        selector: label_selector(spec.selector.as_ref(), Vec::new(), interner).at("spec.selector")?,
        min_available: amount(&spec.min_available).at("spec.minAvailable")?,
        max_unavailable: amount(&spec.max_unavailable).at("spec.maxUnavailable")?,
        always_allows_unhealthy: always_allows_unhealthy.at("spec.unhealthyPodEvictionPolicy")?,
        disruptions_allowed: if sync_failed { Some(0) } else { disruptions_allowed(&status, &metadata) },
        sync_failed,
    })
}

fn disruptions_allowed(status: &Status, metadata: &Metadata) -> Option<u32> {
    // `kubectl create --dry-run` writes a status of zeros that no controller computed.
    if metadata.uid.is_empty() && status.expected_pods == Some(0) {
        return None;
    }
    // A status that lags behind the spec says nothing. The API server only defers evictions until it has caught up.
    let is_current = status.observed_generation.unwrap_or(0) >= metadata.generation;
    status.disruptions_allowed.filter(|_| is_current).map(|allowed| u32::try_from(allowed).unwrap_or(0))
}
