//! The demand that has left a pool and may come back: its peak over a window, less what it is now.
//!
//! Each pod that leaves is noted, and each that comes takes its requests off the latest departures. What is
//! left when those older than the window are dropped is exactly that difference, in every resource. So a rollout, a
//! resized pod or a job that follows another is not counted twice.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{NodePool, Pod, PodShape, ReservedRoom, Resources, SignedDuration, Timestamp};

/// Departures known only by their sum are cut into pieces of at most so many millicores and bytes.
const LARGEST_PIECE: (i64, i64) = (4_000, 16 << 30);
/// No sum is cut into more pieces than these.
const MOST_PIECES: i64 = 100_000;

/// The departures from one pool that no arrival has made up for, oldest first.
#[derive(Debug, Default)]
pub(crate) struct Departures {
    queue: VecDeque<Departure>,
    total: Resources,
}

#[derive(Debug)]
struct Departure {
    left_at: Timestamp,
    requests: Resources,
    /// The pod that left, unless that was before a restart.
    like: Option<Arc<Pod>>,
}

impl Departures {
    pub fn depart(&mut self, pod: &Arc<Pod>, now: Timestamp) {
        self.push(Departure { left_at: now, requests: pod.shape.requests.clone(), like: Some(pod.clone()) });
    }

    /// Adds departures for pods of which only the sum of the requests is known.
    pub fn depart_unseen(&mut self, sum: &Resources, at: Timestamp) {
        let pieces = sum.pods.max(sum.cpu / LARGEST_PIECE.0).max(sum.memory / LARGEST_PIECE.1).clamp(1, MOST_PIECES);
        for piece in (0..pieces).filter(|_| !sum.is_empty()) {
            let share = |amount: i64| amount / pieces + i64::from(piece < amount % pieces);
            let requests = sum.iter().map(|(name, amount)| (name, share(amount))).collect();
            self.push(Departure { left_at: at, requests, like: None });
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
        let count = self.queue.partition_point(|departure| departure.left_at <= cutoff);
        let mut sum = Resources::default();
        self.queue.drain(..count).for_each(|departure| sum += &departure.requests);
        self.total -= &sum;
        sum
    }

    pub fn total(&self) -> &Resources {
        &self.total
    }

    pub fn oldest(&self) -> Option<Timestamp> {
        self.queue.front().map(|departure| departure.left_at)
    }

    /// Their sums, each dated by its youngest, with no more than `grain` between that and its oldest.
    pub fn falls(&self, grain: SignedDuration) -> Vec<(Timestamp, Resources)> {
        let (mut falls, mut end) = (Vec::<(Timestamp, Resources)>::new(), Timestamp::MIN);
        for departure in &self.queue {
            match falls.last_mut().filter(|_| departure.left_at <= end) {
                Some((at, sum)) => {
                    *at = departure.left_at;
                    *sum += &departure.requests;
                }
                None => {
                    end = departure.left_at + grain;
                    falls.push((departure.left_at, departure.requests.clone()));
                }
            }
        }
        falls
    }

    /// The room to keep for them. Those that fit in the CPU and memory of `margin`, and ask for nothing else, count
    /// twice.
    pub fn room(&self, pool: &NodePool, margin: &Resources) -> Vec<ReservedRoom> {
        let mut rooms: Vec<ReservedRoom> = Vec::new();
        let mut positions: FxHashMap<(Option<*const PodShape>, &Resources), usize> = FxHashMap::default();
        for Departure { requests, like, .. } in self.queue.iter().chain(self.doubles(margin).map(|at| &self.queue[at]))
        {
            let at =
                *positions.entry((like.as_ref().map(|pod| Arc::as_ptr(&pod.shape)), requests)).or_insert_with(|| {
                    rooms.push(ReservedRoom::for_recent_demand(pool, like.as_deref(), requests.clone(), 0));
                    rooms.len() - 1
                });
            rooms[at].count += 1;
        }
        rooms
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

    fn push(&mut self, departure: Departure) {
        self.total += &departure.requests;
        self.queue.push_back(departure);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_margin_doubles_only_departures_of_cpu_and_memory_that_fit_in_it() {
        let mut departures = Departures::default();
        let with_gpu = [("cpu", 100), ("pods", 1), ("nvidia.com/gpu", 1)].into_iter().collect();
        let (idle, large, small) = (Resources::new(0, 0, 1), Resources::new(3_000, 1, 1), Resources::new(1_000, 1, 1));
        for requests in [&with_gpu, &idle, &large, &small, &small, &small] {
            departures.depart_unseen(requests, Timestamp::UNIX_EPOCH);
        }
        let doubles = |cpu| departures.doubles(&Resources::new(cpu, 100, 0)).collect::<Vec<_>>();
        assert_eq!([0, 2_500, 100_000].map(doubles), [vec![], vec![3, 4], vec![2, 3, 4, 5]]);
    }

    #[test]
    fn departures_add_up_to_the_peak_of_the_window_less_the_demand() {
        let (window, mut departures, mut levels) = (20, Departures::default(), vec![Resources::default()]);
        let at = |second: usize| Timestamp::from_second(second as i64).unwrap();
        for second in 1..500 {
            let mut level = levels[second - 1].clone();
            let requests = Resources::new(100 + (second * 37 % 11) as i64 * 100, 1 + (second * 53 % 7) as i64, 1);
            if second * second % 23 < 11 {
                level += &requests;
                departures.arrive(&requests);
            } else {
                level -= &requests;
                departures.depart_unseen(&requests, at(second));
            }
            levels.push(level.clone());
            departures.expire(at(second.saturating_sub(window)));
            for name in ["cpu", "memory", "pods"] {
                let peak = levels[second.saturating_sub(window)..].iter().map(|level| level.get(name)).max().unwrap();
                assert_eq!(departures.total().get(name), peak - level.get(name), "{name} at {second}");
            }
        }
    }
}
