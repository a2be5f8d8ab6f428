//! The driver's actions, under the names that Karpenter has for its controllers' work.

use tenon_control::{Answer, Outcome};

use crate::{State, names};

impl State {
    pub(crate) fn finish(&mut self, action: &'static str, outcome: &Outcome<Answer>, seconds: f64) {
        let ledger = &mut self.ledger;
        let result = match outcome {
            Outcome::Blocked(_) => "requeue",
            Outcome::Refused(_) | Outcome::Failed(_) => "error",
            _ => "success",
        };
        ledger.add(&names::QUEUE_DEPTH, [action], -1.0);
        ledger.count(&names::ACTIONS, [action, result]);
        ledger.add(&names::ACTION_ERRORS, [action], f64::from(result == "error"));
        ledger.time(&names::ACTION_TIME, [action], seconds);
        match action {
            "PlanProvisioning" => ledger.time(&names::SCHEDULING_TIME, ["provisioner"], seconds),
            "PlanConsolidation" => {
                ledger.time(&names::SCHEDULING_TIME, ["disruption"], seconds);
                ledger.time(&names::EVALUATION_TIME, [], seconds);
            }
            "Evict" => ledger.count(&names::EVICTION_REQUESTS, [eviction_code(outcome)]),
            "Launch" => self.call_provider("Create", outcome, seconds),
            "Terminate" | "Collect" => self.call_provider("Delete", outcome, seconds),
            "ListInstances" => self.call_provider("List", outcome, seconds),
            _ => {}
        }
    }

    fn call_provider(&mut self, method: &str, outcome: &Outcome<Answer>, seconds: f64) {
        let provider = &*self.status.options.provider;
        self.ledger.time(&names::PROVIDER_TIME, [method, provider], seconds);
        let error = match outcome {
            Outcome::Blocked(_) => "InsufficientCapacityError",
            Outcome::Refused(_) | Outcome::Failed(_) => "",
            _ => return,
        };
        self.ledger.count(&names::PROVIDER_ERRORS, [method, provider, error]);
    }
}

/// The HTTP status that an outcome stands for, or its class where several lead to it.
fn eviction_code(outcome: &Outcome<Answer>) -> &'static str {
    match outcome {
        Outcome::Gone => "404",
        Outcome::Blocked(_) => "429",
        Outcome::Refused(_) => "4xx",
        Outcome::Failed(_) => "5xx",
        _ => "200",
    }
}
