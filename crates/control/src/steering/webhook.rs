//! Whether the API server reaches the webhook.

use tenon_model::{SignedDuration, Timestamp};

use crate::outbox::{Outbox, Purpose};
use crate::retry::{BackOff, Retry};
use crate::{Action, Outcome};

/// How long a call of the webhook, or a failed probe, stands for its state.
const PROOF_LASTS: SignedDuration = SignedDuration::from_mins(1);
/// The API server takes a moment to learn of a webhook that has just been registered.
const PROBE_ATTEMPTS: u32 = 4;
const RETRY: BackOff = BackOff::seconds(1, 1);

#[derive(Debug, Default)]
pub(super) struct Webhook {
    known_until: Timestamp,
    is_unreachable: bool,
    is_probing: bool,
    retry: Retry,
}

impl Webhook {
    pub fn is_reachable(&self) -> bool {
        !self.is_unreachable
    }

    pub fn note_call(&mut self, now: Timestamp) {
        self.known_until = now + PROOF_LASTS;
    }

    pub fn prove(&mut self, out: &mut Outbox, now: Timestamp) -> bool {
        let is_known = now < self.known_until;
        if !is_known && !self.is_probing && out.poll(now, self.retry.due()) {
            self.is_probing = true;
            out.send(Purpose::Probe, Action::ProbeWebhook);
        }
        is_known
    }

    pub fn finish_probe(&mut self, out: &mut Outbox, outcome: &Outcome, now: Timestamp) -> bool {
        self.is_probing = false;
        let is_unreachable = !matches!(outcome, Outcome::Done(()));
        if is_unreachable {
            self.retry.fail(now, RETRY);
        } else {
            self.retry = Retry::default();
        }
        if (1..PROBE_ATTEMPTS).contains(&self.retry.failures) {
            return false;
        }
        self.known_until = now + PROOF_LASTS;
        let has_turned = std::mem::replace(&mut self.is_unreachable, is_unreachable) != is_unreachable;
        if has_turned && is_unreachable {
            let why = outcome.fault().unwrap_or("no answer");
            let message = format!(
                "the API server does not reach the webhook, so only drains that need no steering are made: {why}"
            );
            out.warn("SteeringOff", None, message);
        } else if has_turned {
            out.info("SteeringOn", None, "the API server reaches the webhook again");
        }
        has_turned
    }
}
