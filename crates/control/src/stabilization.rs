//! Capacity goes only once it has been surplus for a window.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Cluster, Kind, Name, Pod, Request, Resources, SignedDuration, Timestamp, keys};

use crate::Controller;
use crate::ghosts::{Ghosts, haunt};
use crate::outbox::about;
use crate::state::{resources, totals};
use crate::swing::Swing;

/// Demand is stored no more often than this,
const STORING_INTERVAL: SignedDuration = SignedDuration::from_secs(10);
/// and only if it has changed by more than one part in so many.
const STORING_RESOLUTION: i64 = 100;
/// The window is stored as up to so many falls of demand.
const FALLS: i32 = 10;
/// A fall of demand by one part in so many calls for a plan at once.
const NOTABLE_FALL: i64 = 50;
/// The next peak often tops the few that a short window has seen, so one part in so many of the swing is held as well.
const MARGIN: i64 = 10;

/// What the loop follows of a pool's demand.
#[derive(Debug, Default)]
pub(crate) struct Demand {
    ghosts: Ghosts,
    pub swing: Swing,
    /// Ghosts that have expired since the last plan.
    surplus: Resources,
    pub last_expiry: Option<Timestamp>,
    is_unstored: bool,
    next_storing: Timestamp,
    /// The window in force and when that changes by itself, until a policy or a relaunch does.
    pub window: Option<(SignedDuration, Timestamp)>,
}

pub(crate) type Demands = BTreeMap<Name, Demand>;

impl Controller {
    /// A pod came to a node or left it, other than by a step's move.
    pub(crate) fn observe_demand(&mut self, pod: &Arc<Pod>, came: bool) {
        let node = pod.node.as_ref().and_then(|node| self.cluster.nodes().get(node));
        let Some(demand) = node.and_then(|node| self.demands.get_mut(node.labels.get(keys::NODE_POOL)?)) else {
            return;
        };
        if came {
            demand.ghosts.arrive(&pod.shape.requests)
        } else {
            demand.ghosts.depart(pod, self.now)
        }
        demand.swing.record(&pod.shape.requests, if came { 1 } else { -1 }, self.now);
        demand.is_unstored = true;
    }

    /// Follows the pools that there are now, from where the stored history of each left off.
    pub(crate) fn follow_pools(&mut self) {
        let served = self.cluster.pools.values().filter(|pool| self.serves(&pool.node_class));
        let pools: Vec<Name> = served.map(|pool| pool.name.clone()).collect();
        self.demands.retain(|pool, _| pools.contains(pool));
        for pool in pools {
            if !self.demands.contains_key(&pool) {
                self.take_up_history(&pool);
            }
            self.demands.entry(pool).and_modify(|demand| demand.window = None);
        }
    }

    fn take_up_history(&mut self, pool: &Name) {
        let (now, current, window) = (self.now, self.demand_of(pool), self.settings(pool).stabilization_window);
        let (mut demand, history) = (Demand::default(), &mut self.pace(pool).state.history);
        let stored = resources(&history.demand);
        for (at, sum) in history.falls.iter().map(|(at, sum)| (now.min(*at), resources(sum))) {
            demand.ghosts.depart_unseen(&sum, at);
            demand.swing.record(&sum, -1, at);
        }
        demand.ghosts.arrive(&current.beyond(&stored));
        demand.ghosts.depart_unseen(&stored.beyond(&current), now);
        demand.is_unstored = true;
        if history.since.is_none() {
            history.since = Some(now);
            if window.is_positive() && !current.is_empty() {
                let message = format!("its past demand is unknown, so no node is removed for {window:#}");
                self.out.info("Stabilizing", about(Kind::Pool, pool), message);
            }
        }
        self.demands.insert(pool.clone(), demand);
    }

    /// Lets ghosts expire, and keeps the stored history close to the truth.
    pub(crate) fn tend_demand(&mut self) {
        let mut demands = std::mem::take(&mut self.demands);
        for (pool, demand) in &mut demands {
            let known = demand.window.filter(|(_, until)| self.now < *until);
            let (window, _) = *demand.window.insert(known.unwrap_or_else(|| self.window_of(pool)));
            demand.swing.expire(self.now - window);
            if demand.ghosts.oldest().is_some_and(|left_at| left_at + window <= self.now) {
                demand.surplus += &demand.ghosts.expire(self.now - window);
                demand.last_expiry = Some(self.now);
                let is_notable = self.is_notable(pool, &demand.surplus);
                self.consolidation.observe_change(is_notable);
            }
            demand.ghosts.oldest().iter().for_each(|left_at| self.out.wake_at(*left_at + window));
            if demand.is_unstored && self.out.is_due(self.now, demand.next_storing) {
                (demand.is_unstored, demand.next_storing) = (false, self.now + STORING_INTERVAL);
                self.store_demand(pool, &demand.ghosts, window);
            }
        }
        self.demands = demands;
    }

    /// Whether a surplus is likely to let a node go.
    fn is_notable(&self, pool: &Name, surplus: &Resources) -> bool {
        let demand = self.paces.get(pool).map(|pace| resources(&pace.state.history.demand)).unwrap_or_default();
        let mut nodes = self.cluster.nodes().values().filter(|node| node.labels.has(keys::NODE_POOL, pool));
        surplus.iter().any(|(name, amount)| amount.saturating_mul(NOTABLE_FALL) >= demand.get(name))
            || nodes.any(|node| !self.cluster.pods_on(&node.name).any(|pod| pod.needs_home()))
    }

    fn store_demand(&mut self, pool: &Name, ghosts: &Ghosts, window: SignedDuration) {
        let (current, falls) = (self.demand_of(pool), ghosts.falls(window / FALLS));
        let history = &mut self.pace(pool).state.history;
        let mut change = resources(&history.demand);
        change -= &current;
        let stored_falls: Vec<Resources> = history.falls.iter().map(|(_, sum)| resources(sum)).collect();
        let mut peak_change: Resources = stored_falls.iter().sum();
        peak_change -= &falls.iter().map(|(_, sum)| sum).sum();
        let matters = |(name, amount): (&str, i64)| amount.abs().saturating_mul(STORING_RESOLUTION) > current.get(name);
        if window.is_positive() && change.iter().chain(peak_change.iter()).any(matters) {
            history.demand = totals(&current);
            history.falls = falls.iter().map(|(at, sum)| (*at, totals(sum))).collect();
        }
    }

    fn demand_of(&self, pool: &Name) -> Resources {
        self.pods_of(pool).filter(|pod| pod.is_active()).map(|pod| &pod.shape.requests).sum()
    }

    /// Until when too little of the pool's past is known to call any capacity surplus.
    pub(crate) fn stabilizing_until(&self, pool: &Name) -> Option<Timestamp> {
        let since = self.paces.get(pool)?.state.history.since?;
        since.checked_add(self.settings(pool).stabilization_window).ok().filter(|end| *end > self.now)
    }

    /// Adds the ghosts to a cluster that is about to be planned on, and the haste to the request.
    pub(crate) fn add_history(&mut self, cluster: &mut Cluster, request: &mut Request) {
        for (pool, demand) in &self.demands {
            if let Some((latest, (window, _))) = demand.swing.latest().zip(demand.window) {
                let current = self.demand_of(pool);
                let share = demand.swing.share(&current);
                let mut peak = current;
                peak += demand.ghosts.total();
                request.haste.insert(pool.clone(), self.haste(pool, share, &peak, window));
                self.consolidation.observe_change(false);
                if share * NOTABLE_FALL as f64 >= 1.0 {
                    self.consolidation.revisit_by(latest + window);
                }
            }
        }
        self.demands.values_mut().for_each(|demand| demand.surplus = Resources::default());
        let haunted = self.demands.iter().filter(|(_, demand)| demand.ghosts.oldest().is_some());
        let pods = |(pool, demand): (&Name, &Demand)| {
            let is_lengthened = self.window_of(pool).0 > self.settings(pool).stabilization_window;
            let margin = if is_lengthened { Resources::default() } else { demand.swing.part(MARGIN) };
            Some((pool.clone(), demand.ghosts.pods(cluster.pools.get(pool)?, &margin)))
        };
        let ghosts: Vec<_> = haunted.filter_map(pods).collect();
        if !ghosts.is_empty() {
            haunt(cluster, ghosts, |pool, allocatable| self.settings(pool).headroom.on(allocatable));
        }
    }
}
