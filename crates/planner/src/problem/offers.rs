//! The nodes that could be launched.

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use tenon_model::{Catalog, Labels, Name, NodePool, Operator, Pod, Requirement};

use super::{Origin, Problem, Site, SiteId, fits};

/// Choices of open labels multiply a pool's offers. Past this many offers, further choices are left out.
const MOST_OFFERS_PER_POOL: usize = 120_000;

impl<'a> Problem<'a> {
    pub(super) fn add_offers(&mut self, catalog: &'a Catalog) {
        let mut offers = Vec::new();
        for at in 0..self.pools.len() {
            let (spec, settings) = (self.pools[at].spec, self.pools[at].settings.clone());
            if self.cluster.node_classes.get(&spec.node_class.name).is_some_and(|class| !class.ready) {
                self.notes.push(format!("NodePool {} launches nothing: its node class is not ready", spec.name));
                continue;
            }
            let first = offers.len();
            for chosen in self.label_choices(spec, catalog) {
                if offers.len() - first > MOST_OFFERS_PER_POOL {
                    self.notes.push(format!("NodePool {} leaves too many label values open to try all", spec.name));
                    break;
                }
                for template in spec.templates(catalog, &chosen) {
                    let (price, usage) =
                        (template.offering.price, self.usage(Some(at), &template.instance_type.capacity));
                    let mut site = Site::new(Origin::Offer(template, chosen.clone()), Some(at), price, usage);
                    site.one_off = settings.launch_cost;
                    site.cost += settings.node_cost + settings.hourly(settings.launch_cost);
                    offers.push(site);
                }
            }
            if offers.len() == first && !spec.is_static && spec.deleted_at.is_none() {
                let name = &spec.name;
                self.notes
                    .push(format!("NodePool {name} launches nothing: no available offering meets its requirements"));
            }
        }
        offers.sort_by_key(|site| site.cost);
        for site in offers {
            site.pool.iter().for_each(|&pool| self.pools[pool].offers.push(self.sites.len()));
            self.sites.push(site);
        }
    }

    /// The offers that no cheaper one equals in reach, topology and pool, and beats in room.
    pub(super) fn undominated_offers(&self) -> Vec<SiteId> {
        let mut rivals: FxHashMap<_, Vec<SiteId>> = FxHashMap::default();
        let mut useful = Vec::new();
        for at in self.machines..self.sites.len() {
            let site = &self.sites[at];
            let reach: Vec<bool> = self.reaches.iter().map(|reach| reach.contains(at)).collect();
            let rivals = rivals.entry((site.pool, reach, self.footprints[at])).or_default();
            let beats = |rival: &SiteId| {
                fits(&site.room, &self.sites[*rival].room) && fits(&self.sites[*rival].usage, &site.usage)
            };
            if !rivals.iter().any(beats) {
                rivals.push(at);
                useful.push(at);
            }
        }
        useful
    }

    /// A number for each site's footprint.
    pub(super) fn number_footprints(&self) -> Vec<usize> {
        let mut known = IndexSet::new();
        (0..self.sites.len()).map(|site| known.insert_full(self.footprint(site)).0).collect()
    }

    fn footprint(&self, site: SiteId) -> Vec<usize> {
        let domains = self.hard.scopes.iter().map(|scope| scope.domain_of_site(site).unwrap_or(usize::MAX));
        let residents = self.sites[site].residents.iter().filter(|&&class| !self.hard.links[class].is_empty());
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
        let mut seen = FxHashSet::default();
        let pods = self.cluster.unbound_pods().chain(self.cluster.pods());
        let pods: Vec<&Pod> =
            pods.filter(|pod| seen.insert(std::sync::Arc::as_ptr(&pod.shape))).map(|p| &**p).collect();
        let asked: Vec<&Requirement> =
            pods.iter().flat_map(|pod| node_requirements(pod)).filter(|r| r.key == *key).collect();
        let is_topology = pods.iter().any(|pod| {
            let terms = pod.shape.affinity.iter().chain(&pod.shape.anti_affinity).map(|term| &term.topology_key);
            pod.shape.spreads.iter().map(|spread| &spread.topology_key).chain(terms).any(|known| known == key)
        });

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

/// Every requirement in a pod's node selector and required node affinity.
fn node_requirements(pod: &Pod) -> impl Iterator<Item = &Requirement> {
    let placement = &pod.shape.placement;
    let terms = placement.node_affinity.iter().flat_map(|affinity| &affinity.0);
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
