//! The machines that are to be looked at, now or later.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::Timestamp;

use crate::ids::MachineId;
use crate::outbox::Outbox;

#[derive(Debug, Default)]
pub(super) struct Agenda {
    due: BTreeSet<MachineId>,
    timers: BTreeSet<(Timestamp, MachineId)>,
    timer_of: BTreeMap<MachineId, Timestamp>,
}

impl Agenda {
    pub fn add(&mut self, id: &MachineId) {
        self.due.insert(id.clone());
    }

    /// Only the earliest time is kept, since each look at a machine asks anew for the later ones.
    pub fn add_at(&mut self, id: &MachineId, at: Timestamp) {
        if self.timer_of.get(id).is_none_or(|known| at < *known) {
            self.clear_timer(id);
            self.timer_of.insert(id.clone(), at);
            self.timers.insert((at, id.clone()));
        }
    }

    pub fn forget(&mut self, id: &MachineId) {
        self.due.remove(id);
        self.clear_timer(id);
    }

    /// Takes the next machine that is due. After the last, it has the driver call again for the next timer.
    pub fn next(&mut self, out: &mut Outbox, now: Timestamp) -> Option<MachineId> {
        while let Some((_, id)) = self.timers.first().filter(|(at, _)| *at <= now).cloned() {
            self.clear_timer(&id);
            self.due.insert(id);
        }
        if let Some((at, _)) = self.timers.first().filter(|_| self.due.is_empty()) {
            out.wake_at(*at);
        }
        self.due.pop_first()
    }

    fn clear_timer(&mut self, id: &MachineId) {
        if let Some(at) = self.timer_of.remove(id) {
            self.timers.remove(&(at, id.clone()));
        }
    }
}
