//! Reserved room as the pods that it is kept for. They are in no cluster, so no rule of disruption sees them.

use std::sync::Arc;

use tenon_model::{Key, Name, Pod, PodShape, ReservedRoom, RoomPurpose};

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

    pub fn drop_unseated_demand(&mut self) {
        let all = self.pods.drain(..).zip(self.purposes.drain(..));
        let kept = all.filter(|(pod, purpose)| pod.node.is_some() || matches!(purpose, RoomPurpose::Buffer(_)));
        (self.pods, self.purposes) = kept.unzip();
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
