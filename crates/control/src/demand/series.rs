//! One pool's demand.

use std::sync::Arc;

use tenon_model::{Cluster, Money, Pod, Request, ReservedRoom, Resources, RoomPurpose, SignedDuration, Timestamp};

use super::clock::Clock;
use super::gaps::{Gaps, range_of};
use super::layers::Layers;
use super::rule::{Fleet, Judgement, MEMORY, NOISE, size};
use super::{Elastic, base};
use crate::Fact;
use crate::ids::{MachineId, PoolName};
use crate::market::Market;
use crate::market::prices::decay;
use crate::outbox::Outbox;
use crate::replanner::Replanner;
use crate::state::{History, resources, totals};
use crate::view::View;

/// Demand that is on the move is judged, and stored, this often.
const REVIEW_INTERVAL: SignedDuration = SignedDuration::from_secs(15);
/// The trend reaches no further than the pods that a node commonly takes.
const MOST_TREND_PODS: usize = 110;

#[derive(Debug, Default)]
pub(super) struct Series {
    pool: PoolName,
    falls: Layers,
    rises: Layers,
    /// The gaps that have ended.
    gaps: Gaps,
    clock: Clock,
    /// What a pool is first filled with, until this time, says nothing of how its demand changes.
    filled_at: Timestamp,
    /// What is stored, or about to be.
    history: Arc<History>,
    /// The pool and the rule's answer, as of the last review.
    fleet: Fleet,
    judgement: Judgement,
    /// The room for the pods that are due by the clock, until a plan has been asked to make it.
    forecast: Vec<ReservedRoom>,
    /// The room that the last consolidation plan kept, less the rise in demand since, and the lifetime that it had.
    planned: (f64, SignedDuration),
    has_changed: bool,
    /// Whether time alone may change the answer.
    is_moving: bool,
    next_review: Timestamp,
}

impl Series {
    pub fn resume(view: &View, out: &mut Outbox, pool: PoolName, mut history: Arc<History>) -> Self {
        let (now, current, window) = (view.now(), current(view, &pool), view.settings(&pool).stabilization_window);
        let (stored, mut falls) = (resources(&history.demand), Layers::default());
        history.falls.iter().for_each(|(at, sum)| falls.add_unseen(&resources(sum), now.min(*at)));
        falls.undo(&current.beyond(&stored));
        falls.add_unseen(&stored.beyond(&current), now);
        let is_new = history.since.is_none() && current.is_empty();
        let filled_at = if is_new { now.checked_add(window).ok() } else { Some(history.since.unwrap_or(now)) };
        if history.since.is_none() {
            Arc::make_mut(&mut history).since = Some(now);
            if window.is_positive() && !current.is_empty() {
                let message = format!("its past demand is unknown, so no node is removed for {window:#}");
                out.info("Stabilizing", pool.subject(), message);
            }
        }
        let mut gaps = history.gaps.clone().unwrap_or_default();
        if let Some((_, seconds)) = history.lengthened {
            let gap = SignedDuration::from_secs(seconds.min(MEMORY.as_secs()) - 1);
            gaps.count(size(falls.total()).max(1.0), gap, true, now);
        }
        Self { pool, falls, gaps, history, filled_at: filled_at.unwrap_or(Timestamp::MAX), ..Self::default() }
    }

    /// The pool's settings may have changed.
    pub fn review_soon(&mut self) {
        (self.has_changed, self.next_review) = (true, Timestamp::MIN);
    }

    pub fn arrive(&mut self, view: &View, pod: &Arc<Pod>) {
        let (now, mut unmatched) = (view.now(), pod.shape.requests.clone());
        for (left_at, part) in self.falls.undo(&pod.shape.requests) {
            self.gaps.count(size(&part), left_at.duration_until(now), true, now);
            if left_at <= before(now, self.judgement.window) {
                self.gaps.note_shortage(now);
            }
            unmatched -= &part;
        }
        if pod.created_at > Some(self.filled_at) {
            if !unmatched.is_empty() {
                self.gaps.count_growth(size(&unmatched), now);
            }
            self.rises.add(pod, now);
        }
        self.clock.observe(view.cluster(), pod);
        (self.planned.0, self.has_changed) = (self.planned.0 - size(&pod.shape.requests), true);
    }

    pub fn depart(&mut self, pod: &Arc<Pod>, now: Timestamp) {
        self.falls.add(pod, now);
        self.rises.undo(&pod.shape.requests);
        (self.planned.0, self.has_changed) = (self.planned.0 + size(&pod.shape.requests), true);
    }

    pub fn note_launch(&mut self, view: &View, room: &Resources) {
        if view.now() > self.filled_at {
            self.gaps.count_launch(size(room), view.now());
        }
    }

    pub fn tend(
        &mut self,
        view: &View,
        out: &mut Outbox,
        market: &Market,
        replanner: &mut Replanner,
        elastic: &Elastic,
    ) {
        let now = view.now();
        if !(self.has_changed || self.is_moving) || !out.poll(now, self.next_review) {
            return;
        }
        self.next_review = now + REVIEW_INTERVAL;
        self.judge(view, market);
        self.forecast = self.clock.foresee(view, &self.pool, &self.fleet, REVIEW_INTERVAL);
        self.update_history(view, out, elastic);
        self.is_moving = !self.falls.is_empty() || self.clock.awaits_rise(now) || self.is_unsettled(view);
        if self.is_moving {
            out.wake_at(self.next_review);
        }
        let (freed, lifetime) = (self.planned.0 - self.held(now), self.lifetime(view));
        let is_longer = lifetime / 2 > self.planned.1 || (lifetime > self.planned.1 && !self.is_unsettled(view));
        if freed > 1e-6 || is_longer {
            let has_empty_node = || view.nodes_of(&self.pool).any(|node| !view.is_inhabited(&node.name));
            replanner.note_change(freed >= NOISE * self.fleet.used || (freed > 1e-6 && has_empty_node()));
        }
    }

    fn judge(&mut self, view: &View, market: &Market) {
        let (now, settings) = (view.now(), view.settings(&self.pool));
        let cutoff = before(now, MEMORY.max(settings.stabilization_window));
        self.falls.expire(cutoff).iter().for_each(|layer| self.gaps.count(size(&layer.requests), MEMORY, false, now));
        self.rises.expire(cutoff);
        if self.has_changed {
            self.take_stock(view, market);
        }
        let mut gaps = self.gaps.clone();
        gaps.fade(now);
        for layer in self.falls.after(Timestamp::MIN) {
            gaps.count(size(&layer.requests), layer.at.duration_until(now), false, now);
        }
        let watched = MEMORY.mul_f64(1.0 - decay(self.history.since.unwrap_or(now), now, MEMORY));
        self.judgement = Judgement::of(&gaps, watched, &self.fleet, &settings);
    }

    fn survey(&self, view: &View, market: &Market) -> Fleet {
        // The room of a machine that is starting or going is no surplus.
        let is_in_service = |id: MachineId| view.is_initialized(&id) && !view.is_deleted(&id);
        let nodes: Vec<_> = view.nodes_of(&self.pool).filter(|node| is_in_service(view.id_of_node(node))).collect();
        let (nodes, claims) = (|| nodes.iter(), || view.claims_of(&self.pool));
        let pods = nodes().flat_map(|node| view.cluster().pods_on(&node.name)).filter(|pod| pod.is_active());
        let room: f64 = nodes().map(|node| size(&node.allocatable)).sum();
        let bill: Money = nodes().filter_map(|node| market.price_of(view, &view.id_of_node(node))).sum();
        let starts = claims().filter_map(|claim| claim.created_at.zip(claim.since("Initialized")));
        let boot = starts.max().map(|(made, ready)| made.duration_until(ready).clamp(SignedDuration::ZERO, MEMORY));
        let mut swing = self.falls.total().clone();
        swing += self.rises.total();
        // A pool that has no node keeps what it knew of its last.
        Fleet {
            nodes: nodes().count(),
            room,
            used: pods.map(|pod| size(&pod.shape.requests)).sum(),
            price: if room > 0.0 { bill.times(1.0 / room) } else { self.fleet.price },
            pod: if swing.pods > 0 { size(&swing) / swing.pods as f64 } else { self.fleet.pod.max(1.0) },
            boot: boot.unwrap_or(self.fleet.boot),
        }
    }

    /// The room that the window holds beyond today's demand.
    fn held(&self, now: Timestamp) -> f64 {
        self.falls.after(before(now, self.judgement.window)).map(|layer| size(&layer.requests)).sum()
    }

    fn surplus(&self, now: Timestamp) -> f64 {
        self.fleet.room - self.fleet.used - self.held(now)
    }

    /// How long the pool's surplus is expected to last: until demand has moved as far, and at least as long again as
    /// the pool has done without more room.
    fn lifetime(&self, view: &View) -> SignedDuration {
        let settings = view.settings(&self.pool);
        let lasted = self.gaps.since_shortage(view.now()).min(settings.payback);
        self.judgement.time_for(self.surplus(view.now()), &self.fleet, &settings).max(lasted)
    }

    /// Whether moving demand keeps the pool from making savings that take its whole `payback` to repay.
    pub fn is_unsettled(&self, view: &View) -> bool {
        self.lifetime(view) < view.settings(&self.pool).payback
    }

    pub fn take_stock(&mut self, view: &View, market: &Market) {
        self.fleet = self.survey(view, market);
    }

    /// Leaves a plan only the savings that outlast the swings of demand.
    pub fn narrow_to_base(&self, view: &View, future: &mut Cluster, request: &mut Request) {
        let (now, Some(spec)) = (view.now(), view.pool(&self.pool)) else { return };
        let watched = self.history.since.map(|since| (self.pool.0.clone(), since.duration_until(now)));
        request.prospects.pools.extend(watched);
        base::narrow(view, spec, self.surplus(now), future, request);
    }

    pub fn add_kept(&mut self, view: &View, request: &mut Request) {
        let (now, Some(spec)) = (view.now(), view.pool(&self.pool)) else { return };
        request.reserved.extend(self.falls.room(spec, before(now, self.judgement.window)));
        request.reserved.extend(self.clock.awaited(spec, now));
        self.planned = (self.held(now), self.lifetime(view));
        request.prospects.pools.insert(self.pool.0.clone(), self.planned.1);
    }

    pub fn has_forecast(&self) -> bool {
        !self.forecast.is_empty()
    }

    /// Adds to a provisioning request how long its launches will be needed, and the room for pods that are yet to come.
    pub fn add_coming(&mut self, view: &View, request: &mut Request) {
        let (settings, Some(spec)) = (view.settings(&self.pool), view.pool(&self.pool)) else { return };
        let swing = size(self.falls.total()) + size(self.rises.total());
        let needed = self.judgement.time_for(swing, &self.fleet, &settings);
        request
            .prospects
            .pools
            .insert(self.pool.0.clone(), needed.max(self.judgement.window + settings.min_node_lifetime));
        request.reserved.append(&mut self.forecast);
        // Pods like the latest that came and stayed are taken to come again, as far back as holding their room until
        // then costs less than another launch.
        let mut left = settings.launch_cost;
        for layer in self.rises.after(Timestamp::MIN).rev().take(MOST_TREND_PODS) {
            let hours = layer.at.duration_until(view.now()).as_secs_f64() / 3600.0;
            left -= self.fleet.price.times(size(&layer.requests) * hours);
            let Some(pod) = layer.like.as_ref().filter(|_| left > Money::ZERO && layer.requests.pods > 0) else {
                continue;
            };
            let room = ReservedRoom::for_recent_demand(spec, Some(pod), pod.shape.requests.clone(), 1);
            request.reserved.push(ReservedRoom { purpose: RoomPurpose::Trend(self.pool.0.clone()), ..room });
        }
    }

    /// Until when too little of the pool's past is known to call any capacity surplus.
    pub fn stabilizing_until(&self, view: &View) -> Option<Timestamp> {
        self.history.since?.checked_add(view.settings(&self.pool).stabilization_window).ok()
    }

    pub fn history(&self) -> &Arc<History> {
        &self.history
    }

    fn update_history(&mut self, view: &View, out: &mut Outbox, elastic: &Elastic) {
        let (now, learned, stored) = (view.now(), self.judgement.learned(self.lifetime(view)), &self.history);
        let known = stored.learned.as_ref().map(|it| (it.window_seconds, it.lifetime_seconds));
        let is_news = known.is_none_or(|(window, lifetime)| {
            window != learned.window_seconds
                || !(lifetime / 2..=lifetime.saturating_mul(2)).contains(&learned.lifetime_seconds)
        });
        if known.is_some_and(|(window, _)| window != learned.window_seconds) {
            out.info("Learned", self.pool.subject(), learned.to_string());
        }
        out.count(Fact::Learned(self.pool.0.clone(), Arc::new(learned.clone())));
        if !std::mem::take(&mut self.has_changed) && !is_news {
            return;
        }
        let (current, falls) = (current(view, &self.pool), self.falls.sums_by(|at| range_of(at.duration_until(now))));
        let (mut change, mut peak_change) = (resources(&stored.demand), self.falls.total().clone());
        change -= &current;
        stored.falls.iter().for_each(|(_, sum)| peak_change -= &resources(sum));
        let matters = |(name, amount): (&str, i64)| amount.unsigned_abs() as f64 > NOISE * current.get(name) as f64;
        if is_news || change.iter().chain(peak_change.iter()).any(matters) {
            self.history = Arc::new(History {
                since: stored.since,
                demand: totals(&current),
                falls: falls.iter().map(|(at, sum)| (*at, totals(sum))).collect(),
                gaps: (self.gaps != Gaps::default()).then(|| self.gaps.clone()),
                elastic: elastic.stored(view.pods_of(&self.pool).map(Arc::as_ref)),
                learned: Some(learned),
                lengthened: None,
            });
        }
    }
}

fn current(view: &View, pool: &PoolName) -> Resources {
    view.pods_of(pool).filter(|pod| pod.is_active()).map(|pod| &pod.shape.requests).sum()
}

fn before(now: Timestamp, time: SignedDuration) -> Timestamp {
    now.checked_sub(time).unwrap_or(Timestamp::MIN)
}
