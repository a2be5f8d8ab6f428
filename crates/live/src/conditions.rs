//! The conditions that Tenon writes into the status of overlays and buffers.

use serde_json::{Value, json};
use tenon_model::Timestamp;

use crate::encode;

/// A message may quote a user's text of any length, and one that is too long fails the whole status.
const LONGEST_MESSAGE: usize = 1024;

/// What a condition should say.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Verdict {
    pub(crate) holds: bool,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

impl Verdict {
    pub(crate) fn yes(reason: &'static str, message: impl Into<String>) -> Self {
        Self { holds: true, ..Self::no(reason, message) }
    }

    pub(crate) fn no(reason: &'static str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        Self { holds: false, reason, message }
    }

    /// The condition of this type, about this generation.
    pub(crate) fn condition(&self, kind: &str, generation: i64, since: Timestamp) -> Value {
        json!({
            "type": kind,
            "status": self.status(),
            "reason": self.reason,
            "message": self.message,
            "observedGeneration": generation,
            "lastTransitionTime": encode::time(since),
        })
    }

    pub(crate) fn status(&self) -> &'static str {
        if self.holds { "True" } else { "False" }
    }
}
