//! Estimates, without a search, the saving that a hold is in the way of.

use rustc_hash::FxHashMap;
use tenon_model::{KeptReason, Money, Name, keys};

use crate::problem::{ClassId, Host, HostId, Problem};
use crate::search::Verdict;

/// Pool, capacity type and architecture. A node's pods are taken to be tied to these.
type Kind<'p> = (Option<usize>, Option<&'p Name>, Option<&'p Name>);

pub struct SavingEstimator<'p> {
    problem: &'p Problem<'p>,
    offers: FxHashMap<Kind<'p>, Vec<&'p Host<'p>>>,
}

impl<'p> SavingEstimator<'p> {
    pub fn new(problem: &'p Problem<'p>) -> Self {
        let mut offers: FxHashMap<Kind, Vec<&Host>> = FxHashMap::default();
        let priced = problem.useful_offers.iter().map(|&offer| &problem.hosts[offer]).filter(|it| it.draw.is_none());
        priced.for_each(|offer| offers.entry(kind_of(offer)).or_default().push(offer));
        Self { problem, offers }
    }

    /// The saving blocked on a machine that stays for `reason` and takes the pods in `gains`.
    /// A trial drain beats the estimate.
    pub fn blocked(&self, host: HostId, reason: KeptReason, verdict: Option<Verdict>, gains: &[ClassId]) -> Money {
        use KeptReason::{Deleting, NotInitialized, NotWorthIt, Unmanaged};
        let saving = match (reason, verdict) {
            _ if !self.problem.request.consolidate => Money::ZERO,
            (NotWorthIt, Some(Verdict::Saves(saving))) => return saving.max(Money::ZERO),
            (Unmanaged | Deleting | NotInitialized, _) => Money::ZERO,
            _ if !reason.is_blocker() => Money::ZERO,
            (_, Some(Verdict::Saves(saving) | Verdict::Gathers(saving) | Verdict::BreaksPreference(_, saving))) => {
                saving
            }
            (_, Some(Verdict::Stranded(_) | Verdict::BreaksTopology)) => Money::ZERO,
            (_, None) => self.surplus(host, gains),
        };
        if saving > self.problem.hosts[host].hurdle.max(Money::ZERO) { saving } else { Money::ZERO }
    }

    /// What the machine costs beyond its pods' share of the offer that holds them for least, or of itself.
    fn surplus(&self, host: HostId, gains: &[ClassId]) -> Money {
        let (problem, own) = (self.problem, &self.problem.hosts[host]);
        let load_of = |pods: &mut dyn Iterator<Item = &ClassId>| {
            let mut load = vec![0; problem.dimensions.resources.len()];
            pods.for_each(|&class| load.iter_mut().zip(problem.request_of(class)).for_each(|(sum, size)| *sum += size));
            load
        };
        let tenants = || own.residents.iter().filter(|&&class| problem.classes[class].pod.needs_home());
        let (taken, load) = (load_of(&mut tenants()), load_of(&mut tenants().chain(gains)));
        let share_of = |room: &[i64]| {
            let shares = load.iter().zip(room).filter(|(load, _)| **load > 0);
            shares.map(|(&load, &room)| load as f64 / room as f64).fold(0.0, f64::max)
        };
        let own_room: Vec<i64> = own.room.iter().zip(taken).map(|(room, taken)| room + taken).collect();
        let offers = self.offers.get(&kind_of(own)).into_iter().flatten();
        let elsewhere =
            offers.map(|offer| (offer.cost + offer.surcharge(offer.room[0])).dollars() * share_of(&offer.room));
        let least = elsewhere.fold((own.cost + own.paid).dollars() * share_of(&own_room), f64::min);
        own.cost - Money::from_dollars(least)
    }
}

fn kind_of<'p>(host: &'p Host) -> Kind<'p> {
    (host.pool, host.label(keys::CAPACITY_TYPE), host.label(keys::ARCH))
}
