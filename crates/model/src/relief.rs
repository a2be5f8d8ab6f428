//! The pods that a node gives up when it is fuller than its headroom allows.

use crate::{DisruptionRules, Machine, Pod, Resources, Settings};

impl<'a> DisruptionRules<'a> {
    /// The fewest pods whose move gives the machine its headroom, or `None` if those that may move cannot.
    pub fn relief(&self, machine: &Machine<'a>, settings: &Settings) -> Option<Vec<&'a Pod>> {
        let mut excess = machine.excess(settings);
        let may_move = |pod: &&'a Pod| pod.needs_home() && pod.is_active() && self.relief_hold(pod, settings).is_none();
        let mut pods: Vec<&Pod> =
            machine.pods.iter().map(|pod| &**pod).filter(|_| !excess.is_empty()).filter(may_move).collect();
        // Among equally few, those go that are cheapest to restart, and then need the least room elsewhere.
        pods.sort_by_cached_key(|pod| (self.eviction_cost(pod, settings), pod.shape.requests.clone(), pod.key.clone()));
        let mut chosen = Vec::new();
        while !excess.is_empty() {
            let left = |at: usize| excess.beyond(&pods[at].shape.requests);
            let share =
                |rest: Resources| rest.iter().map(|(name, it)| it as f64 / excess.get(name) as f64).sum::<f64>();
            let has_partner = |&at: &usize| {
                let rest = left(at);
                pods[at + 1..].iter().any(|other| rest.fits(&other.shape.requests))
            };
            let next = ((0..pods.len()).find(|&at| left(at).is_empty()))
                .or_else(|| (0..pods.len()).find(has_partner))
                .or_else(|| (0..pods.len()).min_by(|&a, &b| share(left(a)).total_cmp(&share(left(b)))))?;
            excess = left(next);
            chosen.push(pods.remove(next));
        }
        Some(chosen)
    }
}

impl Machine<'_> {
    /// By how much its pods eat into its headroom.
    pub fn excess(&self, settings: &Settings) -> Resources {
        let mut wanted = settings.headroom.on(&self.allocatable);
        // A node with no slot for a placeholder has none for any other pod.
        wanted.pods = 0;
        let own = self.pods.iter().filter(|pod| pod.is_active() && !pod.is_placeholder());
        let used: Resources = own.take_while(|_| !wanted.is_empty()).map(|pod| &pod.shape.requests).sum();
        wanted.beyond(&self.allocatable.beyond(&used))
    }
}
