//! Amounts of CPU, memory, pod slots and everything else that a node has.

use std::iter::Sum;
use std::ops::{AddAssign, SubAssign};

use crate::Name;

/// Amounts by resource name: CPU in millicores, the rest in whole units. What is absent is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources {
    /// Millicores.
    pub cpu: i64,
    /// Bytes.
    pub memory: i64,
    /// Pod slots. A pod's own request holds 1.
    pub pods: i64,
    /// The other resources, in name order and without zeros, so that equal amounts compare equal.
    others: Vec<(Name, i64)>,
}

impl Resources {
    /// Only the three resources that every node has.
    pub fn new(cpu: i64, memory: i64, pods: i64) -> Self {
        Self { cpu, memory, pods, others: Vec::new() }
    }

    /// The amount of `name`.
    pub fn get(&self, name: &str) -> i64 {
        match name {
            "cpu" => self.cpu,
            "memory" => self.memory,
            "pods" => self.pods,
            _ => self.others.iter().find(|(known, _)| **known == *name).map_or(0, |(_, amount)| *amount),
        }
    }

    /// Replaces the amount of `name`.
    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            "cpu" => self.cpu = amount,
            "memory" => self.memory = amount,
            "pods" => self.pods = amount,
            _ => match (self.others.binary_search_by(|(known, _)| (**known).cmp(name)), amount) {
                (Ok(at), 0) => drop(self.others.remove(at)),
                (Ok(at), _) => self.others[at].1 = amount,
                (Err(_), 0) => {}
                (Err(at), _) => self.others.insert(at, (name.into(), amount)),
            },
        }
    }

    /// The amounts that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        let common = [("cpu", self.cpu), ("memory", self.memory), ("pods", self.pods)];
        let others = self.others.iter().map(|(name, amount)| (&**name, *amount));
        common.into_iter().filter(|(_, amount)| *amount != 0).chain(others)
    }

    /// Raises each amount to at least that of `other`.
    pub fn raise_to(&mut self, other: &Resources) {
        other.iter().for_each(|(name, amount)| self.set(name, self.get(name).max(amount)));
    }

    /// Each amount, but no more than `most` has and no less than zero.
    pub fn within(&self, most: &Resources) -> Resources {
        self.iter().map(|(name, amount)| (name, amount.min(most.get(name)).max(0))).collect()
    }

    /// What is left of each amount without `other`, and no less than zero.
    pub fn beyond(&self, other: &Resources) -> Resources {
        self.iter().map(|(name, amount)| (name, amount.saturating_sub(other.get(name)).max(0))).collect()
    }

    /// Whether every amount is zero.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// The first requested resource that `room` has too little of. What is not requested is not checked.
    pub fn first_excess(&self, room: &Resources) -> Option<&str> {
        self.iter().find(|(name, amount)| *amount > room.get(name)).map(|(name, _)| name)
    }

    /// Whether these requests fit into `room`.
    pub fn fits(&self, room: &Resources) -> bool {
        self.first_excess(room).is_none()
    }

    fn combine(&mut self, other: &Resources, by: impl Fn(i64, i64) -> i64) {
        (self.cpu, self.memory, self.pods) =
            (by(self.cpu, other.cpu), by(self.memory, other.memory), by(self.pods, other.pods));
        other.others.iter().for_each(|(name, amount)| self.set(name, by(self.get(name), *amount)));
    }
}

impl AddAssign<&Resources> for Resources {
    fn add_assign(&mut self, other: &Resources) {
        self.combine(other, i64::saturating_add);
    }
}

impl SubAssign<&Resources> for Resources {
    fn sub_assign(&mut self, other: &Resources) {
        self.combine(other, i64::saturating_sub);
    }
}

impl<'a> Sum<&'a Resources> for Resources {
    fn sum<I: Iterator<Item = &'a Resources>>(parts: I) -> Self {
        let mut total = Resources::default();
        parts.for_each(|part| total += part);
        total
    }
}

impl<K: AsRef<str>> FromIterator<(K, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (K, i64)>>(amounts: I) -> Self {
        let mut resources = Resources::default();
        amounts.into_iter().for_each(|(name, amount)| resources.set(name.as_ref(), amount));
        resources
    }
}
