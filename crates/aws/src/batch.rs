//! Few calls for many requests, at a rate that EC2 accepts.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};

use crate::lock;

/// A batch closes after this long without a new request,
const IDLE: Duration = Duration::from_millis(35);
/// and after this long in any case.
const LONGEST: Duration = Duration::from_secs(1);

/// A token bucket like the one that EC2 keeps for each action.
pub(crate) struct Pace {
    interval: Duration,
    burst: u32,
    /// When the bucket is full again.
    full_at: Mutex<Instant>,
}

impl Pace {
    /// EC2's default for an action that changes something.
    pub fn mutating() -> Self {
        Self::new(50, 5)
    }

    pub fn new(burst: u32, per_second: u32) -> Self {
        Self { interval: Duration::from_secs(1) / per_second, burst, full_at: Mutex::new(Instant::now()) }
    }

    /// Waits for a token. Callers are served in order.
    pub async fn wait(&self) {
        let now = Instant::now();
        let debt = {
            let mut full_at = lock(&self.full_at);
            *full_at = now.max(*full_at) + self.interval;
            *full_at - now
        };
        sleep_until(now + debt.saturating_sub(self.interval * self.burst)).await;
    }
}

type Waiting<I, O> = Vec<(I, oneshot::Sender<O>)>;

/// Gathers requests of equal keys. A batch stays open while it waits for its turn, so a low rate makes large batches.
pub(crate) struct Batcher<I, O> {
    limit: usize,
    pace: Pace,
    open: Mutex<BTreeMap<u64, Waiting<I, O>>>,
}

impl<I: Send + 'static, O: Send + 'static> Batcher<I, O> {
    pub fn new(limit: usize, pace: Pace) -> Arc<Self> {
        Arc::new(Self { limit, pace, open: Mutex::default() })
    }

    /// The answer to `item`. `run` answers a batch, in its order; that of the first request serves all.
    pub async fn join<F, Run>(self: &Arc<Self>, key: u64, item: I, run: Run) -> O
    where
        F: Future<Output = Vec<O>> + Send + 'static,
        Run: Fn(Vec<I>) -> F + Send + 'static,
    {
        let (sender, answer) = oneshot::channel();
        let is_first = {
            let mut open = lock(&self.open);
            let waiting = open.entry(key).or_default();
            waiting.push((item, sender));
            waiting.len() == 1
        };
        if is_first {
            tokio::spawn(self.clone().serve(key, run));
        }
        answer.await.expect("a batch answers each of its requests")
    }

    /// Waits for a turn outside any batch.
    pub async fn wait(&self) {
        self.pace.wait().await;
    }

    async fn serve<F: Future<Output = Vec<O>> + Send + 'static>(self: Arc<Self>, key: u64, run: impl Fn(Vec<I>) -> F) {
        let (opened, mut seen) = (Instant::now(), 0);
        let size = || lock(&self.open).get(&key).map_or(0, Vec::len);
        while seen != size() && size() < self.limit && opened.elapsed() < LONGEST {
            seen = size();
            sleep(IDLE).await;
        }
        loop {
            self.pace.wait().await;
            let mut open = lock(&self.open);
            let mut batch = open.remove(&key).unwrap_or_default();
            let rest = batch.split_off(batch.len().min(self.limit));
            let (items, senders): (Vec<I>, Vec<_>) = batch.into_iter().unzip();
            let answers = run(items);
            tokio::spawn(async move {
                // A caller that has gone needs no answer.
                answers.await.into_iter().zip(senders).for_each(|(answer, sender)| drop(sender.send(answer)));
            });
            if rest.is_empty() {
                return;
            }
            open.insert(key, rest);
        }
    }
}
