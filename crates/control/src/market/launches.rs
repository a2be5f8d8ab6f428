//! How each pool's launches have gone. One whose claims get no working node rests, and other pools take its pods.

use std::collections::{BTreeMap, VecDeque};

use tenon_model::{NodePool, Timestamp};

use crate::NodePoolState;
use crate::ids::PoolName;
use crate::outbox::Outbox;
use crate::retry::{BackOff, Retry};
use crate::view::View;

const REST: BackOff = BackOff::seconds(15, 300);
/// Registration is unhealthy when so many of so many launches have timed out.
const UNHEALTHY: (usize, usize) = (2, 4);

#[derive(Debug, Default)]
pub(crate) struct Launches(BTreeMap<PoolName, Record>);

#[derive(Debug, Default)]
struct Record {
    rest: Retry,
    /// Whether each of the latest launches got its node, the latest first.
    registered: VecDeque<bool>,
    /// Beside Karpenter, whether a dry run has shown that Tenon may make the pool's claims.
    is_permitted: Option<bool>,
}

impl Launches {
    /// A launch has got its node, or has timed out.
    pub fn count(&mut self, pool: PoolName, has_registered: bool) {
        let record = self.0.entry(pool).or_default();
        record.registered.push_front(has_registered);
        record.registered.truncate(UNHEALTHY.1);
        if has_registered {
            record.rest = Retry::default();
        }
    }

    /// Has the pool launch nothing for a while.
    pub fn back_off(&mut self, out: &mut Outbox, pool: &PoolName, why: &str, now: Timestamp) {
        let rest = &mut self.0.entry(pool.clone()).or_default().rest;
        if rest.pending(now).is_none() {
            out.warn("LaunchesFailing", pool.subject(), format!("it rests for {:#}: {why}", rest.fail(now, REST)));
        }
    }

    /// Ends the rests that are over, and returns whether there were any.
    pub fn end_rests(&mut self, out: &mut Outbox, now: Timestamp) -> bool {
        self.0.values_mut().filter_map(|record| record.rest.until.take_if(|at| out.poll(now, *at))).count() > 0
    }

    /// Returns what was known before.
    pub fn permit(&mut self, pool: &PoolName, is_permitted: bool) -> Option<bool> {
        self.0.entry(pool.clone()).or_default().is_permitted.replace(is_permitted)
    }

    pub fn permission(&self, pool: &PoolName) -> Option<bool> {
        self.0.get(pool)?.is_permitted
    }

    pub fn can_launch(&self, view: &View, pool: &NodePool) -> bool {
        let name = PoolName::of(pool);
        let is_ready = if view.config().beside_karpenter {
            // A claim without Karpenter's hash would never drift.
            let is_sound = pool.status.conditions.get("Ready").is_none_or(|ready| ready.status == Some(true));
            is_sound && pool.stamp.is_some() && self.permission(&name) == Some(true) && !view.is_observed(&name)
        } else {
            view.cluster().node_classes.get(&pool.node_class.name).is_some_and(|class| class.ready)
        };
        is_ready
            && view.serves(&pool.node_class)
            && pool.deleted_at.is_none()
            && pool.fault().is_none()
            && self.0.get(&name).is_none_or(|record| record.rest.pending(view.now()).is_none())
    }

    /// Whether the pool's nodes register, or how many of the latest did not. `None` while that is open.
    pub fn health(&self, pool: &PoolName) -> Option<Result<(), usize>> {
        let latest = &self.0.get(pool)?.registered;
        let failed = latest.iter().filter(|has_registered| !**has_registered).count();
        if failed >= UNHEALTHY.0 { Some(Err(failed)) } else { latest.front()?.then_some(Ok(())) }
    }

    pub(super) fn restore(&mut self, pool: &PoolName, state: &NodePoolState) {
        self.0.entry(pool.clone()).or_default().rest = state.launch_back_off;
    }

    pub(super) fn save_into(&self, pool: &PoolName, state: &mut NodePoolState) {
        state.launch_back_off = self.0.get(pool).map(|record| record.rest).unwrap_or_default();
    }

    pub(super) fn forget_lost_pools(&mut self, view: &View) {
        self.0.retain(|pool, _| view.pool(pool).is_some());
    }
}
