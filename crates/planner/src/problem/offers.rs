//! The nodes that could be launched.

use std::cell::LazyCell;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{Catalog, DaemonSet, Labels, Name, NodePool, NodeTemplate, Operator, PodShape, Requirement};

use super::shortlist::{Demand, Listing};
use super::{Host, HostId, Origin, Problem, fits};

/// Choices of open labels multiply a pool's offers. Past this many offers, further choices are left out.
const MOST_OFFERS_PER_POOL: usize = 120_000;

impl<'a> Problem<'a> {
    pub(super) fn add_offers(&mut self, catalog: &'a Catalog, sets: &[DaemonSet]) {
        let mut offers = Vec::new();
        let asked = LazyCell::new(|| keys_asked_for(self, sets));
        let most = self.quotas_without(self.overdue());
        let demand = Demand::of(self, sets);
        let (mut listings, mut notes) = (FxHashMap::default(), Vec::new());
        for at in 0..self.pools.len() {
            let spec = self.pools[at].spec;
            if self.cluster.node_classes.get(&spec.node_class.name).is_some_and(|class| !class.ready) {
                notes.push(format!("NodePool {} launches nothing: its node class is not ready", spec.name));
                continue;
            }
            if spec.is_static() || spec.deleted_at.is_some() {
                continue;
            }
            notes.extend(spec.unknown_requirements(catalog));
            let (first, types) = (offers.len(), catalog.types_for(spec));
            let listing = listings.entry(std::ptr::from_ref(types)).or_insert_with(|| Listing::of(types));
            for chosen in self.label_choices(spec, catalog) {
                if offers.len() - first > MOST_OFFERS_PER_POOL {
                    notes.push(format!("NodePool {} leaves too many label values open to try all", spec.name));
                    break;
                }
                for (kind, offering) in demand.shortlist(listing, &self.pools[at], &chosen) {
                    let Some(template) = NodeTemplate::new(spec, kind, offering, &chosen) else { continue };
                    // The provider may choose among offerings that no pod tells apart, such as partitions.
                    let mut chosen = chosen.clone();
                    let pinned = template.distinction().filter(|(key, _)| asked.contains(key));
                    pinned.for_each(|(key, value)| chosen.insert(key.clone(), value.clone()));
                    let draw = template.offering.prepaid.as_ref().and_then(|prepaid| self.draw(prepaid));
                    if let Some(draw) = draw.filter(|draw| draw.uses <= most[draw.quota]) {
                        let mut prepaid = self.offer(at, template.clone(), chosen.clone(), sets);
                        prepaid.prepay(draw);
                        offers.push(prepaid);
                    }
                    if !template.offering.needs_quota() {
                        offers.push(self.offer(at, template, chosen, sets));
                    }
                }
            }
            if offers.len() == first {
                let name = &spec.name;
                notes.push(format!("NodePool {name} launches nothing: no available offering meets its requirements"));
            }
        }
        drop(asked);
        self.notes = notes;
        self.weigh_outlooks(&mut offers);
        offers.sort_by_cached_key(|host| host.cost);
        self.hosts.reserve_exact(offers.len());
        for host in offers {
            host.pool.iter().for_each(|&pool| self.pools[pool].offers.push(self.hosts.len()));
            self.hosts.push(host);
        }
    }

    fn offer(&self, pool: usize, template: NodeTemplate<'a>, chosen: Labels, sets: &[DaemonSet]) -> Host<'a> {
        let (kind, price, settings) = (template.instance_type, template.offering.price, &self.pools[pool].settings);
        let daemons = sets.iter().filter(|set| set.runs_on(template.name(), &template.labels, &template.pool.taints));
        let burst = kind.burst.map(|burst| (burst, daemons.map(|set| set.shape.requests.cpu).sum()));
        let usage = self.usage(Some(pool), &kind.capacity);
        let mut host = Host { burst, ..Host::new(Origin::Offer(template, chosen), Some(pool), price, usage) };
        host.one_off = settings.launch_cost;
        let hurdle = self.request.prospects.launch_hurdle(&self.pools[pool].spec.name, settings);
        host.cost = host.billed() + settings.node_cost + hurdle;
        host
    }

    /// The offers that no cheaper one equals in reach, topology and pool, and beats in room.
    pub(super) fn undominated_offers(&self) -> Vec<HostId> {
        let mut rivals: FxHashMap<_, Vec<HostId>> = FxHashMap::default();
        let (mut useful, prices_zones) = (Vec::new(), self.prices_zones());
        for at in self.machines..self.hosts.len() {
            let host = &self.hosts[at];
            let reach: Vec<bool> = self.reaches.iter().map(|reach| reach.contains(at)).collect();
            let domains = (self.footprints[at], prices_zones.then_some(self.zones[at]));
            let family = (self.has_guesses && host.price.estimated).then(|| host.family());
            let kind = (host.pool, reach, domains, host.draw.map(|draw| draw.quota), family);
            let rivals = rivals.entry(kind).or_default();
            let beats = |rival: &HostId| {
                let rival = &self.hosts[*rival];
                // Surcharges bend only at a baseline, so the rival is never dearer if it is not at these loads.
                let costs_less = |load: i64| rival.cost + rival.surcharge(load) <= host.cost + host.surcharge(load);
                (fits(&host.room, &rival.room) && fits(&rival.usage, &host.usage) && rival.draws_within(host))
                    && (rival.burst.is_none() || [host.millicores_included(), host.room[0]].into_iter().all(costs_less))
            };
            if !rivals.iter().any(beats) {
                rivals.push(at);
                useful.push(at);
            }
        }
        useful
    }

    /// A number for each host's footprint.
    pub(super) fn number_footprints(&self) -> Vec<usize> {
        let mut known = IndexSet::new();
        (0..self.hosts.len()).map(|host| known.insert_full(self.footprint(host)).0).collect()
    }

    fn footprint(&self, host: HostId) -> Vec<usize> {
        let domains = self.hard.scopes.iter().map(|scope| scope.domain_of_host(host).unwrap_or(usize::MAX));
        let residents = self.hosts[host].residents.iter().filter(|&&class| !self.hard.links[class].is_empty());
        domains.chain(residents.copied()).collect()
    }

    /// The ways to set a pool's open labels that some pod could tell apart.
    fn label_choices(&self, pool: &NodePool, catalog: &Catalog) -> Vec<Labels> {
        let mut choices = vec![Labels::default()];
        for key in pool.open_labels(catalog) {
            let values = self.values_worth_trying(pool, &key);
            let with = |labels: &Labels, value: &Option<Name>| {
                let mut labels = labels.clone();
                value.iter().for_each(|value| labels.insert(key.clone(), value.clone()));
                labels
            };
            let extended = choices.iter().flat_map(|labels| values.iter().map(|value| with(labels, value)));
            choices = extended.take(MOST_OFFERS_PER_POOL).collect();
        }
        choices
    }

    /// Values of an open label that the pool allows; `None` leaves it unset.
    fn values_worth_trying(&self, pool: &NodePool, key: &Name) -> Vec<Option<Name>> {
        let own: Vec<&Requirement> =
            pool.requirements.iter().map(|wanted| &wanted.requirement).filter(|r| r.key == *key).collect();
        let shapes = shapes_of(self);
        let asked: Vec<&Requirement> =
            shapes.iter().flat_map(|shape| node_requirements(shape)).filter(|r| r.key == *key).collect();
        let is_topology = shapes.iter().flat_map(|shape| topology_keys(shape)).any(|known| known == key);

        let named = asked.iter().chain(&own).flat_map(|requirement| values_meeting(requirement)).map(Some);
        let candidates: IndexSet<Option<Name>> = [None].into_iter().chain(named).collect();
        let allowed = candidates.into_iter().filter(|value| own.iter().all(|r| r.accepts(value.as_deref())));
        let mut verdicts = FxHashSet::default();
        let tells_apart = |value: &Option<Name>| {
            is_topology || verdicts.insert(asked.iter().map(|r| r.accepts(value.as_deref())).collect::<Vec<_>>())
        };
        allowed.filter(tells_apart).collect()
    }
}

/// The shapes of all pods, those of pending ones first.
fn shapes_of<'a>(problem: &Problem<'a>) -> Vec<&'a PodShape> {
    let all = problem.cluster.pods().map(|pod| &**pod).chain(&problem.reserved.pods);
    let (mut seen, pods) = (FxHashSet::default(), problem.unbound_pods().chain(all));
    pods.filter(|pod| seen.insert(Arc::as_ptr(&pod.shape))).map(|pod| &*pod.shape).collect()
}

/// The node labels on which it depends where some pod may run.
fn keys_asked_for<'a>(problem: &Problem<'a>, sets: &'a [DaemonSet]) -> FxHashSet<&'a Name> {
    let shapes = shapes_of(problem).into_iter().chain(sets.iter().map(|set| &*set.shape));
    shapes.flat_map(|shape| node_requirements(shape).map(|wanted| &wanted.key).chain(topology_keys(shape))).collect()
}

/// The keys of a pod's spreads and of its pod affinity, required or preferred.
pub(super) fn topology_keys(shape: &PodShape) -> impl Iterator<Item = &Name> {
    let preferences = &shape.preferences;
    let preferred = preferences.affinity.iter().chain(&preferences.anti_affinity).map(|wish| &wish.term);
    let terms = shape.affinity.iter().chain(&shape.anti_affinity).chain(preferred).map(|term| &term.topology_key);
    shape.spreads.iter().chain(&preferences.spreads).map(|spread| &spread.topology_key).chain(terms)
}

/// Every requirement in a pod's node selector and node affinity, required or preferred.
pub(super) fn node_requirements(shape: &PodShape) -> impl Iterator<Item = &Requirement> {
    let placement = &shape.placement;
    let required = placement.node_affinity.iter().flat_map(|affinity| &affinity.0);
    let terms = required.chain(shape.preferences.nodes.iter().map(|wish| &wish.term));
    placement.node_selector.0.iter().chain(terms.flat_map(|term| &term.labels))
}

fn values_meeting(requirement: &Requirement) -> Vec<Name> {
    let near = |step: i64| {
        let bounds = requirement.values.iter().filter_map(|value| value.parse::<i64>().ok());
        bounds.map(|bound| bound.saturating_add(step).max(0).to_string().into()).collect()
    };
    match requirement.operator {
        Operator::In | Operator::Gte | Operator::Lte => requirement.values.clone(),
        Operator::Gt => near(1),
        Operator::Lt => near(-1),
        Operator::Exists | Operator::NotIn => vec!["any".into()],
        Operator::DoesNotExist => Vec::new(),
    }
}
