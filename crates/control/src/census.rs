//! Makes sure, before a node goes, that a lagging watch hides none of its pods.

use tenon_model::{Name, SignedDuration, Timestamp};

use crate::outbox::Errand;
use crate::{Action, Controller, Outcome};

/// An answer counts for this long, and a question is repeated no sooner.
const VALIDITY: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug, Default)]
pub(crate) enum Census {
    #[default]
    Unknown,
    Asked,
    /// When the answer came, and the UIDs of the pods, unless the request failed.
    Answered(Timestamp, Option<Vec<Name>>),
}

impl Controller {
    /// Whether the API server has just shown no pod on the machine that the loop does not know there. If not, it is
    /// being asked.
    pub(crate) fn knows_all_pods(&mut self, id: &Name) -> bool {
        let (node, now) = (self.name_of(id), self.now);
        let census = &mut self.machines.memo(id).census;
        match census {
            Census::Asked => false,
            Census::Answered(at, uids) if now < *at + VALIDITY => {
                let is_known = |uid: &Name| self.cluster.pods_on(&node).any(|pod| pod.uid == *uid);
                let (is_complete, next) = (uids.as_ref().is_some_and(|all| all.iter().all(is_known)), *at + VALIDITY);
                self.machines.touch_at(id, next);
                is_complete
            }
            _ => {
                *census = Census::Asked;
                self.out.send(Errand::Census(id.clone()), Action::ListPods(node));
                false
            }
        }
    }

    pub(crate) fn finish_census(&mut self, id: &Name, outcome: Outcome) {
        let uids = if let Outcome::Occupants(uids) = outcome { Some(uids) } else { None };
        self.machines.memo(id).census = Census::Answered(self.now, uids);
        self.machines.touch(id);
        self.steps.poke();
    }
}
