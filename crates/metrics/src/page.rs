//! Prometheus' text format.

use std::fmt::Write;

use crate::names::{Metric, Shape};

/// A scrape's text, written metric by metric.
#[derive(Default)]
pub(crate) struct Page {
    text: String,
    /// The metric whose heading was written last.
    open: &'static str,
}

/// Labels as they stand between the braces, escaped once however many samples carry them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tags(String);

impl Tags {
    /// Adds a label, unless its value is empty.
    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        if value.is_empty() {
            return self;
        }
        self.0.extend([if self.0.is_empty() { "" } else { "," }, name, "=\""]);
        if value.contains(['\\', '"', '\n']) {
            self.0 += &value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        } else {
            self.0 += value;
        }
        self.0.push('"');
        self
    }
}

impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for Tags {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(labels: I) -> Self {
        labels.into_iter().fold(Self::default(), |tags, (name, value)| tags.with(name.as_ref(), value.as_ref()))
    }
}

impl Page {
    /// Writes one sample. All those of a metric must follow each other.
    pub(crate) fn sample(&mut self, metric: &Metric, suffix: &str, tags: &Tags, value: f64) {
        let Metric { name, shape, help, .. } = metric;
        // Writing to a string cannot fail.
        if self.open != *name {
            self.open = name;
            let kind = match shape {
                Shape::Counter => "counter",
                Shape::Gauge => "gauge",
                Shape::Histogram(_) => "histogram",
                Shape::Summary => "summary",
            };
            let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        }
        self.text.extend([name, suffix]);
        if !tags.0.is_empty() {
            self.text.extend(["{", &tags.0, "}"]);
        }
        let _ = writeln!(self.text, " {value}");
    }

    pub(crate) fn finish(self) -> String {
        self.text
    }
}
