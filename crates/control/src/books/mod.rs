//! Keeps each pool's ledger.

mod ledger;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{Money, Name, Node, Plan, Timestamp};

use self::ledger::midnight_after;
pub use self::ledger::{CostLedger, Day, LEDGER_DAYS};
use crate::NodePoolState;
use crate::ids::PoolName;
use crate::market::Market;
use crate::outbox::Outbox;
use crate::view::View;

/// A floor that has moved by less than this share is not worth a write.
const FLOOR_TOLERANCE: f64 = 0.01;
/// A hundredth of a cent.
const FLOOR_GRAIN: i64 = 100_000;

#[derive(Debug, Default)]
pub(crate) struct Books {
    ledgers: BTreeMap<PoolName, Arc<CostLedger>>,
    /// By pool, what the last plan for it proved.
    floors: BTreeMap<PoolName, Money>,
    /// The nodes that have been counted, once this run has looked.
    counted: Option<BTreeSet<Name>>,
    /// When the rates are next taken.
    due: Timestamp,
}

impl Books {
    /// Nodes or prices have changed.
    pub fn review_soon(&mut self) {
        self.due = Timestamp::UNIX_EPOCH;
    }

    /// Takes the floors of the pools that the plan was free to change.
    pub fn observe_plan(&mut self, view: &View, market: &Market, plan: &Plan, is_report: bool) {
        let shares = plan.share_out(plan.cost.lower_bound + market.catalog().committed, view.cluster());
        let pools = view.pool_names().filter(|pool| view.is_observed(pool) == is_report);
        // `kubectl get` shows every digit.
        let floor = |pool: &PoolName| shares.get(&pool.0).map_or(Money::ZERO, |it| Money(it.0 - it.0 % FLOOR_GRAIN));
        self.floors.extend(pools.map(|pool| (pool.clone(), floor(&pool))));
        self.review_soon();
    }

    /// Books evictions and savings. Either may take back an earlier entry.
    pub fn book(&mut self, pool: &PoolName, restarts: i32, hourly_saving: Money, now: Timestamp) {
        if let Some(ledger) = self.ledgers.get_mut(pool).filter(|_| restarts != 0 || hourly_saving != Money::ZERO) {
            let ledger = Arc::make_mut(ledger);
            ledger.accrue(now);
            let day = ledger.day_of(now);
            day.restarts = day.restarts.saturating_add_signed(restarts);
            day.hourly_saving += hourly_saving;
        }
    }

    pub fn tend(&mut self, view: &View, out: &mut Outbox, market: &Market) {
        if view.is_stale() || !out.poll(view.now(), self.due) {
            return;
        }
        self.due = midnight_after(view.now());
        out.wake_at(self.due);
        self.ledgers.retain(|pool, _| view.pool(pool).is_some());
        self.floors.retain(|pool, _| view.pool(pool).is_some());
        let mut fleets: BTreeMap<PoolName, Vec<(&Node, Money)>> = BTreeMap::new();
        for (node, price) in market.catalog_for(view.cluster()).bills(view.cluster()) {
            fleets.entry(PoolName::among(&node.labels).unwrap_or_default()).or_default().push((node, price.hourly));
        }
        for pool in view.pool_names() {
            self.take_rates(&pool, fleets.get(&pool).map_or(&[], Vec::as_slice), view.now());
        }
        let of_pools = fleets.iter().filter(|(pool, _)| view.pool(pool).is_some()).flat_map(|(_, nodes)| nodes);
        self.counted = Some(of_pools.map(|(node, _)| node.name.clone()).collect());
    }

    pub fn restore(&mut self, pool: &PoolName, state: &NodePoolState) {
        if let Some(ledger) = &state.ledger {
            self.floors.insert(pool.clone(), ledger.floor);
            self.ledgers.insert(pool.clone(), ledger.clone());
        }
    }

    pub fn save_into(&self, pool: &PoolName, state: &mut NodePoolState) {
        state.ledger = self.ledgers.get(pool).cloned();
    }

    fn take_rates(&mut self, pool: &PoolName, nodes: &[(&Node, Money)], now: Timestamp) {
        let old = self.ledgers.get(pool);
        if old.is_none() && nodes.is_empty() {
            return;
        }
        let is_new = |node: &Node| match &self.counted {
            Some(counted) => !counted.contains(&node.name),
            None => old.zip(node.created_at).is_some_and(|(old, at)| {
                at > old.newest.0 || (at == old.newest.0 && !old.newest.1.contains(&node.name))
            }),
        };
        let newcomers: Vec<_> = nodes.iter().filter(|(node, _)| is_new(node)).collect();
        let bill: Money = nodes.iter().map(|(_, price)| *price).sum();
        let floor = self.floors.get(pool).map_or(bill, |floor| bill.min(*floor));
        let holds = |old: &Arc<CostLedger>| {
            (old.bill, old.nodes as usize) == (bill, nodes.len())
                && (old.floor - floor).0.abs() <= floor.times(FLOOR_TOLERANCE).0
                && now < midnight_after(old.at)
        };
        if newcomers.is_empty() && old.is_some_and(holds) {
            return;
        }
        let fresh = || Arc::new(CostLedger { at: now, ..CostLedger::default() });
        let ledger = Arc::make_mut(self.ledgers.entry(pool.clone()).or_insert_with(fresh));
        let since = ledger.at;
        ledger.accrue(now);
        (ledger.nodes, ledger.bill, ledger.floor) = (nodes.len() as u32, bill, floor);
        for (node, price) in newcomers {
            // It may have joined while no Tenon ran.
            let joined = node.created_at.filter(|_| self.counted.is_none()).map_or(now, |at| at.max(since).min(now));
            let day = ledger.day_of(now);
            day.bill += price.times(joined.duration_until(now).as_secs_f64() / 3600.0);
            day.launches = day.launches.saturating_add(1);
        }
        if let Some(at) = nodes.iter().filter_map(|(node, _)| node.created_at).max().filter(|at| *at >= ledger.newest.0)
        {
            let names = nodes.iter().filter(|(node, _)| node.created_at == Some(at)).map(|(node, _)| node.name.clone());
            ledger.newest = (at, names.collect());
        }
    }
}
