//! NodePoolPolicies.

use tenon_model::{Kind, Policy, SettingsPatch};

use super::Interner;
use super::metadata::Metadata;
use crate::error::{At, Fault};
use crate::wire::{self, Number, Text, objects};
use crate::{allow_list, setting};

objects! {
    struct WirePolicy<'a> {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
    }

    struct Spec<'a> {
        node_pools: Vec<Text<'a>>,
        mode: Text<'a>,
        eviction_cost: Number<'a>,
        launch_cost: Number<'a>,
        node_cost: Number<'a>,
        payback: Text<'a>,
        min_saving: Number<'a>,
        min_node_lifetime: Text<'a>,
        max_evictions_per_minute: Text<'a>,
    }
}

pub(super) fn policy(json: &str, interner: &mut Interner, warnings: &mut Vec<Fault>) -> Result<Policy, Fault> {
    let WirePolicy { metadata, spec } = wire::parse(json)?;
    let unread = allow_list::unread_spec_fields(Kind::Policy, json).into_iter();
    warnings.extend(unread.map(|field| Fault::new(field, "not a setting of this version").so("it is ignored")));
    Ok(Policy {
        name: metadata.name(interner)?,
        pools: interner.names(&spec.node_pools),
        settings: settings(&spec).at("spec")?,
    })
}

fn settings(spec: &Spec) -> Result<SettingsPatch, Fault> {
    Ok(SettingsPatch {
        mode: read("mode", &spec.mode, setting::mode)?,
        eviction_cost: read("evictionCost", &spec.eviction_cost, setting::dollars)?,
        launch_cost: read("launchCost", &spec.launch_cost, setting::dollars)?,
        node_cost: read("nodeCost", &spec.node_cost, setting::dollars)?,
        payback: read("payback", &spec.payback, setting::positive_duration)?,
        min_saving: read("minSaving", &spec.min_saving, setting::share)?,
        min_node_lifetime: read("minNodeLifetime", &spec.min_node_lifetime, setting::duration)?,
        max_evictions_per_minute: read("maxEvictionsPerMinute", &spec.max_evictions_per_minute, setting::amount)?,
    })
}

fn read<T>(field: &str, text: &Text, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, Fault> {
    text.given().map(parse).transpose().map_err(|cause| Fault::new(field, cause))
}
