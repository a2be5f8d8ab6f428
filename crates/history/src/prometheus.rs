//! Prometheus' HTTP API, and the splitting of what it refuses.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::Deserialize;
use tenon_model::Key;

/// The seconds between the points of a range.
pub(crate) const STEP: i64 = 60;
/// A query for no longer a time is not split again.
pub(crate) const SHORTEST_SPAN: i64 = 10 * STEP;
const QUOTED_BYTES: usize = 200;

/// Sends a `GET` for a path with its query, and gives the status and the body, or else why there are none.
pub type Transport<'a> = &'a dyn Fn(&str) -> Result<(u16, Vec<u8>), String>;
/// From a second of Unix time up to another.
pub(crate) type Span = Range<i64>;

/// Why the past cannot be read.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each has its message")]
pub enum Error {
    #[error("it cannot be reached: {0}")]
    Unreachable(String),
    #[error("it refuses the credentials (HTTP {0}); give --prometheus-token-file or --prometheus-header: {1}")]
    Unauthorized(u16, String),
    #[error("no Prometheus API answers there (HTTP {0}); the URL ends before /api/v1: {1}")]
    Foreign(u16, String),
    #[error("it refuses a query even for ten minutes: {0}")]
    TooLarge(String),
    #[error("it rejects a query: {0}")]
    Rejected(String),
    #[error("{0}")]
    Lacking(String),
}

/// A server, and what it has said of its answers.
pub struct Prometheus<'a> {
    transport: Transport<'a>,
    progress: &'a dyn Fn(f64),
    /// Each ends in a comma.
    matchers: String,
    warnings: RefCell<BTreeSet<String>>,
}

/// One series of an answer. An instant query gives it one point.
#[derive(Deserialize)]
pub(crate) struct Series {
    metric: BTreeMap<String, String>,
    value: Option<Point>,
    #[serde(default)]
    values: Vec<Point>,
}

#[derive(Deserialize)]
struct Point(f64, #[serde(deserialize_with = "number")] f64);

#[derive(Deserialize)]
struct Answer {
    status: String,
    data: Option<Data>,
    #[serde(default)]
    error: String,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

fn number<'de, D: serde::Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    <&str>::deserialize(from)?.parse().map_err(serde::de::Error::custom)
}

impl<'a> Prometheus<'a> {
    /// Reads only the series that have these labels. `progress` is told the share that has been read.
    pub fn new(transport: Transport<'a>, labels: &[(String, String)], progress: &'a dyn Fn(f64)) -> Self {
        let matchers = labels.iter().map(|(name, value)| format!("{name}={},", serde_json::json!(value))).collect();
        Self { transport, progress, matchers, warnings: RefCell::default() }
    }

    /// A selector of the metric, with these further matchers.
    pub(crate) fn select(&self, metric: &str, matchers: &str) -> String {
        format!("{metric}{{{}{matchers}}}", self.matchers)
    }

    pub(crate) fn instant(&self, query: &str, at: i64) -> Result<Vec<Series>, Error> {
        self.ask("query", query, &[("time", at)])
    }

    pub(crate) fn range(&self, query: &str, span: &Span) -> Result<Vec<Series>, Error> {
        self.ask("query_range", query, &[("start", span.start), ("end", span.end), ("step", STEP)])
    }

    /// Has `read` take in the span in order, in pieces of at most `length`. One that is too large comes again in halves.
    pub(crate) fn in_pieces(
        &self,
        span: &Span,
        length: i64,
        mut read: impl FnMut(&Span) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut start, mut length) = (span.start, length);
        while start < span.end {
            (self.progress)((start - span.start) as f64 / (span.end - span.start) as f64);
            let piece = start..span.end.min(start + length);
            match read(&piece) {
                Err(Error::TooLarge(_)) if length > SHORTEST_SPAN => length = (length / STEP + 1) / 2 * STEP,
                done => start = done.map(|()| piece.end)?,
            }
        }
        Ok(())
    }

    /// Refuses series of several clusters, whose sums would mean nothing.
    pub(crate) fn require_one_cluster(&self, metric: &str, at: i64) -> Result<(), Error> {
        let found = self.instant(&format!("group by (cluster) ({})", self.select(metric, r#"cluster!="""#)), at)?;
        let [first, second, ..] = &found[..] else { return Ok(()) };
        let (first, second) = (first.label("cluster"), second.label("cluster"));
        Err(Error::Lacking(format!(
            "it has several clusters, such as {first} and {second}; give --prometheus-label cluster=NAME"
        )))
    }

    /// A sentence for each warning that came with an answer.
    pub(crate) fn warnings(&self) -> Vec<String> {
        self.warnings
            .borrow()
            .iter()
            .map(|it| format!("Prometheus' answers may be partial, and so these figures: {it}"))
            .collect()
    }

    fn ask(&self, endpoint: &str, query: &str, times: &[(&str, i64)]) -> Result<Vec<Series>, Error> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        // Thanos reads the last two, and others ignore them.
        form.extend_pairs([("query", query), ("partial_response", "false"), ("max_source_resolution", "0s")]);
        form.extend_pairs(times.iter().map(|(name, time)| (name, time.to_string())));
        let (code, body) =
            (self.transport)(&format!("/api/v1/{endpoint}?{}", form.finish())).map_err(Error::Unreachable)?;
        let quoted = || String::from_utf8_lossy(&body[..body.len().min(QUOTED_BYTES)]).trim().to_owned();
        match (code, serde_json::from_slice::<Answer>(&body)) {
            (401 | 403, _) => Err(Error::Unauthorized(code, quoted())),
            (200, Ok(Answer { data: Some(data), warnings, .. })) => {
                self.warnings.borrow_mut().extend(warnings);
                Ok(data.result)
            }
            (400, Ok(Answer { error, .. })) if error.contains("parse error") => Err(Error::Rejected(error)),
            (_, Ok(Answer { status, error, .. })) if status == "error" => Err(Error::TooLarge(error)),
            (413 | 429 | 504, _) => Err(Error::TooLarge(quoted())),
            _ => Err(Error::Foreign(code, quoted())),
        }
    }
}

impl Series {
    /// Empty if it lacks it.
    pub fn label(&self, name: &str) -> &str {
        self.metric.get(name).map_or("", String::as_str)
    }

    /// The object that this label names, in the series' namespace.
    pub fn key(&self, label: &str) -> Key {
        Key::new(self.label("namespace"), self.label(label))
    }

    pub fn value(&self) -> f64 {
        self.value.as_ref().map_or(0.0, |point| point.1)
    }

    pub fn points(&self) -> impl Iterator<Item = (i64, f64)> {
        self.values.iter().map(|point| (point.0 as i64, point.1))
    }
}
