//! NodeOverlays. One with a bad spec is kept, without effect, so that its status can say why.

use tenon_model::{Kind, Money, Operator, Overlay, PriceChange, Requirement, keys, standard_key};

use super::Interner;
use super::amounts::Amounts;
use super::metadata::{Condition, Metadata, conditions};
use super::observed::ready_generation;
use super::selector::Expression;
use crate::error::{At, Fault};
use crate::wire::{self, Number, Raw, each, objects};
use crate::{allow_list, setting};

const MAX_REQUIREMENTS: usize = 100;
const MAX_WEIGHT: u32 = 10_000;
const FIXED_RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pods"];

objects! {
    struct WireOverlay<'a> {
        metadata: Metadata<'a>,
        spec: Raw<'a>,
        status: Status<'a>,
    }

    struct Spec<'a> {
        requirements: Option<Vec<Expression<'a>>>,
        price: Number<'a>,
        price_adjustment: Number<'a>,
        capacity: Raw<'a>,
        weight: Option<u32>,
    }

    struct Status<'a> {
        conditions: Vec<Condition<'a>>,
    }
}

pub(super) fn overlay(json: &str, interner: &mut Interner, warnings: &mut Vec<Fault>) -> Result<Overlay, Fault> {
    let WireOverlay { metadata, spec, status } = wire::parse(json)?;
    let terms = terms(spec, interner).at("spec").unwrap_or_else(|fault| {
        let defect = Some(fault.to_string().into());
        warnings.push(fault.so("the overlay has no effect"));
        Overlay { defect, ..Overlay::default() }
    });
    warnings.extend(allow_list::unknown_spec_fields(Kind::Overlay, json));
    Ok(Overlay {
        name: metadata.name(interner)?,
        uid: (*metadata.uid).into(),
        generation: metadata.generation,
        conditions: conditions(&status.conditions, interner)?,
        observed_generation: ready_generation(json).unwrap_or(0),
        ..terms
    })
}

fn terms(spec: Raw, interner: &mut Interner) -> Result<Overlay, Fault> {
    let spec: Spec = spec.parse()?;
    let listed =
        spec.requirements.ok_or_else(|| Fault::new("requirements", "missing; write [] to match every node"))?;
    let price = match (spec.price.given(), spec.price_adjustment.given()) {
        (None, None) => None,
        (Some(price), None) => Some(PriceChange::To(dollars(price).at("price")?)),
        (None, Some(change)) => Some(adjustment(change).at("priceAdjustment")?),
        (Some(_), Some(_)) => return Err(Fault::new("priceAdjustment", "cannot stand beside a price")),
    };
    let amounts = Amounts::parse(spec.capacity).at("capacity")?;
    let capacity = amounts.in_units().map(|amount| match amount? {
        (name, _) if FIXED_RESOURCES.contains(&name) => Err(Fault::new(name, "only extended resources can be set")),
        (name, amount) => Ok((interner.name(name), amount)),
    });
    let capacity = capacity.collect::<Result<_, Fault>>().at("capacity")?;
    if let Some(weight) = spec.weight.filter(|weight| !(1..=MAX_WEIGHT).contains(weight)) {
        return Err(Fault::new("weight", format_args!("{weight} is not from 1 to {MAX_WEIGHT}")));
    }
    let (requirements, weight) = (requirements(&listed, interner)?, spec.weight.unwrap_or(0));
    Ok(Overlay { requirements, price, capacity, weight, ..Overlay::default() })
}

/// The field `requirements`, of an overlay or of a part of a PriceAgreement.
pub(super) fn requirements(listed: &[Expression], interner: &mut Interner) -> Result<Vec<Requirement>, Fault> {
    if listed.len() > MAX_REQUIREMENTS {
        let cause = format!("{} entries, but at most {MAX_REQUIREMENTS} are allowed", listed.len());
        return Err(Fault::new("requirements", cause));
    }
    each("requirements", listed, |expression| {
        let wanted = expression.of_claim(interner)?.requirement;
        let key = standard_key(&wanted.key);
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        let is_karpenters = domain == "karpenter.sh" || domain.ends_with(".karpenter.sh");
        if key == keys::HOSTNAME || (is_karpenters && ![keys::CAPACITY_TYPE, keys::NODE_POOL].contains(&key)) {
            return Err(Fault::new("key", format_args!("the label {key} cannot be required")));
        }
        if wanted.operator == Operator::NotIn && wanted.values.is_empty() {
            return Err(Fault::new("values", "NotIn needs at least one"));
        }
        Ok(Requirement { key: interner.name(key), ..wanted.clone() })
    })
}

pub(super) fn dollars(text: &str) -> Result<Money, Fault> {
    setting::dollars(text.trim()).map_err(Fault::because)
}

fn adjustment(text: &str) -> Result<PriceChange, Fault> {
    let refuse = || {
        let examples = r#""+0.05", "-0.05", "+10%" or "-10%", in quotes and down to "-100%""#;
        Fault::because(format_args!("{text:?} is not a change such as {examples}"))
    };
    let (sign, size) = match text.trim().split_at_checked(1) {
        Some(("+", size)) => (1.0, size),
        Some(("-", size)) => (-1.0, size),
        _ => return Err(refuse()),
    };
    let number = setting::dollars(size.strip_suffix('%').unwrap_or(size).trim_end()).map_err(|_| refuse())?.times(sign);
    match 1.0 + number.dollars() / 100.0 {
        _ if !size.ends_with('%') => Ok(PriceChange::By(number)),
        factor if factor >= 0.0 => Ok(PriceChange::Times(factor)),
        _ => Err(refuse()),
    }
}
