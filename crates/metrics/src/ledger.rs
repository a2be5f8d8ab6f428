//! Counts, sums and timings by metric and labels.

use std::collections::{BTreeMap, VecDeque};

use tenon_model::{Name, SignedDuration, Timestamp};

use crate::names::{Metric, Shape};
use crate::page::{Page, Tags};

/// Those of Karpenter's summaries, which its dashboards ask for by name.
const QUANTILES: [f64; 5] = [0.0, 0.5, 0.9, 0.99, 1.0];
/// A summary's quantiles are of the observations of this long,
const WINDOW: SignedDuration = SignedDuration::from_mins(10);
/// and of no more than the latest so many.
const WINDOW_SIZE: usize = 4096;

#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger(BTreeMap<&'static str, Family>);

#[derive(Clone, Debug)]
struct Family {
    metric: &'static Metric,
    /// By the values of the metric's labels.
    series: BTreeMap<Vec<Name>, Series>,
}

#[derive(Clone, Debug, Default)]
struct Series {
    sum: f64,
    count: u64,
    /// Of a histogram: how many observations each bound is the first to hold.
    buckets: Vec<u64>,
    /// Of a summary.
    recent: VecDeque<(Timestamp, f64)>,
}

impl Ledger {
    pub(crate) fn count<const N: usize>(&mut self, metric: &'static Metric, labels: [&str; N]) {
        self.add(metric, labels, 1.0);
    }

    /// Adds to a counter or gauge. Adding 0 makes the series exist.
    pub(crate) fn add<const N: usize>(&mut self, metric: &'static Metric, labels: [&str; N], amount: f64) {
        self.series(metric, &labels).sum += amount;
    }

    /// Adds an observation to a histogram.
    pub(crate) fn time<const N: usize>(&mut self, metric: &'static Metric, labels: [&str; N], seconds: f64) {
        let (series, bounds) = (self.series(metric, &labels), metric.bounds());
        (series.sum, series.count) = (series.sum + seconds, series.count + 1);
        series.buckets.resize(bounds.len() + 1, 0);
        series.buckets[bounds.partition_point(|bound| *bound < seconds)] += 1;
    }

    /// Adds an observation to a summary.
    pub(crate) fn sample<const N: usize>(
        &mut self,
        metric: &'static Metric,
        labels: [&str; N],
        now: Timestamp,
        seconds: f64,
    ) {
        let series = self.series(metric, &labels);
        (series.sum, series.count) = (series.sum + seconds, series.count + 1);
        if series.recent.len() == WINDOW_SIZE {
            series.recent.pop_front();
        }
        series.recent.push_back((now, seconds));
    }

    /// Drops every series that has this label.
    pub(crate) fn forget(&mut self, label: &str, value: &str) {
        for Family { metric, series } in self.0.values_mut() {
            if let Some(at) = metric.labels.iter().position(|name| *name == label) {
                series.retain(|values, _| *values[at] != *value);
            }
        }
    }

    pub(crate) fn write(&self, page: &mut Page, now: Timestamp, is_shown: impl Fn(&Metric) -> bool) {
        for Family { metric, series } in self.0.values().filter(|family| is_shown(family.metric)) {
            for (values, series) in series {
                series.write(page, metric, &metric.labels.iter().zip(values).collect(), now);
            }
        }
    }

    fn series(&mut self, metric: &'static Metric, labels: &[&str]) -> &mut Series {
        debug_assert_eq!(labels.len(), metric.labels.len(), "the labels of {}", metric.name);
        let family = self.0.entry(metric.name).or_insert(Family { metric, series: BTreeMap::new() });
        family.series.entry(labels.iter().copied().map(Name::from).collect()).or_default()
    }
}

impl Series {
    fn write(&self, page: &mut Page, metric: &Metric, tags: &Tags, now: Timestamp) {
        match metric.shape {
            Shape::Counter | Shape::Gauge => return page.sample(metric, "", tags, self.sum),
            Shape::Histogram(bounds) => {
                let mut total = 0;
                for (bound, count) in bounds.iter().map(f64::to_string).chain(["+Inf".into()]).zip(&self.buckets) {
                    total += count;
                    page.sample(metric, "_bucket", &tags.clone().with("le", &bound), total as f64);
                }
            }
            Shape::Summary => {
                let recent = self.recent.iter().filter(|(at, _)| now.duration_since(*at) < WINDOW);
                let mut values: Vec<f64> = recent.map(|(_, value)| *value).collect();
                values.sort_by(f64::total_cmp);
                for quantile in QUANTILES {
                    let rank = (quantile * values.len() as f64).ceil() as usize;
                    let value = values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN);
                    page.sample(metric, "", &tags.clone().with("quantile", &quantile.to_string()), value);
                }
            }
        }
        page.sample(metric, "_sum", tags, self.sum);
        page.sample(metric, "_count", tags, self.count as f64);
    }
}
