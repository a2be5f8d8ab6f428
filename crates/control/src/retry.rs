//! When something that has failed is tried again.

use serde::{Deserialize, Serialize};
use tenon_model::{SignedDuration, Timestamp};

/// The pause after a first failure. It doubles with each further one, up to the longest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BackOff {
    first: SignedDuration,
    pub longest: SignedDuration,
}

impl BackOff {
    pub const fn seconds(first: i64, longest: i64) -> Self {
        Self { first: SignedDuration::from_secs(first), longest: SignedDuration::from_secs(longest) }
    }

    pub fn after(self, failures: u32) -> SignedDuration {
        (self.first * (1 << failures.saturating_sub(1).min(16))).min(self.longest)
    }
}

/// The failures in a row, and the end of the pause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Retry {
    pub failures: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

impl Retry {
    /// No failures, and a pause all the same.
    pub fn at(until: Timestamp) -> Self {
        Self { failures: 0, until: Some(until) }
    }

    /// Counts a failure, and returns the pause that it begins.
    pub fn fail(&mut self, now: Timestamp, back_off: BackOff) -> SignedDuration {
        self.failures = self.failures.saturating_add(1);
        let pause = back_off.after(self.failures);
        self.until = Some(now + pause);
        pause
    }

    pub fn due(&self) -> Timestamp {
        self.until.unwrap_or(Timestamp::MIN)
    }

    /// The end of the pause, unless that has come.
    pub fn pending(&self, now: Timestamp) -> Option<Timestamp> {
        self.until.filter(|until| *until > now)
    }
}
