//! What pods have used, by cAdvisor's series, and what guards against acting on that.

use tenon_explain::Usage;
use tenon_model::Timestamp;

use crate::{Error, Prometheus};

const DAY: i64 = 86_400;
const CPU: &str = "container_cpu_usage_seconds_total";
const MEMORY: &str = "container_memory_working_set_bytes";
const CONTAINERS: &str = r#"container!="",container!="POD""#;

/// Reads the time from `start` to `end`.
pub fn read_usage(source: &Prometheus, start: Timestamp, end: Timestamp) -> Result<Usage, Error> {
    let (span, mut usage, mut covered) = (start.as_second()..end.as_second(), Usage::default(), 0);
    source.require_one_cluster(MEMORY, span.end)?;
    let (cpu, memory) = (source.select(CPU, CONTAINERS), source.select(MEMORY, CONTAINERS));
    let killed = source.select("kube_pod_container_status_last_terminated_reason", r#"reason="OOMKilled""#);
    source.in_pieces(&span, DAY, |piece| {
        let length = piece.end - piece.start;
        let queries = [
            format!(
                "1000 * quantile_over_time(0.95, max by (namespace, pod, container) (rate({cpu}[5m]))[{length}s:5m])"
            ),
            format!("max by (namespace, pod, container) (max_over_time({memory}[{length}s]))"),
        ];
        let mut has_any = false;
        for (at, containers) in queries.iter().enumerate() {
            for series in source.instant(&format!("sum by (namespace, pod) ({containers})"), piece.end)? {
                let known = &mut usage.pods.entry(series.key("pod")).or_default()[at];
                (*known, has_any) = ((*known).max(Some(series.value().clamp(0.0, 1e15) as i64)), true);
            }
        }
        let query = format!("max by (namespace, pod) (max_over_time({killed}[{length}s])) > 0");
        usage.killed.extend(source.instant(&query, piece.end)?.iter().map(|series| series.key("pod")));
        covered += if has_any { length } else { 0 };
        Ok(())
    })?;
    if usage.pods.is_empty() {
        return Err(Error::Lacking(format!(
            "it has neither {CPU} nor {MEMORY} for that time: the kubelets' cAdvisor is not scraped"
        )));
    }

    let (by, target) = ("namespace, horizontalpodautoscaler", "scaletargetref_name");
    let metrics =
        source.select("kube_horizontalpodautoscaler_spec_target_metric", r#"metric_target_type="utilization""#);
    let scalers = source.select("kube_horizontalpodautoscaler_info", "");
    let query = format!(
        "group by ({by}, metric_name) ({metrics}) * on ({by}) group_left ({target}) group by ({by}, {target}) ({scalers})"
    );
    usage.autoscaled =
        source.instant(&query, span.end)?.iter().map(|it| (it.key(target), it.label("metric_name").into())).collect();
    usage.notes = source.warnings();
    if source.instant(&format!("count({})", source.select("kube_pod_info", "")), span.end)?.is_empty() {
        usage.notes.push(
            "Prometheus has no kube-state-metrics, so HPAs and OOM kills are unknown. Check both before you resize."
                .into(),
        );
    }
    if covered < span.end - span.start || covered < DAY {
        usage
            .notes
            .push(format!("The use is that of at most {} hours, which may miss peaks.", (covered + 3599) / 3600));
    }
    Ok(usage)
}
