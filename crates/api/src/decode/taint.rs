//! Taints and tolerations.

use tenon_model::{Effect, Taint, Toleration};

use super::Interner;
use crate::error::{At, Fault};
use crate::wire::{Text, each, objects};

const EFFECTS: [(&str, Effect); 3] = [
    ("NoSchedule", Effect::NoSchedule),
    ("PreferNoSchedule", Effect::PreferNoSchedule),
    ("NoExecute", Effect::NoExecute),
];

objects! {
    /// A taint, or with an operator a toleration.
    pub(super) struct WireTaint<'a> {
        key: Text<'a>,
        operator: Text<'a>,
        value: Text<'a>,
        effect: Text<'a>,
    }
}

pub(super) fn taints(field: &str, taints: &[WireTaint], interner: &mut Interner) -> Result<Vec<Taint>, Fault> {
    each(field, taints, |taint| {
        Ok(Taint {
            key: interner.name(taint.key.required().at("key")?),
            value: interner.name(&taint.value),
            effect: taint.effect.one_of(&EFFECTS).at("effect")?,
        })
    })
}

impl WireTaint<'_> {
    /// The toleration; `None` if it compares numbers, which the model does not.
    pub(super) fn toleration(&self, interner: &mut Interner) -> Result<Option<Toleration>, Fault> {
        if self.operator == "Gt" || self.operator == "Lt" {
            return Ok(None);
        }
        let any_value = self.operator.one_of(&[("", false), ("Equal", false), ("Exists", true)]).at("operator")?;
        if !any_value && self.key.is_empty() {
            return Err(Fault::new("key", "missing, which only the operator Exists allows"));
        }
        Ok(Some(Toleration {
            key: interner.given(&self.key),
            value: (!any_value).then(|| interner.name(&self.value)),
            effect: self.effect.given().map(|_| self.effect.one_of(&EFFECTS)).transpose().at("effect")?,
        }))
    }
}
