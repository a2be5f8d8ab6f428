//! Logs as JSON lines in Karpenter's shape, so that queries and alerts on them keep working.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use anyhow::Context as _;
use serde_json::{Value, json};
use tenon_control::Notice;
use tenon_model::Timestamp;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::paths;

type Outputs = Vec<Box<dyn Write + Send>>;

/// Logs to each of `paths`: `stdout`, `stderr` or a file, which is added to. A failure to log goes to `error_paths`.
pub fn start_logging(level: Level, paths: &[String], error_paths: &[String]) -> anyhow::Result<()> {
    let lines = JsonLines(Mutex::new((open(paths)?, open(error_paths)?)));
    Ok(tracing_subscriber::registry().with(lines).with(Targets::new().with_target("tenon", level)).try_init()?)
}

pub(crate) fn notice(Notice { warning, reason, subject, message }: &Notice) {
    let kind = subject.as_ref().map(|(kind, _)| tracing::field::debug(kind));
    let kind_name = subject.as_ref().map(|(kind, _)| paths::resource(*kind).kind_name);
    let object = subject.as_ref().map(|(_, key)| tracing::field::display(key));
    if *warning {
        tracing::warn!(reason, kind, kind_name, object, "{message}");
    } else if matches!(*reason, "Evicted" | "Nominated" | "DoNotDisruptUntil" | "DoNotDisruptGracePeriodElapsed") {
        // There is one for each pod.
        tracing::debug!(reason, kind, kind_name, object, "{message}");
    } else {
        tracing::info!(reason, kind, kind_name, object, "{message}");
    }
}

fn open(paths: &[String]) -> anyhow::Result<Outputs> {
    let open = |path: &str| -> anyhow::Result<Box<dyn Write + Send>> {
        Ok(match path {
            "stdout" => Box::new(io::stdout()),
            "stderr" => Box::new(io::stderr()),
            _ => {
                let file = File::options().create(true).append(true).open(path.trim_start_matches("file://"));
                Box::new(file.with_context(|| format!("cannot write logs to {path}"))?)
            }
        })
    };
    paths.iter().map(|path| path.trim()).filter(|path| !path.is_empty()).map(open).collect()
}

struct JsonLines(Mutex<(Outputs, Outputs)>);

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields(json!({}));
        event.record(&mut fields);
        let line = format!("{}\n", entry(*event.metadata().level(), Timestamp::now(), fields.0));
        let (outputs, error_outputs) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for error in outputs.iter_mut().filter_map(|output| output.write_all(line.as_bytes()).err()) {
            error_outputs.iter_mut().for_each(|output| drop(writeln!(output, "cannot write a log line: {error}")));
        }
    }
}

fn entry(level: Level, now: Timestamp, mut fields: Value) -> Value {
    fields["level"] = level.as_str().into();
    fields["time"] = format!("{now:.3}").into();
    fields["timestamp"] = format!("{now:.6}").into();
    fields["logger"] = "controller".into();
    // Karpenter names an object as `"Node": {"name": …}`.
    let kind = fields.as_object_mut().and_then(|fields| fields.remove("kind_name"));
    if let Some((kind, key)) = kind.as_ref().and_then(Value::as_str).zip(fields["object"].as_str()) {
        let named = key.split_once('/').map(|(namespace, name)| json!({"namespace": namespace, "name": name}));
        let named = named.unwrap_or_else(|| json!({"name": key}));
        fields[kind] = named;
    }
    fields
}

struct Fields(Value);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0[field.name()] = format!("{value:?}").into();
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0[field.name()] = value.into();
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0[field.name()] = value.into();
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0[field.name()] = value.into();
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0[field.name()] = value.into();
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0[field.name()] = value.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_has_karpenters_fields_and_names_its_object_by_kind() {
        let fields = json!({"message": "evicted", "kind_name": "Pod", "object": "apps/web-1"});

        let entry = entry(Level::WARN, "2026-01-05T09:00:00.25Z".parse().unwrap(), fields);

        let expected = json!({
            "level": "WARN", "time": "2026-01-05T09:00:00.250Z", "timestamp": "2026-01-05T09:00:00.250000Z",
            "logger": "controller", "message": "evicted",
            "object": "apps/web-1", "Pod": {"namespace": "apps", "name": "web-1"},
        });
        assert_eq!(entry, expected);
    }
}
