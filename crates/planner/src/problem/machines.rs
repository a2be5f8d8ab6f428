//! The machines that exist: what holds them, and what draining them costs.

use rustc_hash::FxHashMap;
use tenon_model::{
    BudgetUse, Catalog, ConsolidationPolicy, DisruptionReason, DisruptionRules, Hold, KeptReason, Machine, Money,
    NodePool, Resources, keys,
};

use super::{Host, Origin, Pool, Problem, spot};

/// A drained node and its replacement are both paid for during boot and drain.
const OVERLAP_HOURS: f64 = 3.0 / 60.0;
/// Under `Balanced`, the share of a pool's price saved must reach this much of the share of its pods disrupted.
const BALANCED_RATIO: f64 = 0.5;

/// A stand-in gives way to nodes of its heavier pool that cost up to this many times its price more.
const RETURN_PREMIUM: f64 = 2.0;

/// What the rules need to know of a pool's machines as a whole.
#[derive(Clone, Default)]
struct Totals {
    budget: BudgetUse,
    price: Money,
    disruption: f64,
}

impl<'a> Problem<'a> {
    pub(super) fn add_machines(&mut self, catalog: &Catalog) {
        let mut totals = vec![Totals::default(); self.pools.len()];
        let rules = DisruptionRules::new(self.cluster, self.request.now);
        let mut seated: FxHashMap<_, Vec<_>> = FxHashMap::default();
        self.reserved.pods.iter().for_each(|pod| seated.entry(pod.node.as_ref()).or_default().push(pod));
        for machine in self.cluster.machines() {
            let reserved = seated.remove(&Some(machine.name)).unwrap_or_default();
            let pool = machine.pool.and_then(|own| self.pools.iter().position(|pool| pool.spec.name == own.name));
            let price = catalog.price_of(&machine.labels, &machine.capacity);
            if let Some(total) = pool.filter(|_| self.request.consolidate).map(|pool| &mut totals[pool]) {
                total.budget.count(&machine);
                total.price += price.hourly;
                total.disruption += disruption(&machine);
            }
            let usage = self.usage(pool, &machine.capacity);
            let (paid, retirement) = (catalog.paid_part(&machine, price.hourly), rules.retirement(&machine));
            let burst = catalog.burst_of(&machine).map(|burst| (burst, machine.busy_millicores()));
            let mut host =
                Host { paid, burst, retirement, reserved, ..Host::new(Origin::Machine(machine), pool, price, usage) };
            host.cost = host.billed();
            self.hosts.push(host);
        }
        self.machines = self.hosts.len();

        for at in 0..self.machines {
            let host = &self.hosts[at];
            let Some(machine) = host.machine() else { continue };
            let Some(pool) = host.pool else {
                self.hosts[at].hold = rules.hold(machine, &Default::default());
                continue;
            };
            let (spec, settings, total) = (self.pools[pool].spec, &self.pools[pool].settings, &totals[pool]);
            let other_hold = || {
                let busy = || Hold::new(KeptReason::Busy, "work in progress depends on it");
                let when_empty = || format!("NodePool {} consolidates only empty nodes (WhenEmpty)", spec.name);
                let is_kept_for_room = spec.consolidation == ConsolidationPolicy::WhenEmpty
                    && !host.reserved.is_empty()
                    && host.retirement.is_none();
                (is_kept_for_room.then(|| Hold::new(KeptReason::ConsolidationPolicy, when_empty())))
                    .or_else(|| self.request.busy.contains(machine.name).then(busy))
                    .or_else(|| self.volume_hold(machine))
                    .or_else(|| self.budget_hold(host.reason(), spec, total.budget))
            };
            let hold = match self.request.consolidate || machine.is_deleting() {
                true => rules.hold(machine, settings).or_else(other_hold),
                false => Some(Hold::new(KeptReason::Busy, "this plan only provisions")),
            };
            let is_pinned = self.request.consolidate
                && hold.is_some()
                && rules.is_only_pinned(machine, settings)
                && other_hold().is_none();
            // Without drains, what they cost matters only to the risk of spot nodes.
            if !self.request.consolidate && self.request.outlooks.is_empty() {
                (self.hosts[at].hold, self.hosts[at].cost) = (hold, host.cost + settings.node_cost);
                continue;
            }
            let restarts =
                machine.pods.iter().filter(|pod| pod.needs_home()).map(|pod| rules.eviction_cost(pod, settings));
            let overlap = if host.is_empty() { Money::ZERO } else { host.billed().times(OVERLAP_HOURS) };
            let one_off = restarts.sum::<Money>() + overlap;
            // Each node clears the highest bar on its own, so any set of them clears every bar together.
            let margin = if self.request.spot_rules { spot::swap_margin(host, one_off, settings) } else { 0.0 };
            let least_share = settings.min_saving.max(margin);
            // With the same bar, removing an empty node would tie with moving another's pods onto it.
            let least_share = if host.pods().any(|pod| pod.needs_home()) { least_share } else { 0.0 };
            let payback = self.request.prospects.drain_hurdle(&spec.name, machine.name, one_off, settings);
            let mut hurdle = payback.max(host.billed().times(least_share));
            if self.request.consolidate && spec.consolidation == ConsolidationPolicy::Balanced && !host.is_empty() {
                hurdle = hurdle.max(total.price.times(BALANCED_RATIO * disruption(machine) / total.disruption));
            }
            // A saving that just reaches the bar clears it.
            let hurdle = if host.retirement.is_some() { Money::ZERO } else { (hurdle - Money(1)).max(Money::ZERO) };
            let cost = host.cost + settings.node_cost;
            let host = &mut self.hosts[at];
            (host.hold, host.one_off, host.hurdle, host.cost) = (hold, one_off, hurdle, cost);
            host.is_pinned = is_pinned;
        }
        self.hold_nominated();
    }

    /// How many more launches that only save money the pool may make today.
    pub fn launches_left(&self, pool: usize) -> u32 {
        let Pool { spec, settings, .. } = &self.pools[pool];
        let made = self.request.launches_made.get(&spec.name).copied().unwrap_or(0);
        settings.max_launches_per_day.unwrap_or(u32::MAX).saturating_sub(made)
    }

    /// A pool's weight is the user's wish, so going back to it after a stock-out need not save money.
    pub(super) fn recall_stand_ins(&mut self) {
        let usage = self.usage_today();
        for at in 0..self.machines {
            let claim =
                self.hosts[at].machine().filter(|_| self.hosts[at].retirement.is_none()).and_then(|it| it.claim);
            let Some(wanted) = claim.and_then(|claim| claim.annotations.get(keys::STAND_IN_FOR)) else { continue };
            let takes_all = |pool: &Pool| {
                let offers = || pool.offers.iter().filter(|&&offer| self.is_within_limits(&usage, offer, None));
                let mut profiles = self.hosts[at].movables.iter().map(|movable| self.classes[movable.class].profile);
                profiles.all(|profile| offers().any(|&offer| self.suits(profile, offer)))
            };
            let mut heavier = self.pools.iter().filter(|pool| pool.spec.weight > self.weight_of(at));
            if heavier.any(|pool| pool.spec.name == *wanted && takes_all(pool)) {
                let host = &mut self.hosts[at];
                host.is_recalled = true;
                host.hurdle -= host.price.hourly.times(RETURN_PREMIUM);
            }
        }
    }

    /// What a node of this capacity counts against each limit of its pool.
    pub(super) fn usage(&self, pool: Option<usize>, capacity: &Resources) -> Vec<i64> {
        let limits = pool.iter().flat_map(|&pool| &self.pools[pool].limits);
        limits.map(|(name, _)| NodePool::usage_of(capacity).get(name)).collect()
    }

    fn volume_hold(&self, machine: &Machine) -> Option<Hold> {
        machine.pods.iter().filter(|pod| !pod.volume_claims.is_empty() && pod.needs_home()).find_map(|pod| {
            let cause = self.cluster.volume_needs(pod).err()?;
            Some(Hold::new(KeptReason::NoRoom, format!("{} could not start elsewhere: it {cause}", pod.key)))
        })
    }

    fn budget_hold(&self, reason: DisruptionReason, pool: &NodePool, nodes: BudgetUse) -> Option<Hold> {
        let now = self.request.now;
        if pool.allowed_disruptions(reason, nodes, now) > 0 {
            return None;
        }
        let until = pool.budget_opens(reason, nodes, now);
        let when = match until {
            Some(opening) => format!("until {opening}"),
            None if nodes.used > 0 => format!("while {} of its nodes are leaving or not ready", nodes.used),
            None => "at any time in the coming month".to_owned(),
        };
        let message = format!("the budgets of NodePool {} allow no {} disruption {when}", pool.name, reason.as_str());
        Some(Hold { reason: KeptReason::Budget, message, until })
    }

    fn hold_nominated(&mut self) {
        for pod in self.cluster.unbound_pods().filter(|pod| pod.is_pending()) {
            if let Some(host) = self.nominated_host(pod) {
                let message = format!("{} is nominated to it", pod.key);
                self.hosts[host].hold.get_or_insert(Hold::new(KeptReason::Busy, message));
            }
        }
    }

    /// The node on which kube-scheduler holds room for a pending pod.
    pub(super) fn nominated_host(&self, pod: &tenon_model::Pod) -> Option<usize> {
        let name = pod.nominee()?;
        // Nodes come first, in name order.
        self.hosts[..self.cluster.nodes().len()].binary_search_by(|host| host.name().cmp(name)).ok()
    }
}

impl<'a> Host<'a> {
    pub(super) fn new(origin: Origin<'a>, pool: Option<usize>, price: tenon_model::Price, usage: Vec<i64>) -> Self {
        Host {
            origin,
            pool,
            price,
            paid: Money::ZERO,
            draw: None,
            freed_commitment: None,
            burst: None,
            cost: price.hourly,
            room: Vec::new(),
            usage,
            residents: Vec::new(),
            movables: Vec::new(),
            reserved: Vec::new(),
            hold: None,
            is_pinned: false,
            one_off: Money::ZERO,
            hurdle: Money::ZERO,
            is_recalled: false,
            retirement: None,
            overdue: 0,
        }
    }
}

/// Karpenter's measure of how much draining a node disturbs.
fn disruption(machine: &Machine) -> f64 {
    let evicted = machine.pods.iter().filter(|pod| pod.needs_home());
    1.0 + evicted.map(|pod| pod.disruption_weight()).sum::<f64>()
}
