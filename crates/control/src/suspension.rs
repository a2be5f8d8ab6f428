//! Stops voluntary disruption: while an operator has paused it, beside another autoscaler, and while the cluster is
//! out of sight.

use crate::Controller;

/// The causes of a pause.
#[derive(Debug, Default)]
pub(crate) struct Suspension {
    by_operator: bool,
    by_rival: bool,
}

impl Suspension {
    /// A rival's hashes and drains are left alone. It would write them back, and so on without end.
    pub fn has_rival(&self) -> bool {
        self.by_rival
    }
}

impl Controller {
    pub(crate) fn set_paused(&mut self, is_paused: bool) {
        if !std::mem::replace(&mut self.suspension.by_operator, is_paused) && is_paused {
            self.out.info("Paused", None, "no node is disrupted voluntarily until `tenon resume`".to_owned());
        }
        self.follow_suspension();
    }

    pub(crate) fn set_rival(&mut self, has_rival: bool) {
        if std::mem::replace(&mut self.suspension.by_rival, has_rival) == has_rival {
            return;
        }
        if has_rival {
            let message = "another autoscaler leads, so no node is disrupted voluntarily until it stops";
            self.out.warn("OtherAutoscaler", None, message.to_owned());
        }
        self.touch_claims();
        self.pools.is_dirty = true;
        self.follow_suspension();
    }

    /// A pause lifts the taints too.
    fn follow_suspension(&mut self) {
        let is_paused = self.suspension.by_operator || self.suspension.by_rival;
        if std::mem::replace(&mut self.is_paused, is_paused) == is_paused {
            return;
        }
        self.drop_plan();
        self.steps.poke();
        self.pools.is_dirty = true;
        if is_paused {
            self.mark_pinned(&[]);
        } else {
            self.out.info("Resumed", None, "voluntary disruption goes on".to_owned());
        }
    }

    /// Running steps keep their taints, and are checked again once the watches are back.
    pub(crate) fn set_blind(&mut self, is_blind: bool) {
        if std::mem::replace(&mut self.is_blind, is_blind) && !is_blind {
            self.steps.doubt_all();
            self.steps.poke();
            self.touch_claims();
            self.refill_buffers();
            self.pools.is_dirty = true;
        }
    }
}
