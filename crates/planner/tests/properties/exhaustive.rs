//! The cheapest fleet of a tiny cluster, by trying on the checker's replay every set of nodes to drain, every order of
//! drains and of pods, and every destination and launch.

use std::collections::{BTreeMap, BTreeSet};

use tenon_check::Replay;
use tenon_model::{
    BudgetUse, Burst, Catalog, DaemonSet, DisruptionRules, Labels, Machine, Money, Name, NodePool, NodeTemplate, Plan,
    Pod, Resources, Taint,
};

use crate::Case;

/// The least hourly cost at which the pods that the plan places all have a node. `None` if that is above the plan's.
pub fn cheapest(case: &Case, plan: &Plan) -> Option<Money> {
    let machines = case.cluster.machines();
    let staying = machines.iter().filter(|machine| plan.leaving.iter().all(|leaving| leaving.node != *machine.name));
    let (free, held): (Vec<_>, Vec<_>) = staying.partition(|machine| may_drain(case, &machines, machine));
    let placed = plan.steps.iter().filter(|step| step.drain.is_none()).flat_map(|step| &step.moves);
    let waiting: Vec<&Pod> = placed.filter_map(|planned| case.cluster.pod(&planned.pod)).map(|pod| &**pod).collect();
    let (catalog, rules) = (&case.catalog, DisruptionRules::new(&case.cluster, case.request.now));
    let templates = case.cluster.pools.values().flat_map(|pool| templates(pool, catalog));
    let is_possible = |(it, is_free): &(NodeTemplate, bool)| {
        if *is_free { it.offering.prepaid.is_some() } else { !it.offering.needs_quota() }
    };
    let templates: Vec<_> = templates.flat_map(|it| [(it.clone(), true), (it, false)]).filter(is_possible).collect();
    let daemons = case.cluster.daemons();
    let mut best = plan.cost.after + Money(1);
    for subset in (0..1 << free.len()).rev() {
        let part = |bit| free.iter().enumerate().filter(move |(at, _)| subset >> at & 1 == bit).map(|(_, m)| *m);
        let kept: Vec<&Machine> = part(0).chain(held.iter().copied()).collect();
        let mut start = State {
            sources: part(1).collect(),
            pods: waiting.clone(),
            quotas: catalog.quotas.clone(),
            ..State::default()
        };
        for machine in &kept {
            let price = catalog.price_of(&machine.labels, &machine.capacity).hourly;
            start.cost += price - catalog.paid_part(machine, price);
            start.loads.extend(catalog.burst_of(machine).map(|burst| (machine.name.clone(), (burst, 0))));
            start.burn(machine.name, machine.busy_millicores());
        }
        for freed in
            part(1).filter(|it| rules.retirement(it).is_some()).filter_map(|it| catalog.commitment_freed_by(it))
        {
            *start.quotas.entry(freed.quota).or_default() += freed.uses;
        }
        let replay = Replay::new(&case.cluster);
        let mut search = Search { templates: &templates, daemons: &daemons, kept, replay, best, seen: BTreeSet::new() };
        search.visit(&start);
        best = search.best;
    }
    (best <= plan.cost.after).then_some(best)
}

/// What the pool can launch, with each value that it lists for an open label.
pub fn templates<'a>(pool: &'a NodePool, catalog: &'a Catalog) -> Vec<NodeTemplate<'a>> {
    let mut choices = vec![Labels::default()];
    for key in pool.open_labels(catalog) {
        let values = pool.requirements.iter().filter(|r| r.requirement.key == key).flat_map(|r| &r.requirement.values);
        let with = |(value, mut labels): (&Name, Labels)| {
            labels.insert(key.clone(), value.clone());
            labels
        };
        choices =
            values.flat_map(|value| choices.iter().map(move |labels| (value, labels.clone()))).map(with).collect();
    }
    choices.iter().flat_map(|chosen| pool.templates(catalog, chosen)).collect()
}

fn may_drain(case: &Case, machines: &[Machine], machine: &Machine) -> bool {
    let (Some(pool), now) = (machine.pool, case.request.now) else { return false };
    let settings = case.cluster.settings(&pool.name, &case.request.overrides);
    let mut nodes = BudgetUse::default();
    machines.iter().filter(|other| other.pool == Some(pool)).for_each(|other| nodes.count(other));
    let rules = DisruptionRules::new(&case.cluster, now);
    rules.hold(machine, &settings).is_none()
        && pool.allowed_disruptions(rules.reason(machine), nodes, now) > 0
        && case.cluster.unbound_pods().all(|pod| pod.nominated_node.as_ref() != Some(machine.name))
}

struct Search<'a> {
    /// Each with whether its quota pays for it.
    templates: &'a [(NodeTemplate<'a>, bool)],
    daemons: &'a [DaemonSet],
    kept: Vec<&'a Machine<'a>>,
    replay: Replay<'a>,
    best: Money,
    seen: BTreeSet<Fingerprint<'a>>,
}

#[derive(Clone, Default)]
struct State<'a> {
    /// Of the nodes that stay and of the launches.
    cost: Money,
    /// The nodes whose drain has not started.
    sources: Vec<&'a Machine<'a>>,
    /// The node being drained; `None` while pending pods are placed.
    source: Option<&'a Name>,
    /// What is left to place of that node's pods, or of the pending ones.
    pods: Vec<&'a Pod>,
    /// Each launch's template.
    launches: BTreeMap<Name, usize>,
    homes: BTreeMap<&'a str, Name>,
    quotas: BTreeMap<Name, i64>,
    /// The terms and millicores of each burstable node.
    loads: BTreeMap<Name, (Burst, i64)>,
}

/// Equal for states that only the order of their moves tells apart: the sources, and each launch or node with its pods.
type Fingerprint<'a> = (Option<&'a Name>, Vec<&'a Name>, BTreeSet<(Result<usize, Name>, Vec<&'a str>)>);

impl<'a> State<'a> {
    fn burn(&mut self, node: &Name, millicores: i64) {
        if let Some((burst, load)) = self.loads.get_mut(node) {
            self.cost += burst.surcharge(*load + millicores) - burst.surcharge(*load);
            *load += millicores;
        }
    }

    fn fingerprint(&self) -> Fingerprint<'a> {
        let pods_on = |node| self.homes.iter().filter(|(_, home)| *home == node).map(|(pod, _)| *pod).collect();
        let homes =
            self.homes.values().map(|node| (self.launches.get(node).copied().ok_or(node.clone()), pods_on(node)));
        (self.source, self.sources.iter().map(|source| source.name).collect(), homes.collect())
    }
}

impl<'a> Search<'a> {
    fn visit(&mut self, state: &State<'a>) {
        if state.cost >= self.best || !self.seen.insert(state.fingerprint()) {
            return;
        }
        if state.pods.is_empty() && state.sources.is_empty() {
            self.best = state.cost;
        } else if state.pods.is_empty() {
            (0..state.sources.len()).for_each(|at| self.undoing(|search| search.drain(state.clone(), at)));
        } else {
            (0..state.pods.len()).for_each(|at| self.undoing(|search| search.place(state.clone(), at)));
        }
    }

    fn drain(&mut self, mut state: State<'a>, at: usize) {
        let next = state.sources.remove(at);
        if let Some(drained) = state.source.replace(next.name) {
            self.replay.remove(drained);
        }
        self.replay.taint(next.name, Taint::disrupted());
        state.pods = next.pods.iter().copied().filter(|pod| pod.needs_home()).collect();
        self.visit(&state);
    }

    fn place(&mut self, mut state: State<'a>, at: usize) {
        let pod = state.pods.remove(at);
        if let Some(node) = pod.node.as_ref().or(pod.nominated_node.as_ref()) {
            self.replay.evict(&pod.key, node);
        }
        let open = self.kept.iter().filter(|machine| state.source.is_none() || machine.is_initialized());
        for node in open.map(|machine| machine.name).chain(state.launches.keys()).collect::<Vec<_>>() {
            self.undoing(|search| search.bind(state.clone(), pod, node));
        }
        let name = Name::from(format!("launch-{}", state.launches.len()));
        for (at, (template, is_free)) in self.templates.iter().enumerate() {
            let mut state = state.clone();
            match template.offering.prepaid.as_ref().filter(|_| *is_free) {
                Some(prepaid) => *state.quotas.entry(prepaid.quota.clone()).or_default() -= prepaid.uses,
                None => state.cost += template.offering.price.hourly,
            }
            state.loads.extend(template.instance_type.burst.map(|burst| (name.clone(), (burst, 0))));
            let daemons = self.daemons.iter().filter(|set| set.runs_on(&name, &template.labels, &template.pool.taints));
            state.burn(&name, daemons.map(|set| set.shape.requests.cpu).sum());
            state.launches.insert(name.clone(), at);
            if state.cost < self.best
                && state.quotas.values().all(|left| *left >= 0)
                && self.is_within_limits(&state, template.pool)
            {
                self.undoing(|search| {
                    search.replay.launch(template.node(&name));
                    search.bind(state, pod, &name);
                });
            }
        }
    }

    fn bind(&mut self, mut state: State<'a>, pod: &'a Pod, node: &Name) {
        if self.replay.verdict(pod, node).is_ok() {
            self.replay.bind(&pod.key, node);
            state.burn(node, pod.shape.requests.cpu);
            state.homes.insert(&pod.uid, node.clone());
            self.visit(&state);
        }
    }

    fn is_within_limits(&self, state: &State, pool: &NodePool) -> bool {
        let running = self.kept.iter().chain(&state.sources).filter(|m| m.pool == Some(pool) && !m.is_deleting());
        let launched =
            state.launches.values().map(|at| &self.templates[*at].0).filter(|template| template.pool == pool);
        let capacities = running.map(|m| &m.capacity).chain(launched.map(|template| &template.instance_type.capacity));
        let mut usage = Resources::default();
        capacities.for_each(|capacity| usage += &NodePool::usage_of(capacity));
        pool.exceeded_limit(&usage).is_none()
    }

    fn undoing(&mut self, attempt: impl FnOnce(&mut Self)) {
        let checkpoint = self.replay.checkpoint();
        attempt(self);
        self.replay.rollback(checkpoint);
    }
}
