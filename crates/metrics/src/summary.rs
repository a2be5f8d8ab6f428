//! Summaries, which Karpenter's dashboards ask for and `prometheus-client` lacks.

use std::collections::VecDeque;

use prometheus_client::metrics::MetricType;
use tenon_model::{SignedDuration, Timestamp};

use crate::ledger::Labels;
use crate::names::Metric;
use crate::page;

const QUANTILES: [f64; 5] = [0.0, 0.5, 0.9, 0.99, 1.0];
/// Quantiles cover the observations of this long.
const WINDOW: SignedDuration = SignedDuration::from_mins(10);
/// Quantiles cover at most this many of the latest observations.
const WINDOW_SIZE: usize = 4096;

#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    sum: f64,
    count: f64,
    recent: VecDeque<(Timestamp, f64)>,
}

impl Summary {
    pub(crate) fn observe(&mut self, now: Timestamp, value: f64) {
        (self.sum, self.count) = (self.sum + value, self.count + 1.0);
        if self.recent.len() == WINDOW_SIZE {
            self.recent.pop_front();
        }
        self.recent.push_back((now, value));
    }

    /// Each sample's suffix, label `quantile` and value.
    fn samples(&self, now: Timestamp) -> Vec<(&'static str, String, f64)> {
        let recent = self.recent.iter().filter(|(at, _)| now.duration_since(*at) < WINDOW);
        let mut values: Vec<f64> = recent.map(|(_, value)| *value).collect();
        values.sort_by(f64::total_cmp);
        let quantiles = QUANTILES.map(|quantile| {
            let rank = (quantile * values.len() as f64).ceil() as usize;
            ("", quantile.to_string(), values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN))
        });
        [&quantiles[..], &[("_sum", String::new(), self.sum), ("_count", String::new(), self.count)]].concat()
    }
}

/// The library writes each sample as a gauge, and a summary's heading takes the place of theirs.
pub(crate) fn text(
    Metric { name, help, .. }: &'static Metric,
    series: Vec<(Labels, Summary)>,
    now: Timestamp,
) -> String {
    let gauges = page::encode(move |page| {
        for (labels, summary) in &series {
            for (suffix, quantile, value) in summary.samples(now) {
                let labels = [labels, &[("quantile", quantile.into())][..]].concat();
                page.encode_descriptor(&format!("{name}{suffix}"), help, None, MetricType::Gauge)?
                    .encode_family(&page::given(&labels))?
                    .encode_gauge(&value)?;
            }
        }
        Ok(())
    });
    let samples: String = gauges.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect();
    format!("# HELP {name} {help}\n# TYPE {name} summary\n{samples}")
}
