//! The demand that has left a pool and may come back: its peak over a window, less what it is now.
//!
//! Each pod that leaves becomes a *ghost*, and each that comes takes its requests off the youngest ghosts. What is
//! left when those older than the window are dropped is exactly that difference, in every resource. So a rollout, a
//! resized pod or a job that follows another is not counted twice.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_check::Replay;
use tenon_model::{
    Cluster, Key, Kind, LabelSelector, Money, Name, NodePool, Object, Owner, Phase, Placement, Pod, PodShape,
    Requirement, Resources, SignedDuration, Timestamp, Toleration, keys,
};

/// Ghosts known only by their sum are cut into pieces of at most so many millicores and bytes,
const LARGEST_PIECE: (i64, i64) = (4_000, 16 << 30);
/// unless that makes more than these.
const MOST_PIECES: i64 = 100_000;

/// Those of one pool, oldest first.
#[derive(Debug, Default)]
pub(crate) struct Ghosts {
    queue: VecDeque<Ghost>,
    total: Resources,
}

#[derive(Debug)]
struct Ghost {
    left_at: Timestamp,
    requests: Resources,
    /// The pod that left, unless that was before a restart.
    like: Option<Arc<Pod>>,
}

impl Ghosts {
    pub fn depart(&mut self, pod: &Arc<Pod>, now: Timestamp) {
        self.push(Ghost { left_at: now, requests: pod.shape.requests.clone(), like: Some(pod.clone()) });
    }

    /// Adds ghosts for pods of which only the sum of the requests is known.
    pub fn depart_unseen(&mut self, sum: &Resources, at: Timestamp) {
        let pieces = sum.pods.max(sum.cpu / LARGEST_PIECE.0).max(sum.memory / LARGEST_PIECE.1).clamp(1, MOST_PIECES);
        for piece in (0..pieces).filter(|_| !sum.is_empty()) {
            let share = |amount: i64| amount / pieces + i64::from(piece < amount % pieces);
            let requests = sum.iter().map(|(name, amount)| (name, share(amount))).collect();
            self.push(Ghost { left_at: at, requests, like: None });
        }
    }

    pub fn arrive(&mut self, requests: &Resources) {
        let mut wanted = requests.within(&self.total);
        self.total -= &wanted;
        let mut at = self.queue.len();
        while at > 0 && !wanted.is_empty() {
            at -= 1;
            let taken = wanted.within(&self.queue[at].requests);
            wanted -= &taken;
            self.queue[at].requests -= &taken;
            if self.queue[at].requests.is_empty() {
                self.queue.remove(at);
            }
        }
    }

    /// Drops those that left by `cutoff`, and returns their sum.
    pub fn expire(&mut self, cutoff: Timestamp) -> Resources {
        let count = self.queue.partition_point(|ghost| ghost.left_at <= cutoff);
        let mut sum = Resources::default();
        self.queue.drain(..count).for_each(|ghost| sum += &ghost.requests);
        self.total -= &sum;
        sum
    }

    pub fn total(&self) -> &Resources {
        &self.total
    }

    pub fn oldest(&self) -> Option<Timestamp> {
        self.queue.front().map(|ghost| ghost.left_at)
    }

    /// Their sums, each dated by its youngest, with no more than `grain` between that and its oldest.
    pub fn falls(&self, grain: SignedDuration) -> Vec<(Timestamp, Resources)> {
        let (mut falls, mut end) = (Vec::<(Timestamp, Resources)>::new(), Timestamp::MIN);
        for ghost in &self.queue {
            match falls.last_mut().filter(|_| ghost.left_at <= end) {
                Some((at, sum)) => {
                    *at = ghost.left_at;
                    *sum += &ghost.requests;
                }
                None => {
                    end = ghost.left_at + grain;
                    falls.push((ghost.left_at, ghost.requests.clone()));
                }
            }
        }
        falls
    }

    /// As pods that cost nothing to move, largest first. Alike ones share their shape. Those that fit in the CPU and
    /// memory of `margin`, and ask for nothing else, come twice.
    pub fn pods(&self, spec: &NodePool, margin: &Resources) -> Vec<Pod> {
        let pool = &spec.name;
        let mut shapes: FxHashMap<(Option<*const PodShape>, &Resources), Arc<PodShape>> = FxHashMap::default();
        let owner = Owner { kind: "Ghost".into(), name: pool.clone(), uid: Name::default() };
        let pod = |(at, place): (usize, usize)| {
            let ghost = &self.queue[place];
            let like = ghost.like.as_deref();
            let known = (like.map(|pod| Arc::as_ptr(&pod.shape)), &ghost.requests);
            let shape = shapes.entry(known).or_insert_with(|| Arc::new(ghost.shape(spec))).clone();
            // Only its own anti-affinity needs its labels. They would also count in its siblings' spread.
            let labels = like.filter(|_| !shape.anti_affinity.is_empty()).map(|pod| pod.labels.clone());
            Pod {
                key: Key::new(like.map_or("".into(), |pod| pod.key.namespace.clone()), format!("({pool} ghost {at})")),
                labels: labels.unwrap_or_default(),
                shape,
                owner: Some(owner.clone()),
                phase: Phase::Running,
                eviction_cost: Some(Money::ZERO),
                ..Pod::default()
            }
        };
        let mut pods: Vec<Pod> = (0..self.queue.len()).chain(self.doubles(margin)).enumerate().map(pod).collect();
        pods.sort_by_key(|pod| std::cmp::Reverse((pod.shape.requests.cpu, pod.shape.requests.memory)));
        pods
    }

    /// The places in the queue of the oldest that fit in the margin together.
    fn doubles(&self, margin: &Resources) -> impl Iterator<Item = usize> {
        let mut room = Resources::new(margin.cpu, margin.memory, self.total.pods);
        (0..self.queue.len()).filter(move |&place| {
            let requests = &self.queue[place].requests;
            let fits = (requests.cpu > 0 || requests.memory > 0) && requests.fits(&room);
            if fits {
                room -= requests;
            }
            fits
        })
    }

    fn push(&mut self, ghost: Ghost) {
        self.total += &ghost.requests;
        self.queue.push_back(ghost);
    }
}

impl Ghost {
    fn shape(&self, pool: &NodePool) -> PodShape {
        let requests = self.requests.clone();
        let Some(like) = self.like.as_ref().map(|pod| &pod.shape) else {
            let node_selector = LabelSelector(vec![Requirement::equals(keys::NODE_POOL, pool.name.clone())]);
            let tolerations =
                pool.taints.iter().map(|taint| Toleration { key: Some(taint.key.clone()), ..Default::default() });
            let placement = Placement { node_selector, node_affinity: None, tolerations: tolerations.collect() };
            return PodShape { requests, placement, ..PodShape::default() };
        };
        let mut shape = PodShape { requests, placement: like.placement.clone(), ..PodShape::default() };
        // What is left of a pod that came back in another size claims no node of its own.
        if shape.requests.pods > 0 {
            shape.host_ports.clone_from(&like.host_ports);
            shape
                .anti_affinity
                .extend(like.anti_affinity.iter().filter(|t| &*t.topology_key == keys::HOSTNAME).cloned());
        }
        shape
    }
}

/// Binds as many of each pool's ghosts as fit to its nodes, the fullest first, so that the emptiest stay free to go.
pub(crate) fn haunt(
    cluster: &mut Cluster,
    ghosts: Vec<(Name, Vec<Pod>)>,
    headroom: impl Fn(&str, &Resources) -> Resources,
) {
    // The pods that the youngest ghosts stand for may still be stopping.
    let stopping = cluster.pods().filter(|pod| pod.deleted_at.is_some() && !pod.needs_home() && !pod.is_node_bound());
    stopping.map(|pod| pod.key.clone()).collect::<Vec<_>>().iter().for_each(|pod| cluster.remove(Kind::Pod, pod));
    ghosts.iter().flat_map(|(_, pods)| pods).for_each(|pod| cluster.apply(Object::Pod(Arc::new(pod.clone()))));
    let (mut replay, machines) = (Replay::new(cluster), cluster.machines());
    let mut homes = Vec::new();
    for (pool, pods) in &ghosts {
        let mut rooms = Vec::new();
        for machine in machines.iter().filter(|m| m.takes_pods() && m.labels.has(keys::NODE_POOL, pool)) {
            let mut room = machine.allocatable.beyond(&headroom(pool, &machine.allocatable));
            machine.pods.iter().filter(|pod| !pod.is_placeholder()).for_each(|pod| room -= &pod.shape.requests);
            let tenants = machine.pods.iter().filter(|pod| pod.needs_home()).count();
            rooms.push((std::cmp::Reverse(tenants), machine.name, room));
        }
        rooms.sort();
        // A node that has refused a shape will go on refusing it.
        let mut cursors: FxHashMap<*const PodShape, usize> = FxHashMap::default();
        for pod in pods {
            let (at, requests) = (cursors.entry(Arc::as_ptr(&pod.shape)).or_default(), &pod.shape.requests);
            let takes = |(_, node, room): &(_, &Name, _)| requests.fits(room) && replay.verdict(pod, node).is_ok();
            *at += rooms[*at..].iter().take_while(|room| !takes(room)).count();
            let node = rooms.get_mut(*at).map(|(_, node, room)| {
                *room -= requests;
                replay.bind(&pod.key, node);
                (*node).clone()
            });
            homes.push(node);
        }
    }
    for (pod, node) in ghosts.into_iter().flat_map(|(_, pods)| pods).zip(homes) {
        match node {
            Some(_) => cluster.apply(Object::Pod(Arc::new(Pod { node, ..pod }))),
            None => cluster.remove(Kind::Pod, &pod.key),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_margin_doubles_only_ghosts_of_cpu_and_memory_that_fit_in_it() {
        let mut ghosts = Ghosts::default();
        let with_gpu = [("cpu", 100), ("pods", 1), ("nvidia.com/gpu", 1)].into_iter().collect();
        let (idle, large, small) = (Resources::new(0, 0, 1), Resources::new(3_000, 1, 1), Resources::new(1_000, 1, 1));
        for requests in [&with_gpu, &idle, &large, &small, &small, &small] {
            ghosts.depart_unseen(requests, Timestamp::UNIX_EPOCH);
        }
        let doubles = |cpu| ghosts.doubles(&Resources::new(cpu, 100, 0)).collect::<Vec<_>>();
        assert_eq!([0, 2_500, 100_000].map(doubles), [vec![], vec![3, 4], vec![2, 3, 4, 5]]);
    }

    #[test]
    fn ghosts_add_up_to_the_peak_of_the_window_less_the_demand() {
        let (window, mut ghosts, mut levels) = (20, Ghosts::default(), vec![Resources::default()]);
        let at = |second: usize| Timestamp::from_second(second as i64).unwrap();
        for second in 1..500 {
            let mut level = levels[second - 1].clone();
            let requests = Resources::new(100 + (second * 37 % 11) as i64 * 100, 1 + (second * 53 % 7) as i64, 1);
            if second * second % 23 < 11 {
                level += &requests;
                ghosts.arrive(&requests);
            } else {
                level -= &requests;
                ghosts.depart_unseen(&requests, at(second));
            }
            levels.push(level.clone());
            ghosts.expire(at(second.saturating_sub(window)));
            for name in ["cpu", "memory", "pods"] {
                let peak = levels[second.saturating_sub(window)..].iter().map(|level| level.get(name)).max().unwrap();
                assert_eq!(ghosts.total().get(name), peak - level.get(name), "{name} at {second}");
            }
        }
    }
}
