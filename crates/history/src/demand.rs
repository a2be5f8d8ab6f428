//! How many replicas workloads wanted over time.

use std::collections::BTreeMap;

use tenon_model::Key;

use crate::prometheus::{Series, Span};

/// Each change of a count, in order. Before the first it is 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Curve(pub Vec<(i64, u32)>);

/// The curves of all objects of one kind.
#[derive(Debug, Default)]
pub(crate) struct Curves(pub BTreeMap<Key, Curve>);

impl Curves {
    /// Takes in counts above 0. Only at `steps` was anything scraped, so at any other a count holds.
    pub fn extend(&mut self, answer: &[Series], label: &str, steps: &[i64]) {
        let mut found: BTreeMap<Key, &Series> = answer.iter().map(|series| (series.key(label), series)).collect();
        found.keys().for_each(|key| _ = self.0.entry(key.clone()).or_default());
        for (key, curve) in &mut self.0 {
            let points: BTreeMap<i64, f64> = found.remove(key).into_iter().flat_map(Series::points).collect();
            let steps = &steps[..if points.is_empty() { steps.len().min(1) } else { steps.len() }];
            steps.iter().for_each(|at| curve.set(*at, points.get(at).map_or(0, |count| *count as u32)));
        }
    }
}

impl Curve {
    pub fn sum<'a>(curves: impl Iterator<Item = &'a Curve>) -> Self {
        let mut changes: BTreeMap<i64, i64> = BTreeMap::new();
        curves.flat_map(Curve::changes).for_each(|(at, change)| *changes.entry(at).or_default() += change);
        let (mut sum, mut count) = (Self::default(), 0);
        for (at, change) in changes {
            count += change;
            sum.set(at, count as u32);
        }
        sum
    }

    pub fn at(&self, moment: i64) -> u32 {
        self.0[..self.0.partition_point(|(at, _)| *at <= moment)].last().map_or(0, |(_, count)| *count)
    }

    /// How many pods scaling has added after `start`.
    pub fn growth(&self, start: i64) -> i64 {
        self.changes().filter(|(at, _)| *at > start).map(|(_, change)| change.max(0)).sum()
    }

    /// The times at which it leaves 0.
    pub fn starts(&self) -> impl Iterator<Item = i64> {
        self.changes()
            .zip(&self.0)
            .filter(|((_, change), (_, count))| *change == i64::from(*count))
            .map(|((at, _), _)| at)
    }

    pub fn pod_hours(&self, span: &Span) -> f64 {
        self.changes().map(|(at, change)| change as f64 * (span.end - at).max(0) as f64).sum::<f64>() / 3600.0
    }

    fn changes(&self) -> impl Iterator<Item = (i64, i64)> {
        let earlier = [0].into_iter().chain(self.0.iter().map(|(_, count)| *count));
        self.0.iter().zip(earlier).map(|((at, count), earlier)| (*at, i64::from(*count) - i64::from(earlier)))
    }

    fn set(&mut self, at: i64, count: u32) {
        let last = self.0.last().copied().unwrap_or_default();
        self.0.extend((at > last.0 && count != last.1).then_some((at, count)));
    }
}
