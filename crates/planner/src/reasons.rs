//! Why a machine stays, and why a pod gets no node.

use tenon_model::{Hold, KeptReason, Money, Pod, Requirement, Resources};

use crate::problem::{ClassId, HostId, Pool, Problem};
use crate::search::Verdict;
use crate::steps::{Obstacle, SpotRule};

impl Problem<'_> {
    /// Why a machine that no rule holds stays all the same. `gains` are the pods that it takes.
    pub fn why_kept(
        &self,
        host: HostId,
        gains: &[ClassId],
        obstacle: Option<Obstacle>,
        verdict: Option<Verdict>,
    ) -> Hold {
        let pod = |class: ClassId| {
            let own = self.hosts[host].movables.iter().find(|movable| movable.class == class);
            let key = || own.map_or(self.classes[class].pod, |movable| movable.pod).key.to_string();
            self.classes[class].purpose.map_or_else(key, |purpose| format!("the room for {purpose}"))
        };
        let no_room = |message: String| Hold::new(KeptReason::NoRoom, message);
        let by_preference = |class: ClassId| {
            let message = format!("no cheaper place keeps what {} prefers of nodes and other pods", pod(class));
            Hold::new(KeptReason::Preference, message)
        };
        match (obstacle, verdict) {
            (Some(Obstacle::Topology(class)), _) => no_room(format!(
                "no order of evictions keeps the topology spread or pod affinity of {} while it moves",
                pod(class)
            )),
            (Some(Obstacle::Unsteered(class)), _) => {
                no_room(format!("without steering, kube-scheduler might find no node for {}", pod(class)))
            }
            (Some(Obstacle::Preference(class)), _) => by_preference(class),
            (Some(Obstacle::Launch(offer)), _) => {
                let pool = self.hosts[offer].pool.map_or("", |pool| &self.pools[pool].spec.name);
                no_room(format!("its replacement would not fit the limits of NodePool {pool} while both run"))
            }
            (Some(Obstacle::DearOption(offer)), _) => {
                let pool = self.hosts[offer].pool.map_or("", |pool| &self.pools[pool].spec.name);
                no_room(format!("minValues of NodePool {pool} leaves no replacement that is cheaper"))
            }
            (Some(Obstacle::LaunchLimit(pool)), _) => {
                let message = format!("NodePool {} has used up its maxLaunchesPerDay", self.pools[pool].spec.name);
                Hold::new(KeptReason::LaunchLimit, message)
            }
            (Some(Obstacle::Budget), _) => {
                Hold::new(KeptReason::Budget, "nodes that are leaving or not ready use up its pool's budget")
            }
            (Some(Obstacle::NotWorthIt), _) if self.hosts[host].cost > Money::ZERO => {
                Hold::new(KeptReason::NotWorthIt, "the nodes that its pods would need leave too little saving")
            }
            (Some(Obstacle::Guess), _) => {
                Hold::new(KeptReason::GuessedPrice, "only a guessed price says that its replacement would be cheaper")
            }
            (Some(Obstacle::Spot(rule)), _) => Hold::new(KeptReason::SpotRules, rule.message()),
            _ if !gains.is_empty() => {
                let real = gains.iter().filter(|&&class| self.is_real(class)).count();
                let taken = if real == 0 { format!("on {}", pod(gains[0])) } else { pods(real) };
                Hold::new(KeptReason::Destination, format!("it takes {taken}"))
            }
            (Some(Obstacle::Later), _) => Hold::new(KeptReason::Busy, "other nodes must be replaced first"),
            _ if self.has_barred_replacement(&self.hosts[host]) => {
                let rule = if self.request.spot_to_spot { SpotRule::Diversity } else { SpotRule::Gate };
                Hold::new(KeptReason::SpotRules, rule.message())
            }
            (_, Some(Verdict::BreaksPreference(class, _))) => by_preference(class),
            (_, Some(Verdict::Gathers(saving))) => {
                let saving = saving.dollars();
                let message = format!(
                    "draining it would save ${saving:.4}/h, too little for gathering a workload on one node or in one zone"
                );
                Hold::new(KeptReason::Spread, message)
            }
            (_, Some(Verdict::Stranded(class))) => {
                no_room(format!("{} has nowhere else to go: {}", pod(class), self.why_homeless(class)))
            }
            (_, Some(Verdict::BreaksTopology)) => {
                no_room("moving its pods would break a topology spread or pod affinity".to_owned())
            }
            _ if self.hosts[host].overdue > 0 => no_room("no way was found to move its pods".to_owned()),
            (_, Some(Verdict::Saves(saving))) if saving > Money::ZERO => {
                let (saving, hurdle) = (saving.dollars(), self.hosts[host].hurdle.dollars());
                let restarts = pods(self.hosts[host].restarts());
                let message =
                    format!("draining it would save ${saving:.4}/h, and restarting {restarts} needs ${hurdle:.4}/h");
                Hold::new(KeptReason::NotWorthIt, message)
            }
            _ if self.hosts[host].paid > Money::ZERO => {
                Hold::new(KeptReason::Cheapest, "a reservation or commitment pays for it whether or not it runs")
            }
            _ => Hold::new(KeptReason::Cheapest, "no cheaper place was found for its pods"),
        }
    }

    /// Why no launch helps a pod of this class.
    pub fn why_homeless(&self, class: ClassId) -> String {
        let pod = self.classes[class].pod;
        if let Err(cause) = self.cluster.volume_needs(pod) {
            return format!("the pod {cause}");
        }
        let pools: Vec<&Pool> = self.pools.iter().filter(|pool| !pool.offers.is_empty()).collect();
        if pools.is_empty() {
            return "no NodePool can launch a node".to_owned();
        }
        if let Some(wanted) = self.unmet_requirement(pod, self.machines..self.hosts.len()) {
            return format!("no NodePool offers {wanted}");
        }
        let lacks =
            pools.iter().map(|pool| format!("NodePool {} {}", pool.spec.name, self.what_pool_lacks(pool, class)));
        lacks.collect::<Vec<_>>().join("; ")
    }

    /// Why the pool launches nothing for the class, as the end of the sentence "the pool …".
    fn what_pool_lacks(&self, pool: &Pool, class: ClassId) -> String {
        let (pod, profile) = (self.classes[class].pod, self.classes[class].profile);
        let (placement, offers) = (&pod.shape.placement, pool.offers.iter().copied());
        if let Some(taint) = placement.repelled_by(&pool.spec.taints) {
            return format!("has the taint {taint}");
        }
        if let Some(wanted) = self.unmet_requirement(pod, offers.clone()) {
            return format!("does not offer {wanted}");
        }
        if !offers.clone().any(|offer| placement.selects(self.hosts[offer].name(), self.hosts[offer].labels())) {
            return "offers nothing that meets the pod's node selector and affinity together".to_owned();
        }
        let reached: Vec<HostId> = offers.filter(|&offer| self.allows(profile, offer)).collect();
        if reached.is_empty() {
            return "offers nothing within reach of the pod's volumes".to_owned();
        }
        let suited: Vec<HostId> = reached.iter().copied().filter(|&offer| self.suits(profile, offer)).collect();
        if suited.is_empty() {
            return format!("has no instance type with room for {} beside its daemons", self.too_much(class, &reached));
        }
        let clashes = |&offer: &HostId| {
            self.hosts[offer].residents.iter().map(|&c| self.classes[c].pod).find(|d| d.shape.clashes_with(&pod.shape))
        };
        if let Some(daemons) = suited.iter().map(clashes).collect::<Option<Vec<&Pod>>>() {
            let name = daemons[0].owner.as_ref().map_or("", |owner| &owner.name);
            return format!("runs the DaemonSet {name}, which holds the pod's host port");
        }
        let unmet = pool.spec.unmet_min_values(suited.iter().map(|&offer| self.hosts[offer].labels()));
        if let Some(wanted) = unmet.filter(|_| !self.request.scheduling.relaxes_min_values) {
            return format!("would not keep minValues of {}", wanted.requirement.key);
        }
        if suited.iter().all(|&offer| self.hosts[offer].draw.is_some()) {
            return "has used up the reservations that suit the pod".to_owned();
        }
        let limits = pool.limits.iter().map(|(name, _)| &***name).collect::<Vec<_>>().join(", ");
        let is_free = self.hard.links[class].iter().all(|link| self.hard.groups[link.group].rule.is_preference());
        match (limits.is_empty(), is_free) {
            (false, true) => format!("is at its limit on {limits}"),
            (false, false) => {
                format!("is at its limit on {limits}, or has no node that the pod's topology rules allow")
            }
            (true, _) => "has no node that the pod's topology spread, pod affinity or anti-affinity allows".to_owned(),
        }
    }

    /// A requirement that the pod cannot do without and that none of the offers meets.
    fn unmet_requirement<'r>(
        &self,
        pod: &'r Pod,
        offers: impl Iterator<Item = HostId> + Clone,
    ) -> Option<&'r Requirement> {
        let placement = &pod.shape.placement;
        let only_term =
            placement.node_affinity.iter().filter(|affinity| affinity.0.len() == 1).flat_map(|a| &a.0[0].labels);
        let mut needed = placement.node_selector.0.iter().chain(only_term);
        needed.find(|wanted| !offers.clone().any(|offer| wanted.matches(self.hosts[offer].labels())))
    }

    /// The request that none of the offers has room for, or else all of them together.
    fn too_much(&self, class: ClassId, offers: &[HostId]) -> String {
        let (request, names) =
            (self.request_of(class), self.dimensions.resources.iter().chain(&self.dimensions.drivers));
        let wanted = names.zip(request).enumerate().filter(|(_, (name, amount))| **amount > 0 && ***name != *"pods");
        let alone =
            wanted.clone().find(|(at, (_, amount))| offers.iter().all(|&offer| self.hosts[offer].room[*at] < **amount));
        let shown: Resources =
            wanted.filter(|one| alone.is_none_or(|alone| alone.0 == one.0)).map(|(_, (n, a))| (n, *a)).collect();
        let amount = |(name, amount): (&str, i64)| match name {
            "cpu" => format!("{amount}m cpu"),
            "memory" | "ephemeral-storage" => format!("{}Mi {name}", (amount as u64).div_ceil(1 << 20)),
            _ => format!("{amount} {name}"),
        };
        let amounts: Vec<String> = shown.iter().map(amount).collect();
        if amounts.is_empty() { "another pod".to_owned() } else { amounts.join(" and ") }
    }
}

fn pods(count: usize) -> String {
    if count == 1 { "1 pod".to_owned() } else { format!("{count} pods") }
}
