//! A NodePoolPolicy's spec.

use serde_json::{Map, Value};
use tenon_model::{Headroom, Kind, Name, Policy, Settings};

use super::workloads;
use crate::error::{At, Fault};
use crate::wire::{self, Number, Text, each};
use crate::{allow_list, setting};

/// The policy that a spec states. A field that is null or empty is not stated.
pub(super) fn read(name: &Name, spec: &Value) -> Result<Policy, Fault> {
    let mut policy = Policy { name: name.clone(), ..Policy::default() };
    let Some(spec) = fields(spec, "{payback: 24h}")? else { return Ok(policy) };
    policy.pools = spec.get("nodePools").map_or(Ok(Vec::new()), names).at("nodePools")?;
    policy.workloads = spec.get("workloads").map_or(Ok(Vec::new()), workloads::read).at("workloads")?;
    for (name, _) in setting::spell(&Settings::default()) {
        match spec.get(name) {
            Some(value) if name == "headroom" => policy.settings.headroom = headroom(value).at(name)?,
            Some(value) => {
                let assign = |text: String| setting::assign(&mut policy.settings, name, &text);
                scalar(value).at(name)?.map(assign).transpose().map_err(|cause| Fault::new(name, cause))?;
            }
            None => {}
        }
    }
    Ok(policy)
}

/// A warning for each field that is no setting.
pub(super) fn unknown_fields(json: &str) -> impl Iterator<Item = Fault> {
    allow_list::unread_spec_fields(Kind::Policy, json).into_iter().map(|path| {
        let hint = match path.strip_prefix("spec.headroom.") {
            Some(_) => " (amounts go under headroom.perNode)".to_owned(),
            None => setting::suggestion(path.trim_start_matches("spec.")),
        };
        Fault::new(path, format_args!("not a setting of this version{hint}")).so("it is ignored")
    })
}

pub(super) fn names(list: &Value) -> Result<Vec<Name>, Fault> {
    let json = list.to_string();
    let names: Option<Vec<Text>> = wire::parse(&json)?;
    each("", &names.unwrap_or_default(), |name| name.required().map(Name::from))
}

fn headroom(headroom: &Value) -> Result<Option<Headroom>, Fault> {
    let Some(headroom) = fields(headroom, "{perNode: {cpu: 5%}}")? else { return Ok(None) };
    let per_node = headroom.get("perNode").unwrap_or(&Value::Null);
    let Some(amounts) = fields(per_node, "{cpu: 5%, memory: 2Gi}").at("perNode")? else { return Ok(None) };
    let mut headroom = Headroom::default();
    for (resource, amount) in amounts {
        let field = format!("perNode.{resource}");
        if let Some(text) = scalar(amount).at(&field)? {
            let margin = setting::margin(resource, &text).map_err(|cause| Fault::new(&field, cause))?;
            headroom.0.insert(resource.as_str().into(), margin);
        }
    }
    Ok(Some(headroom))
}

pub(super) fn fields<'a>(value: &'a Value, example: &str) -> Result<Option<&'a Map<String, Value>>, Fault> {
    match value {
        Value::Null => Ok(None),
        Value::Object(fields) => Ok(Some(fields)),
        _ => Err(Fault::because(format_args!("expected an object such as {example}"))),
    }
}

/// A value's spelling, whether it is quoted or not.
pub(super) fn scalar(value: &Value) -> Result<Option<String>, Fault> {
    let json = value.to_string();
    Ok(wire::parse::<Number>(&json)?.given().map(|text| text.trim().to_owned()))
}
