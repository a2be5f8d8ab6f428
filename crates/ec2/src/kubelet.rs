//! `spec.kubelet`, which the API server stores unchecked.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::Deserialize;
use serde_json::Value;
use tenon_api::{parse_millis, parse_units};
use tenon_model::{Labels, SignedDuration};

use crate::Problem;
use crate::fields::{self, Quantity};
use crate::formula::{Formula, Variables};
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

pub(crate) type Amounts = BTreeMap<String, String>;

/// The settings that every family can be given.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Kubelet {
    #[serde(rename = "clusterDNS")]
    pub cluster_dns: Vec<IpAddr>,
    #[serde(deserialize_with = "fields::count")]
    pub max_pods: Option<u32>,
    #[serde(deserialize_with = "fields::count")]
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
    #[serde(skip)]
    pub max_pods_formula: Option<Formula>,
    /// Each with its field and resource.
    #[serde(skip)]
    formulas: Vec<(&'static str, String, Formula)>,
}

fn amounts<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Amounts, D::Error> {
    Ok(BTreeMap::<String, Quantity>::deserialize(from)?.into_iter().map(|(key, value)| (key, value.into())).collect())
}

impl Kubelet {
    /// The settings that can be used. Each of the others adds a problem.
    pub fn usable(spec: &Spec, problems: &mut Vec<Problem>) -> Self {
        let mut settings = spec.kubelet.clone();
        let text = settings.get("maxPods").and_then(Value::as_str).filter(|text| text.trim().parse::<f64>().is_err());
        let max_pods = text.map(Formula::new).inspect(|_| drop(settings.remove("maxPods")));
        let mut kubelet: Self = fields::read("spec.kubelet", Value::Object(settings), problems);
        let refuse =
            |cause| problems.push(invalid("maxPods", &format!("expected a number or a CEL expression: {cause}")));
        kubelet.max_pods_formula = max_pods.and_then(|formula| formula.map_err(refuse).ok());
        for (field, amounts) in
            [("systemReserved", &mut kubelet.system_reserved), ("kubeReserved", &mut kubelet.kube_reserved)]
        {
            amounts.retain(|key, text| {
                let is_open =
                    RESOURCES.contains(&key.as_str()) && parse_millis(text).is_err() && text.parse::<f64>().is_err();
                let formula = is_open.then(|| Formula::new(text).ok()).flatten();
                formula.map(|formula| kubelet.formulas.push((field, key.clone(), formula))).is_none()
            });
        }
        let mut keep =
            |field: &str, amounts: &mut Amounts, keys: &[&str], expected: &str, is_valid: fn(&str) -> bool| {
                amounts.retain(|key, text| {
                    problems.push(match (keys.contains(&key.as_str()), is_valid(text)) {
                        (false, _) => invalid(field, &format!("{key:?} is not one of {}", keys.join(", "))),
                        (_, false) => invalid(&format!("{field}.{key}"), &format!("{text:?} is not {expected}")),
                        _ => return true,
                    });
                    false
                });
            };
        let Self { system_reserved, kube_reserved, eviction_hard, eviction_soft, .. } = &mut kubelet;
        for (field, amounts) in [("systemReserved", system_reserved), ("kubeReserved", kube_reserved)] {
            let expected = "a quantity such as 100m or 1Gi, or a CEL expression such as vcpus * 30";
            keep(field, amounts, &RESOURCES, expected, |text| parse_millis(text).is_ok());
        }
        for (field, amounts) in [("evictionHard", eviction_hard), ("evictionSoft", eviction_soft)] {
            keep(field, amounts, &SIGNALS, "a quantity, or a percentage up to 100%", |text| {
                threshold(text, 0).is_some()
            });
        }
        let periods = &mut kubelet.eviction_soft_grace_period;
        keep("evictionSoftGracePeriod", periods, &SIGNALS, "a duration such as 1m30s", |text| {
            !text.contains([' ', ',', 'P', 'p']) && text.parse::<SignedDuration>().is_ok()
        });
        kubelet
    }

    /// All the settings, if a node can be given them as they stand.
    pub fn read(spec: &Spec) -> Result<Self, Problem> {
        let foreign = spec.kubelet.keys().find(|key| !PORTABLE.contains(&key.as_str()));
        if let Some(key) = foreign.filter(|_| ![Family::Al2023, Family::Custom].contains(&spec.family())) {
            let problem = invalid(key, "only AL2023 can be given this setting");
            return Err(Problem { reason: "UnsupportedKubeletConfiguration", ..problem });
        }
        if spec.kubelet.get("podsPerCore").is_some_and(Value::is_string) {
            return Err(invalid("podsPerCore", "expected a number"));
        }
        let mut problems = Vec::new();
        let kubelet = Self::usable(spec, &mut problems);
        problems.into_iter().next().map_or_else(|| kubelet.check(), Err)?;
        Ok(kubelet)
    }

    /// What its expressions reserve on one type, by `field/resource`.
    pub fn results(&self, variables: Variables) -> Labels {
        let results = self.formulas.iter().filter_map(|(field, resource, formula)| {
            Some((format!("{field}/{resource}"), formula.quantity(resource, variables)?))
        });
        results.collect()
    }

    /// The settings with those results in place of the expressions.
    pub fn with(mut self, results: &Labels) -> Self {
        for ((field, resource), amount) in results.iter().filter_map(|(key, it)| Some((key.split_once('/')?, it))) {
            let amounts = if field == "kubeReserved" { &mut self.kube_reserved } else { &mut self.system_reserved };
            amounts.insert(resource.to_owned(), amount.to_string());
        }
        self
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
        let (soft, periods) = (&self.eviction_soft, &self.eviction_soft_grace_period);
        if let Some(signal) = SIGNALS.iter().find(|it| periods.contains_key(**it) != soft.contains_key(**it)) {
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

/// The bytes that an eviction threshold keeps free, of a resource with this capacity. 100% turns eviction off.
pub(crate) fn threshold(text: &str, capacity: i64) -> Option<i64> {
    let Some(percent) = text.strip_suffix('%') else { return parse_units(text).ok() };
    let percent: f64 = percent.parse().ok().filter(|percent| (0.0..=100.0).contains(percent))?;
    Some(if percent == 100.0 { 0 } else { (capacity as f64 * percent / 100.0).ceil() as i64 })
}

fn invalid(field: &str, cause: &str) -> Problem {
    Problem::invalid(&format!("kubelet.{field}"), cause)
}
