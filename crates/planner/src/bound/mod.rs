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
use crate::problem::{Draw, HostId, Problem, ProfileId};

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
    /// Per pod of each profile.
    pub profiles: Vec<f64>,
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
    /// How many pods there are of each profile.
    counts: Vec<i64>,
    most_per_node: Vec<i64>,
    /// The pods that must be placed whatever is drained, by profile.
    homeless: Vec<i64>,
    drains: bool,
    /// The useful offers that are not prepaid.
    priced: Vec<HostId>,
    /// The priced offers whose cost does not depend on their load.
    flat: Vec<HostId>,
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
    if plain.profiles.iter().zip(&raised.profiles).any(|(plain, raised)| *raised > plain * 1.001) {
        bound = bound.max(certify(problem, &demand, &plain).0);
    }
    if demand.is_coarse(problem, &raised) {
        let (values, patterns) = patterns::generate(problem, &demand, &raised);
        let (proved, _) = certify(problem, &demand, &values);
        let mut blend = pricing.guides[0].clone();
        // Values that prove less than the fluid's have not converged, and would mislead the search.
        if proved >= bound {
            blend
                .profiles
                .iter_mut()
                .zip(&values.profiles)
                .for_each(|(fluid, fitted)| *fluid = 0.2 * *fluid + 0.8 * fitted);
        }
        bound = bound.max(proved);
        pricing.guides.extend([guide(0.7), blend]);
        pricing.patterns = patterns;
    }
    // Rounding must never lift the bound above an optimal plan.
    pricing.lower_bound = Money::from_dollars(bound * (1.0 - 1e-9) - unburnt_credits(problem)).max(Money::ZERO);
    pricing
}

/// The most that reserved room is surcharged in the bound, as it never is on the bill.
fn unburnt_credits(problem: &Problem) -> f64 {
    let per_core = problem.hosts.iter().filter_map(|host| host.burst).map(|(burst, _)| burst.per_core).max();
    let millicores: f64 = problem.reserved.pods.iter().map(|pod| pod.shape.requests.cpu as f64).sum();
    per_core.unwrap_or_default().dollars() * millicores / 1e3
}

/// The bound that these values prove, and the most value that each machine's spare room can take.
fn certify(problem: &Problem, demand: &Demand, values: &Values) -> (f64, Vec<f64>) {
    let profiles = demand.profiles().count().max(1) as u64;
    let most_work = if problem.request.is_routine { 0 } else { PROOF_WORK };
    let effort = |hosts: usize| (PROOF_WORK / hosts.max(1) as u64).min(PROOF_EFFORT);
    let (mut overvalued, mut work): (f64, u64) = (1e-9, 0);
    for &offer in &demand.flat {
        let price = problem.hosts[offer].price.hourly.dollars();
        let effort = if work < most_work && demand.is_coarse_for(problem, offer) { PROOF_EFFORT } else { 0 };
        let load = demand.best_load(problem, values, offer, price * overvalued.max(1.0), effort);
        work += load.work;
        overvalued = overvalued.max(load.ceiling / price);
    }
    for &offer in demand.priced.iter().filter(|&&offer| problem.hosts[offer].burst.is_some()) {
        overvalued = demand.burst_rate(problem, values, offer, overvalued);
    }
    let rates = demand.prepaid_rates(problem, values);
    let prepaid: f64 = rates.iter().zip(&problem.quotas).map(|(rate, (_, left))| rate * (*left as f64).max(1e-9)).sum();
    let freed_commitment =
        |host: HostId| problem.hosts[host].freed_commitment.map_or(0.0, |draw| rates[draw.quota] * draw.uses as f64);

    // No profile is worth more than this many times the price of its resources.
    let priced = |amounts: &[i64]| amounts.iter().zip(&values.prices).map(|(&n, price)| n as f64 * price).sum::<f64>();
    let markup = demand
        .profiles()
        .map(|profile| values.profiles[profile] / priced(&problem.profiles[profile].request))
        .fold(0.0, f64::max);
    let spare = |host: HostId| match effort(problem.machines) {
        effort if effort < 8 * profiles => (markup * priced(&problem.hosts[host].room)).min(f64::MAX),
        effort => {
            let effort = if most_work > 0 && demand.is_coarse_for(problem, host) { effort / 20 } else { 0 };
            demand.best_load(problem, values, host, 0.0, effort).ceiling
        }
    };
    let spare: Vec<f64> = (0..problem.machines).map(spare).collect();

    let value_of = |class: usize| values.profiles[problem.classes[class].profile];
    let shed = |host: HostId| problem.hosts[host].movables.iter().map(|movable| value_of(movable.class)).sum::<f64>();
    let staying = (0..problem.machines).filter(|&host| !problem.hosts[host].is_deleting());
    let terms: Vec<(f64, f64, Option<f64>)> = staying
        .map(|host| {
            let drained =
                (demand.drains && problem.hosts[host].hold.is_none()).then(|| shed(host) - freed_commitment(host));
            (problem.hosts[host].billed().dollars(), spare[host], drained)
        })
        .collect();
    let homeless: f64 = demand.homeless.iter().zip(&values.profiles).map(|(&count, value)| count as f64 * value).sum();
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
            .flat_map(|host| &problem.hosts[host].movables)
            .for_each(|movable| pods[movable.class] += 1);
        let zeros = vec![0; problem.profiles.len()];
        let priced: Vec<HostId> =
            problem.useful_offers.iter().copied().filter(|&offer| problem.hosts[offer].draw.is_none()).collect();
        let flat = priced.iter().copied().filter(|&offer| problem.hosts[offer].burst.is_none()).collect();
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
            let profile = problem.classes[class].profile;
            demand.counts[profile] += count;
            demand.most_per_node[profile] += if repels_itself { count.min(1) } else { count };
            demand.homeless[profile] += i64::from(homeless[class]);
        }
        demand
    }

    fn profiles(&self) -> impl Iterator<Item = ProfileId> {
        (0..self.counts.len()).filter(|&profile| self.counts[profile] > 0)
    }

    /// The most value that a burstable offer can carry for each dollar, or `known` if that is more.
    fn burst_rate(&self, problem: &Problem, values: &Values, offer: HostId, mut known: f64) -> f64 {
        let host = &problem.hosts[offer];
        let value = |millicores: i64| {
            let room = [&[millicores], &host.room[1..problem.dimensions.resources.len()]].concat();
            knapsack::best_load(&room, self.items(problem, values, offer, &room), 0.0, 0).ceiling
        };
        let cost = |millicores: i64| (host.billed() + host.surcharge(millicores)).dollars();
        let (included, all) = (host.millicores_included(), host.room[0]);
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
            if let Some(Draw { quota, uses }) = problem.hosts[offer].draw {
                let ceiling = self.best_load(problem, values, offer, 0.0, 0).ceiling;
                rates[quota] = rates[quota].max(ceiling / (uses as f64).max(1e-9));
            }
        }
        rates
    }

    /// Attach limits stay out: pods may share a volume, and a bound may only drop constraints.
    fn best_load(&self, problem: &Problem, values: &Values, host: HostId, enough: f64, effort: u64) -> Load {
        let room = &problem.hosts[host].room[..problem.dimensions.resources.len()];
        knapsack::best_load(room, self.items(problem, values, host, room), enough, effort)
    }

    /// The pods that could be in this room of a host. A plan avoids a retiring machine, but the bound may not.
    fn items<'p>(&self, problem: &'p Problem, values: &Values, host: HostId, room: &[i64]) -> Vec<Item<'p>> {
        let resources = problem.dimensions.resources.len();
        let item = |profile: ProfileId| {
            let request = &problem.profiles[profile].request[..resources];
            let most = self.most_per_node[profile].min(how_many_fit(request, room));
            (most > 0).then_some(Item { profile, request, value: values.profiles[profile], most })
        };
        let may_go = |profile: ProfileId| problem.allows(profile, host) || problem.hosts[host].retirement.is_some();
        self.profiles()
            .filter(|&profile| values.profiles[profile] > 1e-12 && may_go(profile))
            .filter_map(item)
            .collect()
    }

    fn mean_request(&self, problem: &Problem) -> Vec<i64> {
        let pods = self.counts.iter().sum::<i64>().max(1) as f64;
        let total = |at: usize| {
            self.profiles().map(|g| problem.profiles[g].request[at] as f64 * self.counts[g] as f64).sum::<f64>()
        };
        (0..2).map(|at| (total(at) / pods) as i64).collect()
    }

    /// Whether so few pods share the host that searching its loads can beat the relaxed ceiling.
    fn is_coarse_for(&self, problem: &Problem, host: HostId) -> bool {
        problem.dimensions.resources.len() > 3
            || self.counts.iter().sum::<i64>() < 200
            || (how_many_fit(&self.mean_request(problem), &problem.hosts[host].room) as f64) < COARSE_PODS_PER_NODE
    }

    /// Whether the offers that give most for their price hold few of the pods that make up most of the bill.
    fn is_coarse(&self, problem: &Problem, values: &Values) -> bool {
        let (mut bill, mut weighted) = (0.0, 0.0);
        for profile in self.profiles() {
            let offers = self.flat.iter().filter(|&&offer| problem.could_hold(profile, offer));
            let most =
                offers.map(|&offer| how_many_fit(&problem.profiles[profile].request, &problem.hosts[offer].room)).max();
            let share = values.profiles[profile] * self.counts[profile] as f64;
            bill += share;
            weighted += most.map_or(0.0, |most| share / most.min(self.most_per_node[profile].max(1) * 8) as f64);
        }
        weighted * COARSE_PODS_PER_NODE > bill
    }
}
