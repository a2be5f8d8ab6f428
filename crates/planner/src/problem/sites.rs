//! The machines that exist: what holds them, and what draining them costs.

use tenon_model::{
    BudgetUse, Catalog, ConsolidationPolicy, DisruptionRules, Hold, KeptReason, Machine, Money, NodePool, Resources,
};

use super::{Origin, Problem, Site};

/// A drained node and its replacement are both paid for during boot and drain.
const OVERLAP_HOURS: f64 = 3.0 / 60.0;
/// Under `Balanced`, the share of a pool's price saved must reach this much of the share of its pods disrupted.
const BALANCED_RATIO: f64 = 0.5;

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
        for machine in self.cluster.machines() {
            let pool = machine.pool.and_then(|own| self.pools.iter().position(|pool| pool.spec.name == own.name));
            let price = catalog.price_of(&machine.labels, &machine.capacity);
            if let Some(total) = pool.map(|pool| &mut totals[pool]) {
                total.budget.count(&machine);
                total.price += price.hourly;
                total.disruption += disruption(&machine);
            }
            let usage = self.usage(pool, &machine.capacity);
            self.sites.push(Site::new(Origin::Machine(machine), pool, price, usage));
        }
        self.machines = self.sites.len();

        let rules = DisruptionRules::new(self.cluster, self.request.now);
        for at in 0..self.machines {
            let site = &self.sites[at];
            let Some(machine) = site.machine() else { continue };
            let Some(pool) = site.pool else {
                self.sites[at].hold = rules.hold(machine, &Default::default());
                continue;
            };
            let (spec, settings, total) = (self.pools[pool].spec, &self.pools[pool].settings, &totals[pool]);
            let hold = self
                .busy_hold(machine, &rules, pool)
                .or_else(|| self.volume_hold(machine))
                .or_else(|| self.budget_hold(machine, spec, total.budget));
            let restarts = machine.pods.iter().filter(|pod| pod.needs_home()).map(|pod| settings.cost_of_evicting(pod));
            let overlap = if machine.is_empty() { Money::ZERO } else { site.price.hourly.times(OVERLAP_HOURS) };
            let one_off = restarts.sum::<Money>() + overlap;
            // Each node clears the highest bar on its own, so any set of them clears every bar together.
            let mut hurdle = settings.hourly(one_off).max(site.price.hourly.times(settings.min_saving));
            if spec.consolidation == ConsolidationPolicy::Balanced && !machine.is_empty() {
                hurdle = hurdle.max(total.price.times(BALANCED_RATIO * disruption(machine) / total.disruption));
            }
            // A saving that just reaches the bar clears it.
            let hurdle = (hurdle - Money(1)).max(Money::ZERO);
            let cost = site.price.hourly + settings.node_cost;
            let site = &mut self.sites[at];
            (site.hold, site.one_off, site.hurdle, site.cost) = (hold, one_off, hurdle, cost);
        }
        self.hold_nominated();
    }

    /// What a node of this capacity counts against each limit of its pool.
    pub(super) fn usage(&self, pool: Option<usize>, capacity: &Resources) -> Vec<i64> {
        let limits = pool.iter().flat_map(|&pool| self.pools[pool].spec.limits.keys());
        limits.map(|name| NodePool::usage_of(capacity).get(name)).collect()
    }

    fn busy_hold(&self, machine: &Machine, rules: &DisruptionRules, pool: usize) -> Option<Hold> {
        if !self.request.consolidate && !machine.is_deleting() {
            return Some(Hold::new(KeptReason::Busy, "this plan only provisions"));
        }
        let busy = || Hold::new(KeptReason::Busy, "work in progress depends on it");
        let settings = &self.pools[pool].settings;
        rules.hold(machine, settings).or_else(|| self.request.busy.contains(machine.name).then(busy))
    }

    fn volume_hold(&self, machine: &Machine) -> Option<Hold> {
        machine.pods.iter().filter(|pod| !pod.volume_claims.is_empty() && pod.needs_home()).find_map(|pod| {
            let cause = self.cluster.volume_needs(pod).err()?;
            Some(Hold::new(KeptReason::NoRoom, format!("{} could not start elsewhere: it {cause}", pod.key)))
        })
    }

    fn budget_hold(&self, machine: &Machine, pool: &NodePool, nodes: BudgetUse) -> Option<Hold> {
        let (reason, now) = (machine.consolidation_reason(), self.request.now);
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
            if let Some(site) = self.nominated_site(pod) {
                let message = format!("{} is nominated to it", pod.key);
                self.sites[site].hold.get_or_insert(Hold::new(KeptReason::Busy, message));
            }
        }
    }

    /// The node on which kube-scheduler holds room for a pending pod.
    pub(super) fn nominated_site(&self, pod: &tenon_model::Pod) -> Option<usize> {
        let name = pod.nominated_node.as_ref()?;
        // Nodes come first, in name order.
        self.sites[..self.cluster.nodes().len()].binary_search_by(|site| site.name().cmp(name)).ok()
    }
}

impl<'a> Site<'a> {
    pub(super) fn new(origin: Origin<'a>, pool: Option<usize>, price: tenon_model::Price, usage: Vec<i64>) -> Self {
        Site {
            origin,
            pool,
            price,
            cost: price.hourly,
            room: Vec::new(),
            usage,
            residents: Vec::new(),
            movers: Vec::new(),
            hold: None,
            one_off: Money::ZERO,
            hurdle: Money::ZERO,
        }
    }
}

/// Karpenter's measure of how much draining a node disturbs.
fn disruption(machine: &Machine) -> f64 {
    1.0 + machine.pods.iter().filter(|pod| pod.needs_home()).map(|pod| pod.disruption_weight()).sum::<f64>()
}
