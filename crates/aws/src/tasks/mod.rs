//! The work that goes on beside the control loop.

mod checks;
mod claims;
mod classes;
mod images;
mod interruptions;
mod prices;
mod shifts;
mod sweep;
mod tagging;
mod validation;

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::shared::Shared;

/// How often a task looks whether anything has changed or is due.
const TICK: Duration = Duration::from_millis(250);

/// Does each task's first round, which the loop's first decision needs, and then leaves them running.
pub(crate) async fn start(shared: &Arc<Shared>) -> anyhow::Result<()> {
    let mut watch = classes::Watcher::new(shared.clone());
    watch.read_first_listing().await?;
    let mut prices = prices::Prices::new(shared.clone());
    prices.round().await;
    let mut shifts = shifts::Shifts::new(shared.clone());
    shifts.round().await;
    let mut classes = classes::Classes::new(shared.clone());
    classes.round().await;

    let mut tasks = JoinSet::new();
    tasks.spawn(watch.run());
    tasks.spawn(prices.run());
    tasks.spawn(shifts.run());
    tasks.spawn(classes.run());
    tasks.spawn(claims::run(shared.clone()));
    tasks.spawn(tagging::run(shared.clone()));
    tasks.spawn(interruptions::read_queue(shared.clone()));
    tasks.spawn(interruptions::poll_status(shared.clone()));
    tasks.spawn(sweep::run(shared.clone()));
    tokio::spawn(async move {
        while let Some(ended) = tasks.join_next().await {
            // Going on would mean acting on a picture that no longer changes.
            if ended.is_err_and(|error| error.is_panic()) {
                tracing::error!("a task of the AWS provider has stopped");
                std::process::exit(1);
            }
        }
    });
    Ok(())
}

/// Waits until every claim is known and every class checked, by the leader or in a dry run.
async fn until_current(shared: &Shared) {
    while !shared.view().is_current {
        sleep(TICK).await;
    }
}

/// When something is next to be done. At first that is now.
#[derive(Clone, Copy, Debug, Default)]
struct Due(Option<Instant>);

impl Due {
    fn is_now(self) -> bool {
        self.0.is_none_or(|at| at <= Instant::now())
    }

    fn after(pause: Duration) -> Self {
        Self(Some(Instant::now() + pause))
    }
}
