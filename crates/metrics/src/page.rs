//! A scrape's text, as `prometheus-client` encodes it.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::names::Metric;

pub(crate) type Page<'a> = DescriptorEncoder<'a>;

/// The text of the series that `write` puts on a page. They are streamed, as a large cluster has too many to collect.
pub(crate) fn encode(write: impl Fn(&mut Page) -> fmt::Result + Send + Sync + 'static) -> String {
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Writer(write)));
    prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
    text
}

struct Writer<F>(F);

impl<F: Fn(&mut Page) -> fmt::Result + Send + Sync + 'static> Collector for Writer<F> {
    fn encode(&self, mut page: Page) -> fmt::Result {
        self.0(&mut page)
    }
}

impl<F> fmt::Debug for Writer<F> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Writer")
    }
}

/// Writes all series of a gauge, each with its labels.
pub(crate) fn gauge<N: AsRef<str>, V: AsRef<str>>(
    page: &mut Page,
    metric: &Metric,
    series: impl IntoIterator<Item = (impl AsRef<[(N, V)]>, f64)>,
) -> fmt::Result {
    let mut family = page.encode_descriptor(metric.name, metric.help, None, MetricType::Gauge)?;
    series
        .into_iter()
        .try_for_each(|(labels, value)| family.encode_family(&given(labels.as_ref()))?.encode_gauge(&value))
}

/// The labels that have a value. Prometheus takes an empty one for none.
pub(crate) fn given(labels: &[(impl AsRef<str>, impl AsRef<str>)]) -> Vec<(&str, &str)> {
    labels.iter().map(|(name, value)| (name.as_ref(), value.as_ref())).filter(|(_, value)| !value.is_empty()).collect()
}
