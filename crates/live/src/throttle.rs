//! A token bucket.

use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// A limit on requests.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// Requests a second, in the long run.
    pub per_second: NonZeroU32,
    /// Requests at once, after a lull.
    pub burst: NonZeroU32,
}

pub(crate) struct Throttle {
    rate: Rate,
    /// When the bucket is full again.
    full_at: Mutex<Instant>,
}

impl Throttle {
    pub(crate) fn new(rate: Rate) -> Self {
        Self { rate, full_at: Mutex::new(Instant::now()) }
    }

    /// Takes a token. Callers are served in order.
    pub(crate) async fn wait(&self) {
        let now = Instant::now();
        let delay = self.reserve(now);
        if !delay.is_zero() {
            sleep_until(now + delay).await;
        }
    }

    fn reserve(&self, now: Instant) -> Duration {
        let interval = Duration::from_secs(1) / self.rate.per_second.get();
        let mut full_at = self.full_at.lock().unwrap_or_else(PoisonError::into_inner);
        *full_at = now.max(*full_at) + interval;
        (*full_at - now).saturating_sub(interval * self.rate.burst.get())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_the_rest_is_paced_and_a_lull_saves_up_no_more_than_a_burst() {
        let throttle = Throttle::new(Rate { per_second: 10.try_into().unwrap(), burst: 3.try_into().unwrap() });
        let start = Instant::now();
        for now in [start, start + Duration::from_hours(1)] {
            assert_eq!([(); 5].map(|()| throttle.reserve(now).as_millis()), [0, 0, 0, 100, 200]);
        }
    }
}
