//! Label sets.

use std::sync::Arc;

use crate::keys;

/// A name, key or value. Shared, since a cluster repeats few strings many times.
pub type Name = Arc<str>;

/// Labels or annotations, in key order.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(Vec<(Name, Name)>);

impl Labels {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&Name> {
        // Label sets are short, and unequal lengths settle most comparisons.
        self.0.iter().find(|(known, _)| **known == *key).map(|(_, value)| value)
    }

    /// The value of a well-known `key`, or of its older spelling.
    pub fn well_known(&self, key: &str) -> Option<&Name> {
        self.get(key).or_else(|| self.get(keys::ALIASES.iter().find(|(_, standard)| *standard == key)?.0))
    }

    /// Whether `key` has exactly this value.
    pub fn has(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|known| **known == *value)
    }

    /// Sets `key`, replacing any earlier value.
    pub fn insert(&mut self, key: impl Into<Name>, value: impl Into<Name>) {
        let key = key.into();
        match self.0.binary_search_by(|(known, _)| known.cmp(&key)) {
            Ok(at) => self.0[at].1 = value.into(),
            Err(at) => self.0.insert(at, (key, value.into())),
        }
    }

    /// Drops `key`.
    pub fn remove(&mut self, key: &str) {
        self.0.retain(|(known, _)| **known != *key);
    }

    /// Sets every label of `other`.
    pub fn merge(&mut self, other: &Labels) {
        other.iter().for_each(|(key, value)| self.insert(key.clone(), value.clone()));
    }

    /// The pairs, in key order.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(Name, Name)> = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        // Reversed, so that the last value of a key is the one that stays.
        pairs.reverse();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|a, b| a.0 == b.0);
        Self(pairs)
    }
}
