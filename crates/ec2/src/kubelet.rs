//! `spec.kubelet`, which the API server stores unchecked.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::Deserialize;
use serde_json::Value;
use tenon_api::{parse_millis, parse_units};
use tenon_model::SignedDuration;

use crate::Problem;
use crate::spec::{Family, Spec};

const RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pid"];
const SIGNALS: [&str; 6] = [
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "pid.available",
];
/// The keys that every family can be given.
const PORTABLE: [&str; 12] = [
    "clusterDNS",
    "maxPods",
    "podsPerCore",
    "systemReserved",
    "kubeReserved",
    "evictionHard",
    "evictionSoft",
    "evictionSoftGracePeriod",
    "evictionMaxPodGracePeriod",
    "imageGCHighThresholdPercent",
    "imageGCLowThresholdPercent",
    "cpuCFSQuota",
];
const NO_CEL: &str = "Tenon does not evaluate CEL expressions";

pub(crate) type Amounts = BTreeMap<String, String>;

/// The settings that every family can be given.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Kubelet {
    #[serde(rename = "clusterDNS")]
    pub cluster_dns: Vec<IpAddr>,
    pub max_pods: Option<u32>,
    pub pods_per_core: Option<u32>,
    #[serde(deserialize_with = "amounts")]
    pub system_reserved: Amounts,
    #[serde(deserialize_with = "amounts")]
    pub kube_reserved: Amounts,
    #[serde(deserialize_with = "amounts")]
    pub eviction_hard: Amounts,
    #[serde(deserialize_with = "amounts")]
    pub eviction_soft: Amounts,
    pub eviction_soft_grace_period: Amounts,
    pub eviction_max_pod_grace_period: Option<i32>,
    #[serde(rename = "imageGCHighThresholdPercent")]
    pub image_gc_high: Option<u8>,
    #[serde(rename = "imageGCLowThresholdPercent")]
    pub image_gc_low: Option<u8>,
    #[serde(rename = "cpuCFSQuota")]
    pub cpu_cfs_quota: Option<bool>,
}

/// Quantities, which people also write as bare numbers.
fn amounts<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Amounts, D::Error> {
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(BTreeMap::<String, Value>::deserialize(from)?.into_iter().map(|(key, value)| (key, text(value))).collect())
}

impl Kubelet {
    pub fn read(spec: &Spec) -> Result<Self, Problem> {
        let foreign = spec.kubelet.keys().find(|key| !PORTABLE.contains(&key.as_str()));
        if let Some(key) = foreign.filter(|_| spec.family() != Family::Al2023) {
            let problem = invalid(key, "only AL2023 can be given this setting");
            return Err(Problem { reason: "UnsupportedKubeletConfiguration", ..problem });
        }
        if spec.kubelet.get("maxPods").is_some_and(Value::is_string) {
            return Err(invalid("maxPods", &format!("expected a number; {NO_CEL}")));
        }
        let kubelet: Self = serde_path_to_error::deserialize(Value::Object(spec.kubelet.clone()))
            .map_err(|error| invalid(&error.path().to_string(), &error.inner().to_string()))?;
        kubelet.check()?;
        Ok(kubelet)
    }

    /// The maps of quantities, by their keys in `spec.kubelet`.
    pub fn quantities(&self) -> [(&'static str, &Amounts); 4] {
        [
            ("systemReserved", &self.system_reserved),
            ("kubeReserved", &self.kube_reserved),
            ("evictionHard", &self.eviction_hard),
            ("evictionSoft", &self.eviction_soft),
        ]
    }

    fn check(&self) -> Result<(), Problem> {
        let [system, kube, hard, soft] = self.quantities();
        for (field, amounts) in [system, kube] {
            let expected = format!("a quantity such as 100m or 1Gi; {NO_CEL}");
            entries(field, amounts, &RESOURCES, &expected, |text| parse_millis(text).is_ok_and(|amount| amount >= 0))?;
        }
        for (field, amounts) in [hard, soft] {
            entries(field, amounts, &SIGNALS, "a quantity or a percentage", |text| match text.strip_suffix('%') {
                Some(share) => share.parse().is_ok_and(|share: f64| (0.0..=100.0).contains(&share)),
                None => parse_units(text).is_ok_and(|amount| amount >= 0),
            })?;
        }
        let periods = &self.eviction_soft_grace_period;
        entries("evictionSoftGracePeriod", periods, &SIGNALS, "a duration such as 1m30s", |text| {
            !text.contains([' ', ',', 'P', 'p']) && text.parse::<SignedDuration>().is_ok()
        })?;
        if let Some(signal) = SIGNALS.iter().find(|it| periods.contains_key(**it) != soft.1.contains_key(**it)) {
            return Err(invalid("evictionSoft", &format!("{signal} needs both a threshold and a grace period")));
        }
        match (self.image_gc_high, self.image_gc_low) {
            (Some(101..), _) => Err(invalid("imageGCHighThresholdPercent", "expected 0 to 100")),
            (_, Some(101..)) => Err(invalid("imageGCLowThresholdPercent", "expected 0 to 100")),
            (Some(high), Some(low)) if high <= low => {
                Err(invalid("imageGCHighThresholdPercent", "must be above imageGCLowThresholdPercent"))
            }
            _ => Ok(()),
        }
    }
}

fn entries(
    field: &str,
    amounts: &Amounts,
    keys: &[&str],
    expected: &str,
    is_valid: impl Fn(&str) -> bool,
) -> Result<(), Problem> {
    for (key, text) in amounts {
        if !keys.contains(&key.as_str()) {
            return Err(invalid(field, &format!("{key:?} is not one of {}", keys.join(", "))));
        }
        if !is_valid(text) {
            return Err(invalid(&format!("{field}.{key}"), &format!("{text:?} is not {expected}")));
        }
    }
    Ok(())
}

fn invalid(field: &str, cause: &str) -> Problem {
    Problem::invalid(&format!("kubelet.{field}"), cause)
}
