//! Each pool's recent demand, and what it says of the demand to come.

mod base;
mod clock;
mod elastic;
mod gaps;
mod layers;
mod rollouts;
mod rule;
mod series;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Cluster, Key, Pod, Request, Resources, Timestamp};

pub(crate) use self::elastic::Elastic;
pub(crate) use self::gaps::Gaps;
pub use self::rule::Learned;
use self::series::Series;
use crate::NodePoolState;
use crate::ids::PoolName;
use crate::market::Market;
use crate::outbox::Outbox;
use crate::replanner::Replanner;
use crate::state::History;
use crate::view::View;

#[derive(Debug, Default)]
pub(crate) struct Demand {
    pools: BTreeMap<PoolName, Series>,
    elastic: Elastic,
    /// The stored histories of pools that are not followed yet.
    restored: BTreeMap<PoolName, Arc<History>>,
}

/// What a consolidation plan is after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Sights {
    /// Any saving, for as long as demand lets it last.
    #[default]
    Surplus,
    /// The savings that last however demand moves.
    Base,
}

impl Demand {
    /// A pod came to a node or left it, other than by a step's move.
    pub fn observe(&mut self, view: &View, pod: &Arc<Pod>, came: bool) {
        if came {
            self.elastic.observe_arrival(view, pod);
        }
        let node = pod.node.as_ref().and_then(|node| view.cluster().nodes().get(node));
        let Some(series) = node.and_then(|node| self.pools.get_mut(&PoolName::among(&node.labels)?)) else { return };
        if came { series.arrive(view, pod) } else { series.depart(pod, view.now()) }
    }

    /// A Deployment was scaled from or to so few replicas.
    pub fn observe_scale(&mut self, deployment: &Key, replicas: u32, now: Timestamp) {
        self.elastic.observe(deployment, replicas, now);
    }

    /// Follows the pools that there are now, from where the stored history of each left off.
    pub fn follow_pools(&mut self, view: &View, out: &mut Outbox) {
        let mut known = std::mem::take(&mut self.pools);
        let mut restored = std::mem::take(&mut self.restored);
        for pool in view.served_pools().map(|pool| PoolName::of(pool)) {
            let resumed = || Series::resume(view, out, pool.clone(), restored.remove(&pool).unwrap_or_default());
            let mut series = known.remove(&pool).unwrap_or_else(resumed);
            series.review_soon();
            self.pools.insert(pool, series);
        }
    }

    /// Has a plan made when a surplus has come of age, and keeps the stored history close to the truth.
    pub fn tend(&mut self, view: &View, out: &mut Outbox, market: &Market, replanner: &mut Replanner) {
        self.elastic.forget(view.now());
        for series in self.pools.values_mut() {
            series.tend(view, out, market, replanner, &self.elastic);
        }
    }

    /// A machine with this room is launched for pending pods.
    pub fn note_launch(&mut self, view: &View, pool: &PoolName, room: &Resources) {
        self.pools.get_mut(pool).into_iter().for_each(|series| series.note_launch(view, room));
    }

    /// Adds to a consolidation request the room that each pool keeps, and how long a saving beyond it lasts.
    pub fn add_kept(
        &mut self,
        view: &View,
        market: &Market,
        sights: Sights,
        future: &mut Cluster,
        request: &mut Request,
    ) {
        for series in self.pools.values_mut() {
            series.take_stock(view, market);
            if sights == Sights::Base && series.is_unsettled(view) {
                series.narrow_to_base(view, future, request);
            } else {
                series.add_kept(view, request);
            }
        }
    }

    /// Whether moving demand keeps some pool from making savings that take its whole `payback` to repay.
    pub fn is_unsettled(&self, view: &View) -> bool {
        self.pools.values().any(|series| series.is_unsettled(view))
    }

    /// Whether pods are due by the clock, and no plan has made room for them.
    pub fn has_forecast(&self) -> bool {
        self.pools.values().any(Series::has_forecast)
    }

    /// Adds to a provisioning request how long its launches will be needed, and the room for pods that are yet to come.
    pub fn add_coming(&mut self, view: &View, request: &mut Request) {
        self.pools.values_mut().for_each(|series| series.add_coming(view, request));
    }

    pub fn elastic(&self) -> &Elastic {
        &self.elastic
    }

    /// Until when too little of the pool's past is known to call any capacity surplus.
    pub fn stabilizing_until(&self, view: &View, pool: &PoolName) -> Option<Timestamp> {
        self.pools.get(pool)?.stabilizing_until(view).filter(|end| *end > view.now())
    }

    pub fn restore(&mut self, pool: &PoolName, state: &NodePoolState) {
        self.elastic.restore(&state.history.elastic);
        self.restored.insert(pool.clone(), state.history.clone());
    }

    pub fn save_into(&self, pool: &PoolName, state: &mut NodePoolState) {
        state.history = self.pools.get(pool).map(|series| series.history().clone()).unwrap_or_default();
    }
}
