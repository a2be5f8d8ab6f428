//! Stops voluntary disruption: while an operator has paused it, and while the cluster is out of sight.

use crate::Controller;

impl Controller {
    /// A pause lifts the taints too.
    pub(crate) fn set_paused(&mut self, is_paused: bool) {
        if std::mem::replace(&mut self.is_paused, is_paused) == is_paused {
            return;
        }
        self.drop_plan();
        self.steps.poke();
        self.pools.is_dirty = true;
        if is_paused {
            self.mark_pinned(&[]);
            self.out.info("Paused", None, "no node is disrupted voluntarily until `tenon resume`".to_owned());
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
