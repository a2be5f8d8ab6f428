//! Tells what a later Karpenter may have added to a NodePool from a slip of the keyboard.

use tenon_model::{DisruptionReason, UnknownSetting};

use crate::error::Fault;
use crate::wire::Text;

/// A word that is so few edits from a known one is misspelt.
const SLIP: usize = 2;

pub(super) struct Novelties {
    /// Whether an API server has accepted the pool, so that some definition allows all that it has.
    is_stored: bool,
    found: Vec<(Fault, UnknownSetting)>,
}

impl Novelties {
    pub fn new(is_stored: bool) -> Self {
        Self { is_stored, found: Vec::new() }
    }

    /// Whether the word is none of the known ones, nor meant to be. It then holds this disruption.
    pub fn is_new_word<T>(
        &mut self,
        field: &str,
        word: &Text,
        known: &[(&str, T)],
        holds: &[DisruptionReason],
    ) -> bool {
        let is_meant = |name: &str| {
            **word == *name
                || (!self.is_stored && strsim::levenshtein(&word.to_lowercase(), &name.to_lowercase()) <= SLIP)
        };
        let is_new = !word.is_empty() && !known.iter().any(|(name, _)| is_meant(name));
        if is_new {
            let fault = Fault::new(field, format_args!("Tenon does not know {:?}", &**word));
            self.add(fault, format!("{:?} in {field}", &**word), holds);
        }
        is_new
    }

    /// What was read under `field`. In a stored pool, a fault only holds this disruption.
    pub fn excuse<T>(
        &mut self,
        field: &str,
        read: Result<T, Fault>,
        holds: &[DisruptionReason],
    ) -> Result<Option<T>, Fault> {
        match read {
            Err(fault) if self.is_stored => {
                self.add(Fault::new(field, &fault), format!("a value in {field} ({fault})"), holds);
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    /// A field that no NodePool has, as far as Tenon knows.
    pub fn add_field(&mut self, field: &str) {
        let holds = match field {
            "spec.template.metadata.annotations" => return,
            _ if field.starts_with("spec.template.") => UnknownSetting::of_nodes(field.into()).holds,
            _ => DisruptionReason::ALL.into(),
        };
        self.add(Fault::new(field, "not a field of karpenter.sh/v1 that Tenon knows"), field.to_owned(), &holds);
    }

    pub fn finish(self, warnings: &mut Vec<Fault>) -> Vec<UnknownSetting> {
        let (faults, settings): (Vec<_>, _) = self.found.into_iter().unzip();
        warnings.extend(faults);
        settings
    }

    fn add(&mut self, fault: Fault, what: String, holds: &[DisruptionReason]) {
        let reasons: Vec<&str> = holds.iter().map(|reason| reason.as_str()).collect();
        let fault = match &reasons[..] {
            [] => fault.so("it is ignored"),
            _ => fault.so(format_args!("pods get nodes without it, and no node goes as {}", reasons.join(" or "))),
        };
        self.found.push((fault, UnknownSetting { what: what.into(), holds: holds.to_vec() }));
    }
}
