//! Counts, sums and timings by metric and labels.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::encoding::EncodeMetric;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::histogram::Histogram;
use tenon_model::{Name, Timestamp};

use crate::names::{Metric, Shape};
use crate::page::{self, Page};
use crate::summary::{self, Summary};

pub(crate) type Labels = Vec<(&'static str, Name)>;

/// The library's `Family` cannot list its series, and so could not forget those of a deleted pool.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    sums: Families<f64>,
    histograms: Families<Histogram>,
    summaries: Families<Summary>,
}

type Families<T> = BTreeMap<&'static str, (&'static Metric, BTreeMap<Labels, T>)>;

impl Ledger {
    pub(crate) fn count<const N: usize>(&mut self, metric: &'static Metric, labels: [&str; N]) {
        self.add(metric, labels, 1.0);
    }

    /// Adds to a counter or gauge. Adding 0 makes the series exist.
    pub(crate) fn add<const N: usize>(&mut self, metric: &'static Metric, labels: [&str; N], amount: f64) {
        *series(&mut self.sums, metric, &labels, f64::default) += amount;
    }

    /// Adds an observation to a histogram.
    pub(crate) fn time<const N: usize>(&mut self, metric: &'static Metric, labels: [&str; N], seconds: f64) {
        let empty = || Histogram::new(metric.bounds().iter().copied());
        series(&mut self.histograms, metric, &labels, empty).observe(seconds);
    }

    /// Adds an observation to a summary.
    pub(crate) fn sample(&mut self, metric: &'static Metric, labels: &[&str], now: Timestamp, seconds: f64) {
        series(&mut self.summaries, metric, labels, Summary::default).observe(now, seconds);
    }

    /// Drops every series that `keep` refuses.
    pub(crate) fn retain(&mut self, keep: impl Fn(&Metric, &Labels) -> bool) {
        fn retain<T>(families: &mut Families<T>, keep: impl Fn(&Metric, &Labels) -> bool) {
            families.values_mut().for_each(|(metric, series)| series.retain(|labels, _| keep(metric, labels)));
            families.retain(|_, (_, series)| !series.is_empty());
        }
        retain(&mut self.sums, &keep);
        retain(&mut self.histograms, &keep);
        retain(&mut self.summaries, &keep);
    }

    /// Writes all but the summaries.
    pub(crate) fn write(&self, page: &mut Page) -> fmt::Result {
        for (metric, series) in self.sums.values() {
            match metric.shape {
                Shape::Counter => write(page, metric, MetricType::Counter, series, |sum| ConstCounter::new(*sum))?,
                _ => page::gauge(page, metric, series.iter().map(|(labels, sum)| (labels, *sum)))?,
            }
        }
        let mut histograms = self.histograms.values();
        histograms.try_for_each(|(metric, series)| write(page, metric, MetricType::Histogram, series, Histogram::clone))
    }

    pub(crate) fn summaries(&self, now: Timestamp) -> String {
        let families = self.summaries.values().cloned();
        families.map(|(metric, series)| summary::text(metric, Vec::from_iter(series), now)).collect()
    }
}

fn series<'a, T>(
    all: &'a mut Families<T>,
    metric: &'static Metric,
    values: &[&str],
    empty: impl Fn() -> T,
) -> &'a mut T {
    debug_assert_eq!(values.len(), metric.labels.len(), "the labels of {}", metric.name);
    let labels = metric.labels.iter().zip(values).map(|(name, value)| (*name, Name::from(*value))).collect();
    all.entry(metric.name).or_insert((metric, BTreeMap::new())).1.entry(labels).or_insert_with(empty)
}

fn write<T, M: EncodeMetric>(
    page: &mut Page,
    metric: &Metric,
    kind: MetricType,
    series: &BTreeMap<Labels, T>,
    as_metric: impl Fn(&T) -> M,
) -> fmt::Result {
    // The library adds a counter's suffix.
    let mut family = page.encode_descriptor(metric.name.trim_end_matches("_total"), metric.help, None, kind)?;
    series.iter().try_for_each(|(labels, value)| as_metric(value).encode(family.encode_family(&page::given(labels))?))
}
