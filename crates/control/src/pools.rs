//! Keeps each NodePool's status and hash up to date.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tenon_model::{Claim, Condition, Kind, Name, NodePool, PoolStatus, SignedDuration, Stamp, Timestamp, keys};

use crate::outbox::{Errand, about, global};
use crate::{Action, Controller, Outcome, PoolEdit, Target};

/// Pools are looked at no more often than this,
const REVIEW_INTERVAL: SignedDuration = SignedDuration::from_secs(1);
/// and each is written no more often than this.
const WRITE_INTERVAL: SignedDuration = SignedDuration::from_secs(5);
const WATCH_LAG: SignedDuration = SignedDuration::from_secs(30);
const RETRY: SignedDuration = SignedDuration::from_mins(1);
/// Registration is unhealthy when so many of so many launches have timed out.
const UNHEALTHY: (usize, usize) = (2, 4);

#[derive(Debug, Default)]
pub(crate) struct Pools {
    /// Whether a pool, a node class or a machine has changed.
    pub is_dirty: bool,
    next_review: Timestamp,
    revisit: Option<Timestamp>,
    memos: BTreeMap<Name, Memo>,
}

#[derive(Debug, Default)]
struct Memo {
    is_writing: bool,
    next_write: Timestamp,
    /// What the last write left, which the watch may not show yet.
    written: Option<(PoolStatus, Option<Stamp>)>,
    /// Whether each of the latest launches got its node.
    launches: VecDeque<bool>,
}

impl Pools {
    pub fn note_launch(&mut self, pool: &Name, has_registered: bool) {
        let launches = &mut self.memos.entry(pool.clone()).or_default().launches;
        launches.push_front(has_registered);
        launches.truncate(UNHEALTHY.1);
        self.is_dirty = true;
    }

    /// Asks for another look by then, whether or not anything changes.
    pub fn revisit(&mut self, at: Timestamp) {
        self.revisit = Some(self.revisit.map_or(at, |known| known.min(at)));
    }
}

impl Controller {
    pub(crate) fn tend_pools(&mut self) {
        self.end_back_offs();
        let (now, own) = (self.now, &mut self.pools);
        own.is_dirty |= own.revisit.take_if(|at| self.out.is_due(now, *at)).is_some();
        if !own.is_dirty || !self.out.is_due(now, own.next_review) {
            return;
        }
        (own.is_dirty, own.next_review) = (false, now + REVIEW_INTERVAL);
        own.memos.retain(|name, _| self.cluster.pools.contains_key(name));
        let served = self.cluster.pools.values().filter(|pool| self.serves(&pool.node_class));
        for pool in served.cloned().collect::<Vec<_>>() {
            self.tend_static_pool(&pool);
            self.update_pool(&pool);
        }
        self.pools.revisit.into_iter().for_each(|at| self.out.wake_at(at));
    }

    pub(crate) fn claims_of(&self, pool: &Name) -> impl Iterator<Item = &Arc<Claim>> {
        self.cluster.claims().values().filter(move |claim| claim.labels.has(keys::NODE_POOL, pool))
    }

    fn update_pool(&mut self, seen: &NodePool) {
        let memo = self.pools.memos.entry(seen.name.clone()).or_default();
        let unseen = memo.written.clone().filter(|_| self.now < memo.next_write + WATCH_LAG);
        let (status, stamp) = unseen.unwrap_or_else(|| (seen.status.clone(), seen.stamp.clone()));
        let pool = &NodePool { status, stamp, ..seen.clone() };
        let status = Some(self.status_of(pool)).filter(|status| *status != pool.status);
        // The pool's old hash is what shows which of its claims had drifted, so it goes last.
        let is_stamped = |claim: &Arc<Claim>| {
            claim.deleted_at.is_some()
                || !claim.is("Registered")
                || Stamp::of(&claim.annotations).is_some_and(|stamp| stamp.is_own())
        };
        let stamp = Some(pool.fresh_stamp()).filter(|fresh| pool.stamp.as_ref() != Some(fresh));
        let stamp = stamp.filter(|_| !self.suspension.has_rival() && self.claims_of(&pool.name).all(is_stamped));
        let edit = PoolEdit { annotations: stamp.map(|stamp| stamp.annotations()).unwrap_or_default(), status };
        let memo = self.pools.memos.entry(pool.name.clone()).or_default();
        if edit == PoolEdit::default() {
            return;
        }
        if memo.is_writing || self.now < memo.next_write {
            let next = memo.next_write.max(self.now + REVIEW_INTERVAL);
            return self.pools.revisit(next);
        }
        let stamp = Stamp::of(&edit.annotations).or_else(|| pool.stamp.clone());
        memo.written = Some((edit.status.as_ref().unwrap_or(&pool.status).clone(), stamp));
        (memo.is_writing, memo.next_write) = (true, self.now + WRITE_INTERVAL);
        let action = Action::EditPool(Target::new(global(&pool.name), &pool.uid), Box::new(edit));
        self.out.send(Errand::Pool(pool.name.clone()), action);
    }

    pub(crate) fn finish_pool_write(&mut self, pool: &Name, outcome: &Outcome) {
        let memo = self.pools.memos.entry(pool.clone()).or_default();
        memo.is_writing = false;
        if let Some(why) = outcome.fault() {
            (memo.next_write, memo.written, self.pools.is_dirty) = (self.now + RETRY, None, true);
            self.out.warn("WriteFailed", about(Kind::Pool, pool), why.to_owned());
        }
    }

    fn status_of(&self, pool: &NodePool) -> PoolStatus {
        let staying = self.claims_of(&pool.name).filter(|claim| claim.deleted_at.is_none());
        let capacities = staying.filter(|claim| claim.provider_id.is_some()).map(|claim| {
            let node = self.cluster.node_of(claim).filter(|_| claim.is("Initialized"));
            NodePool::usage_of(node.map_or(&claim.capacity, |node| &node.capacity))
        });
        let class = self.cluster.node_classes.get(&pool.node_class.name);
        let mut status = PoolStatus {
            resources: capacities.collect::<Vec<_>>().iter().sum(),
            class_generation: class.map_or(0, |class| class.generation),
            conditions: pool.status.conditions.clone(),
        };
        let class_name = format!("{} {}", pool.node_class.kind, pool.node_class.name);
        let unready = match class {
            None => Some(("NodeClassNotFound", format!("{class_name} does not exist"))),
            Some(class) => (!class.ready).then(|| ("NodeClassNotReady", format!("{class_name} is not ready"))),
        };
        let invalid = pool.fault().map(|why| ("NodePoolValidationFailed", why));
        let either = invalid.iter().chain(&unready).next().map(|(_, why)| ("UnhealthyDependents", why.clone()));
        let mut verdicts = vec![("ValidationSucceeded", invalid), ("NodeClassReady", unready), ("Ready", either)];
        if let Some(launches) = self.pools.memos.get(&pool.name).map(|it| &it.launches).filter(|it| !it.is_empty()) {
            let failed = launches.iter().filter(|has_registered| !**has_registered).count();
            let fault = || ("RegistrationFailed", format!("{failed} of the last launches got no working node"));
            if failed >= UNHEALTHY.0 || launches[0] {
                verdicts.push(("NodeRegistrationHealthy", (failed >= UNHEALTHY.0).then(fault)));
            }
        }
        for (kind, fault) in verdicts {
            let (truth, (reason, message)) = (Some(fault.is_none()), fault.unwrap_or((kind, String::new())));
            let unchanged = status.conditions.get(kind).filter(|known| known.status == truth);
            let since = unchanged.map_or(Some(self.now), |known| known.since);
            let condition = Condition { status: truth, reason: reason.into(), message: message.into(), since };
            status.conditions.insert(kind.into(), condition);
        }
        status
    }
}
