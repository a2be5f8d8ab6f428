//! Notices that pods are created without the webhook being asked, which takes no request while all is well.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

/// How long the watch may take to show a pod that the webhook was asked about.
pub(super) const SILENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Calls {
    latest: Mutex<Option<Instant>>,
    missed: Notify,
}

impl Calls {
    pub(super) fn note_call(&self, now: Instant) {
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(now);
    }

    /// A pod has appeared, for which there should just have been a call.
    pub(super) fn expect_call(&self, now: Instant) {
        if self.latest.lock().unwrap_or_else(PoisonError::into_inner).is_none_or(|call| call + SILENCE < now) {
            self.missed.notify_one();
        }
    }

    /// Waits until a call has been missed since the last such wait.
    pub(super) async fn missed(&self) {
        self.missed.notified().await;
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn only_a_pod_that_follows_no_recent_call_is_suspect() {
        let (calls, start) = (Calls::default(), Instant::now());
        let is_suspect = |seconds| {
            calls.expect_call(start + Duration::from_secs(seconds));
            calls.missed().now_or_never().is_some()
        };
        assert!(is_suspect(0));
        calls.note_call(start);
        assert_eq!([1, 4, 6].map(is_suspect), [false, false, true]);
    }
}
