//! Kubelet settings, which belonged to a pool and belong to its node class in v1.

use std::collections::BTreeMap;

use serde_json::Value;

use super::fields::{Fields, quote_number, unquote_boolean, unquote_number};
use super::{CLASS, Draft, Original, POOL, type_of};

/// Where Karpenter 1.0 parked a converted pool's settings. Later releases ignore it.
const PARKED: &str = "compatibility.karpenter.sh/v1beta1-kubelet-conversion";
const CLASS_NAME: &str = "/spec/template/spec/nodeClassRef/name";
const QUANTITIES: [&str; 4] = ["systemReserved.*", "kubeReserved.*", "evictionHard.*", "evictionSoft.*"];

/// Finds the settings in a v1 pool's annotation.
pub(super) fn take_parked(pool: &mut Draft) {
    let annotations = pool.converted.object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    let Some(parked) = annotations.and_then(|annotations| annotations.remove(PARKED)) else { return };
    pool.is_changed = true;
    match serde_json::from_str(parked.as_str().unwrap_or_default()) {
        Ok(settings) => pool.kubelet = Some(("metadata.annotations", Fields(settings))),
        Err(_) => pool.gap(format_args!("metadata.annotations.{PARKED}"), "expected a JSON object"),
    }
}

/// Gives each class the settings of its pools. Pools that differ get copies of the class.
pub(super) fn move_to_classes(drafts: &mut Vec<Draft>, originals: &[Original]) {
    drafts.iter_mut().for_each(tidy);
    let mut classes: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (at, class) in drafts.iter().enumerate().filter(|(_, draft)| type_of(&draft.converted.object) == CLASS) {
        classes.entry(class.name().into()).or_default().push(at);
    }
    let mut users: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for pool in 0..drafts.len() {
        let object = &drafts[pool].converted.object;
        let Some(name) = object.pointer(CLASS_NAME).and_then(Value::as_str).filter(|_| type_of(object) == POOL) else {
            continue;
        };
        let file = |at: usize| originals[drafts[at].converted.origin].file;
        let named = classes.get(name).into_iter().flatten();
        match (named.max_by_key(|class| file(**class) == file(pool)), &drafts[pool].kubelet) {
            (Some(class), _) => users.entry(*class).or_default().push(pool),
            (None, Some((field, _))) => {
                let (field, text) =
                    (*field, format!("v1 has kubelet settings in the node class, but {name} is not in the input"));
                drafts[pool].gap(field, text);
            }
            (None, None) => {}
        }
    }
    users.into_iter().for_each(|(class, pools)| share_out(class, &pools, drafts));
}

fn tidy(pool: &mut Draft) {
    let Some((field, mut settings)) = pool.kubelet.take() else { return };
    if settings.take("containerRuntime").is_some() {
        pool.note(format_args!("{field}.containerRuntime"), "is left out, since v1 always runs containerd");
    }
    settings.mend(&QUANTITIES, quote_number);
    settings.mend(&["maxPods", "podsPerCore"], unquote_number);
    settings.mend(&["cpuCFSQuota"], unquote_boolean);
    pool.kubelet = (!settings.is_empty()).then_some((field, settings));
}

fn share_out(class: usize, pools: &[usize], drafts: &mut Vec<Draft>) {
    let settings_of = |pool: &Draft| pool.kubelet.as_ref().map(|(_, settings)| settings.clone());
    let all_agree = pools.iter().all(|pool| settings_of(&drafts[*pool]) == settings_of(&drafts[pools[0]]));
    let first_copy = drafts.len();
    for &pool in pools {
        let Some((field, settings)) = drafts[pool].kubelet.clone() else { continue };
        let settings = Value::from(settings);
        let has_them = |at: &usize| drafts[*at].converted.object["spec"]["kubelet"] == settings;
        let holder = match [class].into_iter().chain(first_copy..drafts.len()).find(has_them) {
            Some(holder) => holder,
            None if all_agree => class,
            None => {
                let mut copy = drafts[class].clone();
                copy.converted.object["metadata"]["name"] = free_name(class, pool, drafts).into();
                copy.converted.notes.clear();
                drafts.push(copy);
                drafts.len() - 1
            }
        };
        drafts[holder].is_changed |= drafts[holder].converted.object["spec"]["kubelet"] != settings;
        drafts[holder].converted.object["spec"]["kubelet"] = settings;
        let name = drafts[holder].name().to_owned();
        let reach =
            if holder == class { "where they hold for all of its pools" } else { "a copy, as its pools differ" };
        drafts[pool].note(field, format_args!("the kubelet settings move to the EC2NodeClass {name}, {reach}"));
        drafts[pool].converted.object.pointer_mut(CLASS_NAME).into_iter().for_each(|old| *old = name.clone().into());
    }
}

fn free_name(class: usize, pool: usize, drafts: &[Draft]) -> String {
    let mut name = format!("{}-{}", drafts[class].name(), drafts[pool].name());
    while drafts.iter().any(|other| other.name() == name && type_of(&other.converted.object) == CLASS) {
        name += "-kubelet";
    }
    name
}
