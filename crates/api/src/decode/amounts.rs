//! Lists of quantities by resource name.

use std::collections::BTreeMap;

use tenon_model::Resources;

use crate::error::{At, Fault};
use crate::quantity::parse_nanos;
use crate::wire::{Number, Raw, Text};

/// Amounts in thousandths, to which the API server rounds. Zeros are kept: a stated zero beats a default.
#[derive(Clone, Default)]
pub(super) struct Amounts<'a>(pub(super) BTreeMap<Text<'a>, u128>);

impl<'a> Amounts<'a> {
    pub(super) fn parse(raw: Raw<'a>) -> Result<Self, Fault> {
        let listed: BTreeMap<Text, Option<Number>> = raw.parse()?;
        let stated = listed.into_iter().filter_map(|(name, quantity)| Some((name, quantity?)));
        let amounts = stated.map(|(name, quantity)| {
            let nanos = parse_nanos(quantity.trim()).at(&*name)?;
            Ok((name, nanos.div_ceil(1_000_000)))
        });
        amounts.collect::<Result<_, Fault>>().map(Self)
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.combine(other, u128::saturating_add);
    }

    pub(super) fn raise_to(&mut self, other: &Self) {
        self.combine(other, u128::max);
    }

    /// Takes from `other` the names that are missing here.
    pub(super) fn fill_from(&mut self, other: &Self) {
        self.combine(other, |own, _| own);
    }

    /// Each amount in the model's units, rounded up.
    pub(super) fn in_units(&self) -> impl Iterator<Item = Result<(&str, i64), Fault>> {
        self.0.iter().map(|(name, millis)| {
            let units = if *name == "cpu" { *millis } else { millis.div_ceil(1000) };
            Ok((&**name, i64::try_from(units).map_err(|_| Fault::new(&**name, "too large"))?))
        })
    }

    pub(super) fn to_resources(&self) -> Result<Resources, Fault> {
        self.in_units().collect()
    }

    fn combine(&mut self, other: &Self, both: fn(u128, u128) -> u128) {
        for (name, amount) in &other.0 {
            self.0.entry(name.clone()).and_modify(|own| *own = both(*own, *amount)).or_insert(*amount);
        }
    }
}

pub(super) fn resources(raw: Raw) -> Result<Resources, Fault> {
    Amounts::parse(raw)?.to_resources()
}
