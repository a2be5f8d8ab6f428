//! Keeps each NodePool's status and hash up to date, and static pools at their `replicas`.

mod statics;
mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Claim, NodePool, PoolStatus, SignedDuration, Stamp, Timestamp};

use self::statics::Statics;
use crate::drains::Drains;
use crate::fleet::Fleet;
use crate::ids::{PoolName, global};
use crate::market::Market;
use crate::outbox::{Outbox, Purpose};
use crate::view::View;
use crate::{Action, Outcome, PoolEdit, Target};

/// Pools are looked at no more often than this.
const REVIEW_INTERVAL: SignedDuration = SignedDuration::from_secs(1);
/// How often a static pool that is not as it should be is looked at, since pods and schedules change unannounced.
const STATIC_REVIEW: SignedDuration = SignedDuration::from_secs(15);
/// Each pool is written no more often than this.
const WRITE_INTERVAL: SignedDuration = SignedDuration::from_secs(5);
const WATCH_LAG: SignedDuration = SignedDuration::from_secs(30);
const RETRY: SignedDuration = SignedDuration::from_mins(1);

pub(crate) struct Peers<'a> {
    pub view: &'a View,
    pub market: &'a Market,
    pub drains: &'a Drains,
    pub out: &'a mut Outbox,
    pub fleet: &'a mut Fleet,
}

#[derive(Debug, Default)]
pub(crate) struct Pools {
    /// Whether something other than a machine has changed since the last review.
    has_news: bool,
    /// The fleet's revision at the last review.
    reviewed: u64,
    next_review: Timestamp,
    revisit: Option<Timestamp>,
    writes: BTreeMap<PoolName, Writes>,
    statics: Statics,
}

#[derive(Debug, Default)]
struct Writes {
    is_writing: bool,
    next: Timestamp,
    /// What the last write left, which the watch may not show yet.
    written: Option<(PoolStatus, Option<Stamp>)>,
}

impl Pools {
    /// Something has changed that may bear on a pool.
    pub fn review_soon(&mut self) {
        self.has_news = true;
    }

    pub fn tend(&mut self, peers: &mut Peers) {
        let (view, now) = (peers.view, peers.view.now());
        self.has_news |= self.revisit.take_if(|at| peers.out.poll(now, *at)).is_some();
        if (!self.has_news && self.reviewed == peers.fleet.revision()) || !peers.out.poll(now, self.next_review) {
            return;
        }
        (self.has_news, self.reviewed, self.next_review) = (false, peers.fleet.revision(), now + REVIEW_INTERVAL);
        self.writes.retain(|pool, _| view.pool(pool).is_some());
        for pool in view.served_pools() {
            if !self.statics.tend(peers, pool) {
                self.revisit_by(now + STATIC_REVIEW);
            }
            self.update(peers, pool);
        }
        self.revisit.into_iter().for_each(|at| peers.out.wake_at(at));
    }

    pub fn finish(&mut self, out: &mut Outbox, pool: &PoolName, outcome: &Outcome, now: Timestamp) {
        let writes = self.writes.entry(pool.clone()).or_default();
        writes.is_writing = false;
        if let Some(why) = outcome.fault() {
            (writes.next, writes.written, self.has_news) = (now + RETRY, None, true);
            out.warn("WriteFailed", pool.subject(), why);
        }
    }

    fn update(&mut self, Peers { view, market, out, .. }: &mut Peers, seen: &NodePool) {
        let (name, now) = (PoolName::of(seen), view.now());
        let writes = self.writes.entry(name.clone()).or_default();
        let unseen = writes.written.clone().filter(|_| now < writes.next + WATCH_LAG);
        let (status, stamp) = unseen.unwrap_or_else(|| (seen.status.clone(), seen.stamp.clone()));
        let pool = &NodePool { status, stamp, ..seen.clone() };
        let status = Some(status::of(view, market, pool)).filter(|status| *status != pool.status);
        // The pool's old hash is what shows which of its claims had drifted, so it goes last.
        let is_stamped = |claim: &Arc<Claim>| {
            claim.deleted_at.is_some()
                || !claim.is("Registered")
                || Stamp::of(&claim.annotations).is_some_and(|stamp| stamp.is_own())
        };
        let stamp = Some(pool.fresh_stamp()).filter(|fresh| pool.stamp.as_ref() != Some(fresh));
        let stamp = stamp.filter(|_| !view.has_rival() && view.claims_of(&name).all(is_stamped));
        let edit = PoolEdit { annotations: stamp.map(|stamp| stamp.annotations()).unwrap_or_default(), status };
        if edit == PoolEdit::default() {
            return;
        }
        if writes.is_writing || now < writes.next {
            let next = writes.next.max(now + REVIEW_INTERVAL);
            return self.revisit_by(next);
        }
        let stamp = Stamp::of(&edit.annotations).or_else(|| pool.stamp.clone());
        writes.written = Some((edit.status.as_ref().unwrap_or(&pool.status).clone(), stamp));
        (writes.is_writing, writes.next) = (true, now + WRITE_INTERVAL);
        let target = Target { key: global(&pool.name), uid: pool.uid.clone() };
        out.send(Purpose::EditPool(name), Action::EditPool(target, Box::new(edit)));
    }

    fn revisit_by(&mut self, at: Timestamp) {
        self.revisit = Some(self.revisit.map_or(at, |known| known.min(at)));
    }
}
