//! The spelling of headroom.

use tenon_model::{Headroom, Margin};

use super::{share, spell_share};
use crate::{format_bytes, format_millis, parse_millis, parse_units};

pub(super) const RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

// Beyond these, a unit has most likely been forgotten or mistyped, and the bill would be the first to show it.
const MAX_SHARE: f64 = 0.5;
const MAX_MILLICORES: i64 = 32_000;
const MIN_BYTES: i64 = 1 << 20;
const MAX_BYTES: i64 = 256 << 30;

/// A percentage of both CPU and memory such as `5%`, a list such as `cpu=5%,memory=2Gi`, or `0` for none.
pub fn headroom(text: &str) -> Result<Headroom, String> {
    if text == "0" {
        return Ok(Headroom::default());
    }
    if text.ends_with('%') && !text.contains(['=', ':']) {
        return modest_share(text).map(Headroom::share);
    }
    let mut headroom = Headroom::default();
    for part in text.split(',') {
        let refuse = || format!("{text:?} is not a percentage such as 5% or a list such as cpu=5%,memory=2Gi");
        let (resource, amount) = part.split_once('=').ok_or_else(refuse)?;
        let resource = resource.trim();
        let margin = margin(resource, amount.trim()).map_err(|cause| format!("{resource}: {cause}"))?;
        if headroom.0.insert(resource.into(), margin).is_some() {
            return Err(format!("{resource}: is given twice"));
        }
    }
    Ok(headroom)
}

/// A percentage or a quantity of one resource.
pub(crate) fn margin(resource: &str, text: &str) -> Result<Margin, String> {
    if !RESOURCES.contains(&resource) {
        return Err(format!("not one of {}", RESOURCES.join(", ")));
    }
    if text.ends_with('%') {
        return modest_share(text).map(Margin::Share);
    }
    let (amount, range, examples) = match resource {
        "cpu" => (parse_millis(text), 1..=MAX_MILLICORES, "500m or 5%"),
        _ => (parse_units(text), MIN_BYTES..=MAX_BYTES, "2Gi or 5%"),
    };
    match amount.map_err(|error| error.to_string())? {
        amount if amount == 0 || range.contains(&amount) => Ok(Margin::Absolute(amount)),
        _ => {
            let [least, most] = [*range.start(), *range.end()].map(|end| spell_margin(resource, Margin::Absolute(end)));
            Err(format!("{text:?} is not from {least} to {most}; write it like {examples}"))
        }
    }
}

pub(crate) fn spell_margin(resource: &str, margin: Margin) -> String {
    match margin {
        Margin::Share(share) => spell_share(share),
        Margin::Absolute(amount) if resource == "cpu" => format_millis(amount),
        Margin::Absolute(amount) => format_bytes(amount),
    }
}

pub(super) fn spell_headroom(headroom: &Headroom) -> String {
    let parts = headroom.0.iter().map(|(resource, margin)| format!("{resource}={}", spell_margin(resource, *margin)));
    if headroom.0.is_empty() { "0".into() } else { parts.collect::<Vec<_>>().join(",") }
}

fn modest_share(text: &str) -> Result<f64, String> {
    let modest = share(text).ok().filter(|share| *share <= MAX_SHARE);
    modest.ok_or_else(|| format!("{text:?} is not a percentage from 0% to {}", spell_share(MAX_SHARE)))
}
