//! Requirements on labels, and the selectors made of them.

use std::fmt;

use crate::{Labels, Name};

/// How a [`Requirement`] compares a label with its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operator {
    /// Present, with a listed value.
    In,
    /// Absent, or with no listed value.
    NotIn,
    /// Present.
    Exists,
    /// Absent.
    DoesNotExist,
    /// An integer above the one value.
    Gt,
    /// An integer below the one value.
    Lt,
    /// An integer at or above the one value. NodePools only.
    Gte,
    /// An integer at or below the one value. NodePools only.
    Lte,
}

/// One condition on one label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requirement {
    /// The label's key.
    pub key: Name,
    /// The comparison.
    pub operator: Operator,
    /// What the label's value is compared with.
    pub values: Vec<Name>,
}

impl Requirement {
    /// A requirement from plain strings.
    pub fn new<V: Into<Name>>(key: impl Into<Name>, operator: Operator, values: impl IntoIterator<Item = V>) -> Self {
        Self { key: key.into(), operator, values: values.into_iter().map(Into::into).collect() }
    }

    /// `key` must have exactly `value`.
    pub fn equals(key: impl Into<Name>, value: impl Into<Name>) -> Self {
        Self::new(key, Operator::In, [value])
    }

    /// Whether `labels` meet it.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key).map(|value| &**value))
    }

    /// Whether a label with this value, or an absent one, meets it.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|known| **known == *value));
        let order = || match self.values.as_slice() {
            [bound] => Some(value?.parse::<i64>().ok()?.cmp(&bound.parse().ok()?)),
            _ => None,
        };
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
            Operator::Gte => order().is_some_and(|order| order.is_ge()),
            Operator::Lte => order().is_some_and(|order| order.is_le()),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(", "));
        match self.operator {
            Operator::In if self.values.len() == 1 => write!(f, "{key}={values}"),
            Operator::In => write!(f, "{key} in ({values})"),
            Operator::NotIn => write!(f, "{key} notin ({values})"),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::Gt => write!(f, "{key}>{values}"),
            Operator::Lt => write!(f, "{key}<{values}"),
            Operator::Gte => write!(f, "{key}>={values}"),
            Operator::Lte => write!(f, "{key}<={values}"),
        }
    }
}

/// Requirements that must all hold; `matchLabels` are `In` with one value. An empty selector matches everything.
/// Where Kubernetes lets a selector be absent, which matches nothing, the field is an `Option`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelSelector(pub Vec<Requirement>);

impl LabelSelector {
    /// Selects by exact values.
    pub fn exact<K: Into<Name>, V: Into<Name>>(pairs: impl IntoIterator<Item = (K, V)>) -> Self {
        Self(pairs.into_iter().map(|(key, value)| Requirement::equals(key, value)).collect())
    }

    /// Whether it selects `labels`.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }
}

/// One alternative of a [`NodeSelector`]. An empty term matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeSelectorTerm {
    /// `matchExpressions`.
    pub labels: Vec<Requirement>,
    /// `matchFields`, all of which are on `metadata.name`.
    pub names: Vec<Requirement>,
}

impl NodeSelectorTerm {
    /// Whether it accepts the node.
    pub fn matches(&self, node_name: &str, labels: &Labels) -> bool {
        !(self.labels.is_empty() && self.names.is_empty())
            && self.labels.iter().all(|requirement| requirement.matches(labels))
            && self.names.iter().all(|requirement| requirement.accepts(Some(node_name)))
    }
}

/// Terms of which one must match. With no term it matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeSelector(pub Vec<NodeSelectorTerm>);

impl NodeSelector {
    /// Whether it accepts the node.
    pub fn matches(&self, node_name: &str, labels: &Labels) -> bool {
        self.0.iter().any(|term| term.matches(node_name, labels))
    }
}
