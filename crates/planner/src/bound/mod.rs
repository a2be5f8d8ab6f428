//! What each pod is worth in dollars per hour, and the lower bound that follows.
//!
//! Give pods any values such that no offer can carry more value than it costs. Then launches cost at least the value
//! that they carry. A machine is either kept, and absorbs at most the value that fits its spare room, or drained, and
//! sheds the value of its pods. The sum over machines of the cheaper case is a cost that no plan can beat. Prepaid
//! launches carry value for nothing, so the most that their quotas allow is taken off.

mod fluid;
mod knapsack;
mod patterns;
mod simplex;

use tenon_model::Money;

use self::knapsack::{Item, Load, how_many_fit};
pub use self::patterns::Pattern;
use crate::problem::topology::Rule;
use crate::problem::{Draw, GoodId, Problem, SiteId};

/// With fewer pods than this on a typical node, how they fit together matters more than their sum.
const COARSE_PODS_PER_NODE: f64 = 24.0;
/// Branches that may be spent on proving one offer's or one machine's ceiling.
const PROOF_EFFORT: u64 = 200_000;
/// Work for all offers, and again for all machines.
const PROOF_WORK: u64 = 10_000_000;
/// A burstable offer's range of loads is halved at most so often, and only while that could gain this much.
const HALVINGS: (u32, f64) = (10, 1.005);

/// Dollars per hour that pods and room are worth.
#[derive(Clone)]
pub struct Values {
    /// Per unit of each resource.
    pub prices: Vec<f64>,
    /// Per pod of each good.
    pub goods: Vec<f64>,
}

/// What pricing found.
pub struct Pricing {
    /// Sets of values for the search to try.
    pub guides: Vec<Values>,
    /// Loads of a relaxed optimum, if pods are coarse.
    pub patterns: Vec<Pattern>,
    /// By machine, about the most value that its spare room can take.
    pub spare: Vec<f64>,
    /// No plan has a lower sum of prices.
    pub lower_bound: Money,
}

/// The pods that a plan places or may move.
pub struct Demand {
    /// By good.
    counts: Vec<i64>,
    most_per_node: Vec<i64>,
    /// Those that must be placed whatever is drained, by good.
    homeless: Vec<i64>,
    drains: bool,
    /// The useful offers that are not prepaid,
    priced: Vec<SiteId>,
    /// and those of them whose cost does not depend on their load.
    flat: Vec<SiteId>,
}

/// Prices `homeless` pods of each class and, if a plan `drains`, those of the machines that nothing holds.
pub fn price(problem: &Problem, homeless: &[u32], drains: bool) -> Pricing {
    let demand = Demand::new(problem, homeless, drains);
    let [plain, raised] = fluid::values(problem, &demand, 0.0);
    let guide = |evenness| {
        let [_, raised] = fluid::values(problem, &demand, evenness);
        raised
    };
    let mut pricing =
        Pricing { guides: vec![guide(0.02)], patterns: Vec::new(), spare: Vec::new(), lower_bound: Money::ZERO };
    let (mut bound, spare) = certify(problem, &demand, &raised);
    pricing.spare = spare;
    if plain.goods.iter().zip(&raised.goods).any(|(plain, raised)| *raised > plain * 1.001) {
        bound = bound.max(certify(problem, &demand, &plain).0);
    }
    if demand.is_coarse(problem, &raised) {
        let (values, patterns) = patterns::generate(problem, &demand, &raised);
        let (proved, _) = certify(problem, &demand, &values);
        let mut blend = pricing.guides[0].clone();
        // Values that prove less than the fluid's have not converged, and would mislead the search.
        if proved >= bound {
            blend.goods.iter_mut().zip(&values.goods).for_each(|(fluid, fitted)| *fluid = 0.2 * *fluid + 0.8 * fitted);
        }
        bound = bound.max(proved);
        pricing.guides.extend([guide(0.7), blend]);
        pricing.patterns = patterns;
    }
    // Rounding must never lift the bound above an optimal plan.
    pricing.lower_bound = Money::from_dollars(bound * (1.0 - 1e-9) - unburnt_credits(problem)).max(Money::ZERO);
    pricing
}

/// The most that the pods of buffers are surcharged in the bound, as they never are on the bill.
fn unburnt_credits(problem: &Problem) -> f64 {
    let per_core = problem.sites.iter().filter_map(|site| site.burst).map(|(burst, _)| burst.per_core).max();
    let buffers = problem.cluster.buffers.values();
    let millicores: f64 = buffers.map(|buffer| f64::from(buffer.count) * buffer.shape.requests.cpu as f64).sum();
    per_core.unwrap_or_default().dollars() * millicores / 1e3
}

/// The bound that these values prove, and the most value that each machine's spare room can take.
fn certify(problem: &Problem, demand: &Demand, values: &Values) -> (f64, Vec<f64>) {
    let goods = demand.goods().count().max(1) as u64;
    let most_work = if problem.request.is_routine { 0 } else { PROOF_WORK };
    let effort = |sites: usize| (PROOF_WORK / sites.max(1) as u64).min(PROOF_EFFORT);
    let (mut overvalued, mut work): (f64, u64) = (1e-9, 0);
    for &offer in &demand.flat {
        let price = problem.sites[offer].price.hourly.dollars();
        let effort = if work < most_work && demand.is_coarse_for(problem, offer) { PROOF_EFFORT } else { 0 };
        let load = demand.best_load(problem, values, offer, price * overvalued.max(1.0), effort);
        work += load.work;
        overvalued = overvalued.max(load.ceiling / price);
    }
    for &offer in demand.priced.iter().filter(|&&offer| problem.sites[offer].burst.is_some()) {
        overvalued = demand.burst_rate(problem, values, offer, overvalued);
    }
    let rates = demand.prepaid_rates(problem, values);
    let prepaid: f64 = rates.iter().zip(&problem.quotas).map(|(rate, (_, left))| rate * (*left as f64).max(1e-9)).sum();
    let bequest = |site: SiteId| problem.sites[site].bequest.map_or(0.0, |draw| rates[draw.quota] * draw.uses as f64);

    // No good is worth more than this many times the price of its resources.
    let priced = |amounts: &[i64]| amounts.iter().zip(&values.prices).map(|(&n, price)| n as f64 * price).sum::<f64>();
    let markup =
        demand.goods().map(|good| values.goods[good] / priced(&problem.goods[good].request)).fold(0.0, f64::max);
    let spare = |site: SiteId| match effort(problem.machines) {
        effort if effort < 8 * goods => (markup * priced(&problem.sites[site].room)).min(f64::MAX),
        effort => {
            let effort = if most_work > 0 && demand.is_coarse_for(problem, site) { effort / 20 } else { 0 };
            demand.best_load(problem, values, site, 0.0, effort).ceiling
        }
    };
    let spare: Vec<f64> = (0..problem.machines).map(spare).collect();

    let value_of = |class: usize| values.goods[problem.classes[class].good];
    let shed = |site: SiteId| problem.sites[site].movers.iter().map(|mover| value_of(mover.class)).sum::<f64>();
    let staying = (0..problem.machines).filter(|&site| !problem.sites[site].is_deleting());
    let terms: Vec<(f64, f64, Option<f64>)> = staying
        .map(|site| {
            let drained = (demand.drains && problem.sites[site].hold.is_none()).then(|| shed(site) - bequest(site));
            (problem.sites[site].billed().dollars(), spare[site], drained)
        })
        .collect();
    let homeless: f64 = demand.homeless.iter().zip(&values.goods).map(|(&count, value)| count as f64 * value).sum();
    let bound_at = |scale: f64| {
        let cheaper = |&(price, spare, shed): &(f64, f64, Option<f64>)| {
            (price - scale * spare).min(shed.map_or(f64::INFINITY, |shed| scale * shed))
        };
        scale * (homeless - prepaid) + terms.iter().map(cheaper).sum::<f64>()
    };
    (highest(bound_at, (1.0 / overvalued).min(16.0)), spare)
}

/// The maximum of a concave function between 0 and `end`.
fn highest(function: impl Fn(f64) -> f64, end: f64) -> f64 {
    let (mut low, mut high) = (0.0, end);
    for _ in 0..50 {
        let third = (high - low) / 3.0;
        if function(low + third) < function(high - third) { low += third } else { high -= third }
    }
    [0.0, low, end].map(function).into_iter().fold(0.0, f64::max)
}

impl Demand {
    fn new(problem: &Problem, homeless: &[u32], drains: bool) -> Self {
        let mut pods: Vec<i64> = homeless.iter().map(|&count| i64::from(count)).collect();
        problem
            .drainable()
            .filter(|_| drains)
            .flat_map(|site| &problem.sites[site].movers)
            .for_each(|mover| pods[mover.class] += 1);
        let zeros = vec![0; problem.goods.len()];
        let priced: Vec<SiteId> =
            problem.useful_offers.iter().copied().filter(|&offer| problem.sites[offer].draw.is_none()).collect();
        let flat = priced.iter().copied().filter(|&offer| problem.sites[offer].burst.is_none()).collect();
        let mut demand =
            Demand { counts: zeros.clone(), most_per_node: zeros.clone(), homeless: zeros, drains, priced, flat };
        for (class, &count) in pods.iter().enumerate() {
            let repels_itself = problem.hard.links[class].iter().any(|link| {
                let group = &problem.hard.groups[link.group];
                link.owns
                    && link.matches
                    && group.rule == Rule::Apart { weight: 0 }
                    && problem.hard.scopes[group.scope].is_total()
            });
            let good = problem.classes[class].good;
            demand.counts[good] += count;
            demand.most_per_node[good] += if repels_itself { count.min(1) } else { count };
            demand.homeless[good] += i64::from(homeless[class]);
        }
        demand
    }

    fn goods(&self) -> impl Iterator<Item = GoodId> {
        (0..self.counts.len()).filter(|&good| self.counts[good] > 0)
    }

    /// The most value that a burstable offer can carry for each dollar, or `known` if that is more.
    fn burst_rate(&self, problem: &Problem, values: &Values, offer: SiteId, mut known: f64) -> f64 {
        let site = &problem.sites[offer];
        let value = |millicores: i64| {
            let room = [&[millicores], &site.room[1..problem.dimensions.resources.len()]].concat();
            knapsack::best_load(&room, self.items(problem, values, offer, &room), 0.0, 0).ceiling
        };
        let cost = |millicores: i64| (site.billed() + site.surcharge(millicores)).dollars();
        let (included, all) = (site.millicores_included(), site.room[0]);
        known = known.max(value(included) / cost(included));
        // A load within a range is worth no more than at its top, and costs no less than at its bottom.
        let mut ranges = vec![(included, all, value(all), 0)];
        while let Some((low, high, top, depth)) = ranges.pop() {
            if depth == HALVINGS.0 || top / cost(low) <= known * HALVINGS.1 {
                known = known.max(top / cost(low));
            } else {
                let middle = low.midpoint(high);
                ranges.extend([(low, middle, value(middle), depth + 1), (middle, high, top, depth + 1)]);
            }
        }
        known
    }

    /// The most value that prepaid launches can carry for each unit of each quota.
    fn prepaid_rates(&self, problem: &Problem, values: &Values) -> Vec<f64> {
        let mut rates = vec![0.0_f64; problem.quotas.len()];
        for &offer in &problem.useful_offers {
            if let Some(Draw { quota, uses }) = problem.sites[offer].draw {
                let ceiling = self.best_load(problem, values, offer, 0.0, 0).ceiling;
                rates[quota] = rates[quota].max(ceiling / (uses as f64).max(1e-9));
            }
        }
        rates
    }

    /// Attach limits stay out: pods may share a volume, and a bound may only drop constraints.
    fn best_load(&self, problem: &Problem, values: &Values, site: SiteId, enough: f64, effort: u64) -> Load {
        let room = &problem.sites[site].room[..problem.dimensions.resources.len()];
        knapsack::best_load(room, self.items(problem, values, site, room), enough, effort)
    }

    /// The pods that could be in this room of a site. A plan avoids a retiring machine, but the bound may not.
    fn items<'p>(&self, problem: &'p Problem, values: &Values, site: SiteId, room: &[i64]) -> Vec<Item<'p>> {
        let resources = problem.dimensions.resources.len();
        let item = |good: GoodId| {
            let request = &problem.goods[good].request[..resources];
            let most = self.most_per_node[good].min(how_many_fit(request, room));
            (most > 0).then_some(Item { good, request, value: values.goods[good], most })
        };
        let may_go = |good: GoodId| problem.allows(good, site) || problem.sites[site].retirement.is_some();
        self.goods().filter(|&good| values.goods[good] > 1e-12 && may_go(good)).filter_map(item).collect()
    }

    fn mean_request(&self, problem: &Problem) -> Vec<i64> {
        let pods = self.counts.iter().sum::<i64>().max(1) as f64;
        let total =
            |at: usize| self.goods().map(|g| problem.goods[g].request[at] as f64 * self.counts[g] as f64).sum::<f64>();
        (0..2).map(|at| (total(at) / pods) as i64).collect()
    }

    /// Whether so few pods share the site that searching its loads can beat the relaxed ceiling.
    fn is_coarse_for(&self, problem: &Problem, site: SiteId) -> bool {
        problem.dimensions.resources.len() > 3
            || self.counts.iter().sum::<i64>() < 200
            || (how_many_fit(&self.mean_request(problem), &problem.sites[site].room) as f64) < COARSE_PODS_PER_NODE
    }

    /// Whether the offers that give most for their price hold few of the pods that make up most of the bill.
    fn is_coarse(&self, problem: &Problem, values: &Values) -> bool {
        let (mut bill, mut weighted) = (0.0, 0.0);
        for good in self.goods() {
            let offers = self.flat.iter().filter(|&&offer| problem.could_hold(good, offer));
            let most =
                offers.map(|&offer| how_many_fit(&problem.goods[good].request, &problem.sites[offer].room)).max();
            let share = values.goods[good] * self.counts[good] as f64;
            bill += share;
            weighted += most.map_or(0.0, |most| share / most.min(self.most_per_node[good].max(1) * 8) as f64);
        }
        weighted * COARSE_PODS_PER_NODE > bill
    }
}
