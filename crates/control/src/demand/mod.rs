//! Each pool's recent demand. Capacity goes only once it has been surplus for a window.

mod departures;
mod regret;
mod swing;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Money, Pod, Request, Resources, SignedDuration, Timestamp};

use self::departures::Departures;
pub(crate) use self::regret::{Churn, Relaunch};
use self::swing::Swing;
use crate::NodePoolState;
use crate::ids::PoolName;
use crate::outbox::Outbox;
use crate::replanner::Replanner;
use crate::state::{History, resources, totals};
use crate::view::View;

/// Demand is stored no more often than this.
const STORING_INTERVAL: SignedDuration = SignedDuration::from_secs(10);
/// Demand is stored only if it has changed by more than one part in so many.
const STORING_RESOLUTION: i64 = 100;
/// The window is stored as up to so many falls of demand.
const FALLS: i32 = 10;
/// A fall of demand by one part in so many calls for a plan at once.
const NOTABLE_FALL: i64 = 50;
/// The next peak often tops the few that a short window has seen, so one part in so many of the swing is held as well.
const MARGIN: i64 = 10;

#[derive(Debug, Default)]
pub(crate) struct Demand {
    pools: BTreeMap<PoolName, Series>,
    /// The stored histories of pools that are not followed yet.
    restored: BTreeMap<PoolName, History>,
}

#[derive(Debug, Default)]
struct Series {
    departures: Departures,
    swing: Swing,
    /// What is stored, or about to be.
    history: History,
    /// The departures that have expired since the last plan.
    surplus: Resources,
    last_expiry: Option<Timestamp>,
    is_unstored: bool,
    next_storing: Timestamp,
    /// The window in force and when that changes by itself, until a policy or a relaunch does.
    window: Option<(SignedDuration, Timestamp)>,
}

impl Demand {
    /// A pod came to a node or left it, other than by a step's move.
    pub fn observe(&mut self, view: &View, pod: &Arc<Pod>, came: bool) {
        let node = pod.node.as_ref().and_then(|node| view.cluster().nodes().get(node));
        let Some(series) = node.and_then(|node| self.pools.get_mut(&PoolName::among(&node.labels)?)) else { return };
        if came {
            series.departures.arrive(&pod.shape.requests)
        } else {
            series.departures.depart(pod, view.now())
        }
        series.swing.record(&pod.shape.requests, if came { 1 } else { -1 }, view.now());
        series.is_unstored = true;
    }

    /// Follows the pools that there are now, from where the stored history of each left off.
    pub fn follow_pools(&mut self, view: &View, out: &mut Outbox) {
        let mut known = std::mem::take(&mut self.pools);
        let mut restored = std::mem::take(&mut self.restored);
        for pool in view.served_pools().map(|pool| PoolName::of(pool)) {
            let resumed = || Series::resume(view, out, &pool, restored.remove(&pool).unwrap_or_default());
            let series = known.remove(&pool).unwrap_or_else(resumed);
            self.pools.insert(pool, Series { window: None, ..series });
        }
    }

    /// Lets departures expire, and keeps the stored history close to the truth.
    pub fn tend(&mut self, view: &View, out: &mut Outbox, replanner: &mut Replanner) {
        let now = view.now();
        for (pool, series) in &mut self.pools {
            let known = series.window.filter(|(_, until)| now < *until);
            let fresh = || regret::window(&series.history, &view.settings(pool), now);
            let (window, _) = *series.window.insert(known.unwrap_or_else(fresh));
            series.swing.expire(now - window);
            if series.departures.oldest().is_some_and(|left_at| left_at + window <= now) {
                series.surplus += &series.departures.expire(now - window);
                series.last_expiry = Some(now);
                replanner.note_change(series.has_notable_surplus(view, pool));
            }
            series.departures.oldest().iter().for_each(|left_at| out.wake_at(*left_at + window));
            if series.is_unstored && out.poll(now, series.next_storing) {
                (series.is_unstored, series.next_storing) = (false, now + STORING_INTERVAL);
                series.update_history(&current(view, pool), window);
            }
        }
    }

    /// Adds to a request the room to keep for recent demand, and the haste.
    pub fn add_to(
        &mut self,
        view: &View,
        replanner: &mut Replanner,
        churn: impl Fn(&PoolName) -> Churn,
        request: &mut Request,
    ) {
        for (pool, series) in &mut self.pools {
            let settings = view.settings(pool);
            if let Some((latest, (window, _))) = series.swing.latest().zip(series.window) {
                let mut peak = current(view, pool);
                let share = series.swing.share(&peak);
                peak += series.departures.total();
                let haste = regret::haste(view, pool, &series.history, churn(pool), share, &peak, window);
                request.haste.insert(pool.0.clone(), haste);
                replanner.note_change(false);
                if share * NOTABLE_FALL as f64 >= 1.0 {
                    replanner.revisit_by(latest + window);
                }
            }
            series.surplus = Resources::default();
            if let Some(spec) = view.pool(pool).filter(|_| series.departures.oldest().is_some()) {
                let is_lengthened =
                    regret::window(&series.history, &settings, view.now()).0 > settings.stabilization_window;
                let margin = if is_lengthened { Resources::default() } else { series.swing.part(MARGIN) };
                request.reserved.extend(series.departures.room(spec, &margin));
            }
        }
    }

    /// A node is removed voluntarily, and so many pods restarted for it.
    pub fn note_removal(&mut self, pool: &PoolName, price: Money, pods: usize, now: Timestamp) {
        if let Some(series) = self.pools.get_mut(pool) {
            regret::note_removal(&mut series.history, series.last_expiry, price, pods, now);
        }
    }

    /// The pool launches nodes for pending pods.
    pub fn note_launches(&mut self, view: &View, out: &mut Outbox, pool: &PoolName, launches: &Relaunch) {
        let Some(series) = self.pools.get_mut(pool) else { return };
        let (settings, now) = (view.settings(pool), view.now());
        let (before, _) = regret::window(&series.history, &settings, now);
        let Some(next) = regret::note_launches(&mut series.history, &settings, launches, &series.swing.rise(), now)
        else {
            return;
        };
        series.window = None;
        if next > before {
            let message = format!("it had to launch again what it removed, so a surplus must now last {next:#}");
            out.info("WindowLengthened", pool.subject(), message);
        }
    }

    pub fn is_steady(&self, pool: &PoolName) -> bool {
        self.pools.get(pool).is_none_or(|series| series.swing.latest().is_none())
    }

    /// Until when too little of the pool's past is known to call any capacity surplus.
    pub fn stabilizing_until(&self, view: &View, pool: &PoolName) -> Option<Timestamp> {
        let since = self.pools.get(pool)?.history.since?;
        since.checked_add(view.settings(pool).stabilization_window).ok().filter(|end| *end > view.now())
    }

    pub fn restore(&mut self, pool: &PoolName, state: &NodePoolState) {
        self.restored.insert(pool.clone(), state.history.clone());
    }

    pub fn save_into(&self, pool: &PoolName, state: &mut NodePoolState) {
        state.history = self.pools.get(pool).map(|series| series.history.clone()).unwrap_or_default();
    }
}

impl Series {
    fn resume(view: &View, out: &mut Outbox, pool: &PoolName, history: History) -> Self {
        let (now, current, window) = (view.now(), current(view, pool), view.settings(pool).stabilization_window);
        let (stored, mut series) = (resources(&history.demand), Self { history, is_unstored: true, ..Self::default() });
        for (at, sum) in series.history.falls.iter().map(|(at, sum)| (now.min(*at), resources(sum))) {
            series.departures.depart_unseen(&sum, at);
            series.swing.record(&sum, -1, at);
        }
        series.departures.arrive(&current.beyond(&stored));
        series.departures.depart_unseen(&stored.beyond(&current), now);
        if series.history.since.is_none() {
            series.history.since = Some(now);
            if window.is_positive() && !current.is_empty() {
                let message = format!("its past demand is unknown, so no node is removed for {window:#}");
                out.info("Stabilizing", pool.subject(), message);
            }
        }
        series
    }

    /// Whether the surplus is likely to let a node go.
    fn has_notable_surplus(&self, view: &View, pool: &PoolName) -> bool {
        let demand = resources(&self.history.demand);
        self.surplus.iter().any(|(name, amount)| amount.saturating_mul(NOTABLE_FALL) >= demand.get(name))
            || view.nodes_of(pool).any(|node| !view.is_inhabited(&node.name))
    }

    fn update_history(&mut self, current: &Resources, window: SignedDuration) {
        let (falls, history) = (self.departures.falls(window / FALLS), &mut self.history);
        let mut change = resources(&history.demand);
        change -= current;
        let stored_falls: Vec<Resources> = history.falls.iter().map(|(_, sum)| resources(sum)).collect();
        let mut peak_change: Resources = stored_falls.iter().sum();
        peak_change -= &falls.iter().map(|(_, sum)| sum).sum();
        let matters = |(name, amount): (&str, i64)| amount.abs().saturating_mul(STORING_RESOLUTION) > current.get(name);
        if window.is_positive() && change.iter().chain(peak_change.iter()).any(matters) {
            history.demand = totals(current);
            history.falls = falls.iter().map(|(at, sum)| (*at, totals(sum))).collect();
        }
    }
}

fn current(view: &View, pool: &PoolName) -> Resources {
    view.pods_of(pool).filter(|pod| pod.is_active()).map(|pod| &pod.shape.requests).sum()
}
