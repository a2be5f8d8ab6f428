//! Finds the selectors that match a label set without trying them all.

use rustc_hash::FxHashMap;

use crate::{LabelSelector, Labels, Operator};

/// Selectors, each filed under a label that it demands.
#[derive(Debug, Default)]
pub struct SelectorIndex<'a> {
    selectors: Vec<&'a LabelSelector>,
    by_label: FxHashMap<(&'a str, &'a str), Vec<usize>>,
    unfiled: Vec<usize>,
}

impl<'a> SelectorIndex<'a> {
    /// Adds a selector, which takes the next position.
    pub fn push(&mut self, selector: &'a LabelSelector) {
        let position = self.selectors.len();
        self.selectors.push(selector);
        let filed_under = |key, value| self.by_label.get(&(key, value)).map_or(0, Vec::len);
        let demands = selector.0.iter().filter(|requirement| requirement.operator == Operator::In);
        // The least crowded label, so that one that every workload shares does not collect them all.
        let rarest = demands.min_by_key(|r| r.values.iter().map(|value| filed_under(&r.key, value)).sum::<usize>());
        match rarest {
            Some(demand) => {
                demand.values.iter().for_each(|v| self.by_label.entry((&demand.key, v)).or_default().push(position));
            }
            None => self.unfiled.push(position),
        }
    }

    /// The positions of the selectors that match `labels`, in order.
    pub fn matching(&self, labels: &Labels) -> Vec<usize> {
        let by_label: &FxHashMap<(&str, &str), Vec<usize>> = &self.by_label;
        let filed = labels.iter().filter_map(|(key, value)| by_label.get(&(&**key, &**value))).flatten();
        let mut found: Vec<usize> =
            filed.chain(&self.unfiled).copied().filter(|&at| self.selectors[at].matches(labels)).collect();
        found.sort_unstable();
        found.dedup();
        found
    }
}
