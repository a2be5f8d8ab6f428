//! Writes each pool's state when it has changed, and knows what has been stored.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{NodePool, SignedDuration, Timestamp};

use crate::ids::{MachineId, PoolName};
use crate::outbox::{Outbox, Purpose};
use crate::retry::{BackOff, Retry};
use crate::state::StepRecord;
use crate::view::View;
use crate::{Action, NodePoolState, Outcome};

const RETRY: BackOff = BackOff::seconds(1, 60);
/// A state is written whole, so a large one rests for a millisecond after a write for each pod that its steps name.
const SAVE_PAUSE: SignedDuration = SignedDuration::from_millis(1);

#[derive(Debug, Default)]
pub(crate) struct Store(BTreeMap<PoolName, Entry>);

#[derive(Debug, Default)]
struct Entry {
    stored: NodePoolState,
    saving: Option<NodePoolState>,
    retry: Retry,
}

impl Store {
    /// Takes in what an earlier run stored, and returns what holds of it.
    pub fn restore(
        &mut self,
        out: &mut Outbox,
        pool: &PoolName,
        stored: NodePoolState,
        now: Timestamp,
    ) -> NodePoolState {
        let mut state = stored.clone();
        let ignored = state.drop_implausible(now).join(", ");
        if !ignored.is_empty() {
            let message = format!("its NodePoolState has values out of range, which are ignored: {ignored}");
            out.warn("StateIgnored", pool.subject(), message);
        }
        self.0.insert(pool.clone(), Entry { stored, ..Entry::default() });
        state
    }

    /// The stored record of the step that drains this machine.
    pub fn record(&self, pool: &PoolName, source: &MachineId) -> Option<&Arc<StepRecord>> {
        self.0.get(pool)?.stored.steps.get(&source.0)
    }

    /// Whether the pool's state is to be saved now. If it is later, the driver calls again then.
    pub fn poll(&self, out: &mut Outbox, pool: &PoolName, state: &NodePoolState, now: Timestamp) -> bool {
        let Some(entry) = self.0.get(pool) else { return *state != NodePoolState::default() };
        entry.saving.is_none() && entry.stored != *state && out.poll(now, entry.retry.due())
    }

    pub fn save(&mut self, out: &mut Outbox, pool: &Arc<NodePool>, state: NodePoolState) {
        self.0.entry(PoolName::of(pool)).or_default().saving = Some(state.clone());
        out.send(Purpose::Save(PoolName::of(pool)), Action::SaveState(pool.clone(), state.into()));
    }

    pub fn finish(&mut self, out: &mut Outbox, pool: &PoolName, outcome: &Outcome, now: Timestamp) {
        let entry = self.0.entry(pool.clone()).or_default();
        if let (Some(state), Outcome::Done(())) = (entry.saving.take(), outcome) {
            let pods: usize = state.steps.values().map(|record| record.moves.len()).sum();
            entry.retry = Retry::at(now + SAVE_PAUSE * i32::try_from(pods).unwrap_or(i32::MAX));
            entry.stored = state;
            return;
        }
        entry.retry.fail(now, RETRY);
        let why = outcome.fault().unwrap_or("the NodePoolState CRD is not installed");
        out.warn("StateNotSaved", pool.subject(), format!("no step can begin until the pool's state is stored: {why}"));
    }

    pub fn forget_lost_pools(&mut self, view: &View) {
        self.0.retain(|pool, entry| entry.saving.is_some() || view.pool(pool).is_some());
    }
}
