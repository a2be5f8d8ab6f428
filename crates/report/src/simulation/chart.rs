//! Cost and restarts over time, in block characters.

use std::io::{self, Write};

use tenon_sim::{Point, Summary};

use crate::text::words::dollars;
use crate::text::{ASIDE, GOOD, WARNING};

const COLUMNS: usize = 64;
const COST_ROWS: usize = 4;
const LABEL_WIDTH: usize = 12;
const TICKS: usize = 4;
const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const STEPS_PER_ROW: usize = BLOCKS.len() - 1;

/// What a full bar stands for. All runs share it, and bars begin at zero, so that pictures can be compared.
pub(super) struct Scale {
    cost: f64,
    restarts: f64,
}

impl Scale {
    pub(super) fn of<'a>(summaries: impl Iterator<Item = &'a Summary> + Clone) -> Self {
        let peak = |columns: fn(&Summary) -> Vec<f64>| summaries.clone().flat_map(columns).fold(0.0, f64::max);
        Self { cost: peak(costs), restarts: peak(restarts) }
    }

    pub(super) fn draw(&self, summary: &Summary, decimals: usize, out: &mut impl Write) -> io::Result<()> {
        let mut line = |label: &str, style, bars: String| {
            writeln!(out, "{ASIDE}{label:>LABEL_WIDTH$} │{ASIDE:#}{style}{}{style:#}", bars.trim_end())
        };
        for (row, bars) in bars(&costs(summary), self.cost, COST_ROWS).enumerate() {
            let label = match row {
                0 => format!("{}/h", dollars(self.cost, decimals)),
                _ if row == COST_ROWS - 1 => "$0".to_owned(),
                _ => String::new(),
            };
            line(&label, GOOD, bars)?;
        }
        bars(&restarts(summary), self.restarts, 1).try_for_each(|bars| line("restarts", WARNING, bars))?;
        let tick =
            |index: usize| format!("{:1$}", span(summary.seconds * index as u64 / TICKS as u64), COLUMNS / TICKS);
        let ticks: String = (0..=TICKS).map(tick).collect();
        writeln!(out, "{ASIDE}{:LABEL_WIDTH$}  {}{ASIDE:#}", "", ticks.trim_end())
    }
}

/// A length of time in its two largest units: `45s`, `7m30s`, `24h`, `3d12h`.
pub(crate) fn span(seconds: u64) -> String {
    let ((large, large_name), (small, small_name)) = match seconds {
        0..60 => return format!("{seconds}s"),
        60..3600 => ((60, 'm'), (1, 's')),
        3600..=172_800 => ((3600, 'h'), (60, 'm')),
        _ => ((86_400, 'd'), (3600, 'h')),
    };
    match (seconds / large, seconds % large / small) {
        (whole, 0) => format!("{whole}{large_name}"),
        (whole, rest) => format!("{whole}{large_name}{rest}{small_name}"),
    }
}

fn costs(summary: &Summary) -> Vec<f64> {
    columns(&summary.series, |point| point.cost)
}

fn restarts(summary: &Summary) -> Vec<f64> {
    columns(&summary.series, |point| point.restarts as f64)
}

/// The mean of the points under each column.
fn columns(series: &[Point], value: fn(&Point) -> f64) -> Vec<f64> {
    let mean = |column: usize| {
        let first = column * series.len() / COLUMNS;
        let points = series.get(first..((column + 1) * series.len() / COLUMNS).max(first + 1))?;
        Some(points.iter().map(value).sum::<f64>() / points.len() as f64)
    };
    (0..COLUMNS).filter_map(mean).collect()
}

/// The rows, from the top. Anything above zero shows.
fn bars(values: &[f64], full: f64, rows: usize) -> impl Iterator<Item = String> {
    let height = move |value: f64| {
        ((value / full * (rows * STEPS_PER_ROW) as f64).round() as usize).max(usize::from(value > 0.0))
    };
    let block =
        move |value: f64, row: usize| BLOCKS[height(value).saturating_sub(row * STEPS_PER_ROW).min(STEPS_PER_ROW)];
    (0..rows).rev().map(move |row| values.iter().map(|value| block(*value, row)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_begin_at_zero_and_show_the_least_value() {
        assert_eq!(bars(&[0.0, 0.01, 4.0, 8.0, 12.0, 16.0], 16.0, 2).collect::<Vec<_>>(), ["    ▄█", " ▁▄███"]);
        assert_eq!(bars(&[0.0], 0.0, 1).collect::<Vec<_>>(), [" "]);
    }

    #[test]
    fn a_span_has_two_units() {
        assert_eq!([0, 450, 3661, 86_400, 302_400].map(span), ["0s", "7m30s", "1h1m", "24h", "3d12h"]);
    }
}
