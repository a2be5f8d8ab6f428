//! Progress on standard error: one line that is redrawn on a terminal, and a few plain ones elsewhere.

use std::time::{Duration, Instant};

use tenon_sim::Simulation;

use crate::terminal::{Status, write};

const BAR_WIDTH: usize = 20;
const REDRAW_AFTER: Duration = Duration::from_millis(50);
const PLAIN_LINES: u32 = 4;

/// Erases its line when it is dropped.
pub struct Progress {
    /// How far each run is, from 0 to 1.
    shares: Vec<f64>,
    style: Style,
}

enum Style {
    InPlace { drawn_at: Option<Instant>, status: Status },
    Lines { written: u32 },
}

impl Progress {
    pub fn new(runs: usize) -> Self {
        let status = Status::new(false);
        let style =
            if status.is_shown() { Style::InPlace { drawn_at: None, status } } else { Style::Lines { written: 0 } };
        Self { shares: vec![0.0; runs], style }
    }

    pub fn update(&mut self, run: usize, share: f64, simulation: &Simulation) {
        self.shares[run] = share;
        let done = self.shares.iter().sum::<f64>() / self.shares.len() as f64;
        match &mut self.style {
            Style::InPlace { drawn_at, status } => {
                // The figures are those of the first run that is unfinished, so that they do not jump between runs.
                let leads = self.shares[..run].iter().all(|share| *share >= 1.0);
                if leads && drawn_at.is_none_or(|at| at.elapsed() >= REDRAW_AFTER) {
                    status.show(&bar(done, simulation));
                    *drawn_at = Some(Instant::now());
                }
            }
            Style::Lines { written } => {
                while *written < (done * f64::from(PLAIN_LINES)) as u32 {
                    *written += 1;
                    write(&format!("simulated {}%\n", 100 * *written / PLAIN_LINES));
                }
            }
        }
    }
}

fn bar(done: f64, simulation: &Simulation) -> String {
    let filled = "█".repeat((done * BAR_WIDTH as f64) as usize);
    let (hours, minutes) = (simulation.elapsed().as_hours(), simulation.elapsed().as_mins() % 60);
    let (nodes, cost, restarts) = (simulation.cluster().nodes().len(), simulation.cost(), simulation.restarts());
    format!(
        "{filled:░<BAR_WIDTH$} {:3.0}%  {hours:02}:{minutes:02}  ${cost:.2}/h  nodes {nodes}  restarts {restarts}",
        100.0 * done
    )
}
