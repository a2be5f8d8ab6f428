//! Reserved room as the pods that it is kept for. They are in no cluster, so no rule of disruption sees them.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Key, Name, Pod, PodShape, ReservedRoom, Resources, RoomPurpose};

/// One nameless pod for each that room is reserved for, on its seat if it has one.
#[derive(Default)]
pub struct Reserved {
    pub pods: Vec<Pod>,
    purposes: Vec<RoomPurpose>,
}

impl Reserved {
    /// With this room as well, not seated yet.
    pub fn with(mut self, rooms: &[&ReservedRoom]) -> Self {
        for room in rooms {
            // It yields to every real pod where limits are short, and has no replacement that could be larger.
            let shape =
                Arc::new(PodShape { priority: i32::MIN, containers: Vec::new(), ..PodShape::clone(&room.shape) });
            let key = Key::new(room.namespace.clone(), Name::default());
            let (pod, count) = (Pod { key, labels: room.labels.clone(), shape, ..Pod::default() }, room.count as usize);
            self.pods.extend(std::iter::repeat_n(pod, count));
            self.purposes.extend(std::iter::repeat_n(room.purpose.clone(), count));
        }
        self
    }

    /// Takes out the recent demand that has no seat, and returns its sum for each pool.
    pub fn take_unseated_recent_demand(&mut self) -> BTreeMap<Name, Resources> {
        let (mut sums, all) = (BTreeMap::<Name, Resources>::new(), std::mem::take(self));
        for (pod, purpose) in all.pods.into_iter().zip(all.purposes) {
            match purpose {
                RoomPurpose::RecentDemand(pool) if pod.node.is_none() => {
                    *sums.entry(pool).or_default() += &pod.shape.requests
                }
                purpose => {
                    self.pods.push(pod);
                    self.purposes.push(purpose);
                }
            }
        }
        sums
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Pod, &RoomPurpose)> {
        self.pods.iter().zip(&self.purposes)
    }

    pub fn unseated(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| pod.node.is_none())
    }

    /// `None` for a real pod.
    pub fn position_of(&self, pod: &Pod) -> Option<usize> {
        self.pods.element_offset(pod)
    }

    /// `None` for a real pod.
    pub fn purpose_of(&self, pod: &Pod) -> Option<&RoomPurpose> {
        self.position_of(pod).map(|at| &self.purposes[at])
    }
}
