//! Label selectors, node selectors and their requirements.

use tenon_model::{LabelSelector, NodeSelector, NodeSelectorTerm, Operator, PoolRequirement, Requirement};

use super::Interner;
use crate::error::{At, Fault};
use crate::wire::{self, Text, TextMap, each, objects};

/// Label selectors know the first four, node selectors six, NodePools all.
pub(super) const OPERATORS: [(&str, Operator); 8] = [
    ("In", Operator::In),
    ("NotIn", Operator::NotIn),
    ("Exists", Operator::Exists),
    ("DoesNotExist", Operator::DoesNotExist),
    ("Gt", Operator::Gt),
    ("Lt", Operator::Lt),
    ("Gte", Operator::Gte),
    ("Lte", Operator::Lte),
];
const LABEL_OPERATORS: usize = 4;
const NODE_OPERATORS: usize = 6;
const MAX_MIN_VALUES: u32 = 50;

objects! {
    pub(crate) struct Expression<'a> {
        key: Text<'a>,
        operator: Text<'a>,
        values: Vec<Text<'a>>,
        min_values: Option<u32>,
    }

    pub(super) struct Selector<'a> {
        match_labels: TextMap<'a>,
        match_expressions: Vec<Expression<'a>>,
    }

    pub(super) struct NodeTerms<'a> {
        node_selector_terms: Vec<NodeTerm<'a>>,
    }

    pub(super) struct NodeTerm<'a> {
        match_expressions: Vec<Expression<'a>>,
        match_fields: Vec<Expression<'a>>,
    }
}

/// Selects by exact values.
pub(super) fn exact(labels: &TextMap, interner: &mut Interner) -> LabelSelector {
    LabelSelector::exact(labels.iter().map(|(key, value)| (interner.name(key), interner.name(value))))
}

/// Converts a selector that may be absent, and adds `extra` to it. Equal selectors come out equal, however written.
pub(super) fn label_selector(
    selector: Option<&Selector>,
    extra: Vec<Requirement>,
    interner: &mut Interner,
) -> Result<Option<LabelSelector>, Fault> {
    let Some(selector) = selector else { return Ok(None) };
    let mut all = each("matchExpressions", &selector.match_expressions, |e| e.convert(LABEL_OPERATORS, interner))?;
    all.extend(exact(&selector.match_labels, interner).0.into_iter().chain(extra));
    all.sort();
    all.dedup();
    Ok(Some(LabelSelector(all)))
}

/// Converts a label selector that stands alone.
pub(crate) fn policy_selector(json: &str) -> Result<LabelSelector, Fault> {
    let selector: Option<Selector> = wire::parse(json)?;
    Ok(label_selector(selector.as_ref(), Vec::new(), &mut Interner::default())?.unwrap_or_default())
}

impl NodeTerms<'_> {
    pub(super) fn convert(&self, interner: &mut Interner) -> Result<NodeSelector, Fault> {
        each("nodeSelectorTerms", &self.node_selector_terms, |term| term.convert(interner)).map(NodeSelector)
    }
}

impl NodeTerm<'_> {
    pub(super) fn convert(&self, interner: &mut Interner) -> Result<NodeSelectorTerm, Fault> {
        Ok(NodeSelectorTerm {
            labels: each("matchExpressions", &self.match_expressions, |e| e.convert(NODE_OPERATORS, interner))?,
            names: each("matchFields", &self.match_fields, |field| {
                field.key.one_of(&[("metadata.name", ())]).at("key")?;
                field.convert(NODE_OPERATORS, interner)
            })?,
        })
    }
}

impl Expression<'_> {
    /// Converts a requirement of a NodeClaim.
    pub(super) fn of_claim(&self, interner: &mut Interner) -> Result<PoolRequirement, Fault> {
        Ok(PoolRequirement { requirement: self.convert(OPERATORS.len(), interner)?, min_values: self.min_values })
    }

    /// Converts a requirement of a NodePool, whose `minValues` must be within reach.
    pub(super) fn of_pool(&self, interner: &mut Interner) -> Result<PoolRequirement, Fault> {
        let requirement = self.convert(OPERATORS.len(), interner)?;
        match self.min_values {
            Some(least) if !(1..=MAX_MIN_VALUES).contains(&least) => {
                Err(Fault::new("minValues", format_args!("{least} is not from 1 to {MAX_MIN_VALUES}")))
            }
            Some(least) if requirement.operator == Operator::In && least as usize > self.values.len() => {
                Err(Fault::new("minValues", format_args!("{least} is more than the values listed")))
            }
            min_values => Ok(PoolRequirement { requirement, min_values }),
        }
    }

    fn convert(&self, operators: usize, interner: &mut Interner) -> Result<Requirement, Fault> {
        let key = interner.name(self.key.required().at("key")?);
        let operator = self.operator.one_of(&OPERATORS[..operators]).at("operator")?;
        let is_integer = matches!(self.values.as_slice(), [value] if value.parse::<i64>().is_ok());
        match operator {
            Operator::In if self.values.is_empty() => Err(Fault::new("values", "In needs at least one")),
            Operator::Gt | Operator::Lt | Operator::Gte | Operator::Lte if !is_integer => {
                Err(Fault::new("values", format_args!("{operator:?} needs exactly one whole number")))
            }
            _ => Ok(Requirement { key, operator, values: interner.names(&self.values) }),
        }
    }
}
