//! The evictions that each PodDisruptionBudget's status may not show yet.

use rustc_hash::FxHashMap;
use tenon_model::{Key, SignedDuration, Timestamp};

/// How long a PodDisruptionBudget's status may take to show an eviction.
const PDB_LAG: SignedDuration = SignedDuration::from_secs(2);
/// For this long after a moved pod was last missing, a closed PodDisruptionBudget is taken to be Tenon's own doing.
const PDB_RECOVERY: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Default)]
pub(crate) struct PdbLedger(FxHashMap<Key, Account>);

#[derive(Debug, Default)]
struct Account {
    asked: usize,
    answered: Vec<Timestamp>,
    last_used: Timestamp,
}

impl PdbLedger {
    pub fn unseen(&self, pdb: &Key, now: Timestamp) -> usize {
        let recent = |account: &Account| account.answered.iter().filter(|at| **at + PDB_LAG > now).count();
        self.0.get(pdb).map_or(0, |account| account.asked + recent(account))
    }

    pub fn ask(&mut self, pdb: &Key, now: Timestamp) {
        self.keep_in_use(pdb, now);
        self.0.entry(pdb.clone()).or_default().asked += 1;
    }

    pub fn answer(&mut self, pdb: Key, now: Timestamp) {
        let account = self.0.entry(pdb).or_default();
        account.asked = account.asked.saturating_sub(1);
        account.answered.retain(|at| *at + PDB_LAG > now);
        account.answered.push(now);
    }

    pub fn keep_in_use(&mut self, pdb: &Key, now: Timestamp) {
        self.0.entry(pdb.clone()).or_default().last_used = now;
    }

    pub fn is_in_use(&self, pdb: &Key, now: Timestamp) -> bool {
        self.0.get(pdb).is_some_and(|account| account.last_used + PDB_RECOVERY > now)
    }

    pub fn prune(&mut self, now: Timestamp) {
        self.0.retain(|_, account| account.asked > 0 || account.last_used + PDB_RECOVERY > now);
    }
}
