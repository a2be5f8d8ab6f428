//! Changes of a pool's demand in one direction, less those that later changes have undone.
//!
//! For falls: each pod that leaves is noted, and each that comes takes its requests off the latest departures. Those
//! within a window then add up to the window's peak less today's demand, in every resource. So a rollout, a resized pod
//! or a job that follows another is not counted twice. Rises are the mirror image.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{NodePool, Pod, PodShape, ReservedRoom, Resources, Timestamp};

/// A change that is known only by its sum is cut into pieces of at most so many millicores and bytes.
const LARGEST_PIECE: (i64, i64) = (4_000, 16 << 30);
/// No sum is cut into more pieces than these.
const MOST_PIECES: i64 = 100_000;

/// Oldest first.
#[derive(Debug, Default)]
pub(super) struct Layers {
    queue: VecDeque<Layer>,
    total: Resources,
}

#[derive(Debug)]
pub(super) struct Layer {
    pub at: Timestamp,
    pub requests: Resources,
    /// The pod that came or left, unless that was before a restart.
    pub like: Option<Arc<Pod>>,
}

impl Layers {
    pub fn add(&mut self, pod: &Arc<Pod>, now: Timestamp) {
        self.push(Layer { at: now, requests: pod.shape.requests.clone(), like: Some(pod.clone()) });
    }

    /// Adds layers for pods of which only the sum of the requests is known.
    pub fn add_unseen(&mut self, sum: &Resources, at: Timestamp) {
        let pieces = sum.pods.max(sum.cpu / LARGEST_PIECE.0).max(sum.memory / LARGEST_PIECE.1).clamp(1, MOST_PIECES);
        for piece in (0..pieces).filter(|_| !sum.is_empty()) {
            let share = |amount: i64| amount / pieces + i64::from(piece < amount % pieces);
            let requests = sum.iter().map(|(name, amount)| (name, share(amount))).collect();
            self.push(Layer { at, requests, like: None });
        }
    }

    /// Takes the requests off the latest layers. Returns each part that it found there, with its layer's time.
    pub fn undo(&mut self, requests: &Resources) -> Vec<(Timestamp, Resources)> {
        let (mut wanted, mut parts) = (requests.within(&self.total), Vec::new());
        self.total -= &wanted;
        let mut at = self.queue.len();
        while at > 0 && !wanted.is_empty() {
            at -= 1;
            let layer = &mut self.queue[at];
            let taken = wanted.within(&layer.requests);
            wanted -= &taken;
            layer.requests -= &taken;
            parts.extend((!taken.is_empty()).then_some((layer.at, taken)));
            if layer.requests.is_empty() {
                self.queue.remove(at);
            }
        }
        parts
    }

    /// Takes out those from `cutoff` and before.
    pub fn expire(&mut self, cutoff: Timestamp) -> Vec<Layer> {
        let expired: Vec<Layer> = self.queue.drain(..self.queue.partition_point(|layer| layer.at <= cutoff)).collect();
        expired.iter().for_each(|layer| self.total -= &layer.requests);
        expired
    }

    pub fn total(&self) -> &Resources {
        &self.total
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn after(&self, cutoff: Timestamp) -> impl DoubleEndedIterator<Item = &Layer> + ExactSizeIterator {
        self.queue.range(self.queue.partition_point(|layer| layer.at <= cutoff)..)
    }

    /// The sums of the runs of layers that have the same key, each dated by its youngest.
    pub fn sums_by(&self, key: impl Fn(Timestamp) -> usize) -> Vec<(Timestamp, Resources)> {
        let mut sums = Vec::<(Timestamp, Resources)>::new();
        for layer in &self.queue {
            let (_, mut sum) = sums.pop_if(|(at, _)| key(*at) == key(layer.at)).unwrap_or_default();
            sum += &layer.requests;
            sums.push((layer.at, sum));
        }
        sums
    }

    /// The room to keep for those after `cutoff`.
    pub fn room(&self, pool: &NodePool, cutoff: Timestamp) -> Vec<ReservedRoom> {
        let mut rooms: Vec<ReservedRoom> = Vec::new();
        let mut positions: FxHashMap<(Option<*const PodShape>, &Resources), usize> = FxHashMap::default();
        for Layer { requests, like, .. } in self.after(cutoff) {
            let key = (like.as_ref().map(|pod| Arc::as_ptr(&pod.shape)), requests);
            let at = *positions.entry(key).or_insert_with(|| {
                rooms.push(ReservedRoom::for_recent_demand(pool, like.as_deref(), requests.clone(), 0));
                rooms.len() - 1
            });
            rooms[at].count += 1;
        }
        rooms
    }

    fn push(&mut self, layer: Layer) {
        self.total += &layer.requests;
        self.queue.push_back(layer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn falls_add_up_to_the_peak_of_any_window_less_the_demand() {
        let (mut falls, mut levels) = (Layers::default(), vec![Resources::default()]);
        let at = |second: usize| Timestamp::from_second(second as i64).unwrap();
        for second in 1..500 {
            let mut level = levels[second - 1].clone();
            let requests = Resources::new(100 + (second * 37 % 11) as i64 * 100, 1 + (second * 53 % 7) as i64, 1);
            if second * second % 23 < 11 {
                level += &requests;
                falls.undo(&requests);
            } else {
                level -= &requests;
                falls.add_unseen(&requests, at(second));
            }
            levels.push(level.clone());
            falls.expire(at(second.saturating_sub(50)));
            for start in [3, 20, 50].map(|window| second.saturating_sub(window)) {
                let held: Resources = falls.after(at(start)).map(|layer| &layer.requests).sum();
                for name in ["cpu", "memory", "pods"] {
                    let peak = levels[start..].iter().map(|level| level.get(name)).max().unwrap();
                    assert_eq!(held.get(name), peak - level.get(name), "{name} at {second}");
                }
            }
        }
    }
}
