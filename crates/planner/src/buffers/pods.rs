//! The pods that stand for a CapacityBuffer's room.

use std::sync::Arc;

use tenon_model::{
    AffinityTerm, Buffer, Cluster, Key, LabelSelector, Labels, Money, Name, Owner, Phase, Pod, PodShape,
};

/// How their namespaces begin, as no real one can. kube-scheduler does not see them, so no real pod's rule may count them.
const NAMESPACE: &str = "CapacityBuffer ";
const LABEL: &str = "buffer";

/// Whether the pod only stands for the room of a buffer.
pub fn is_virtual(pod: &Pod) -> bool {
    pod.key.namespace.starts_with(NAMESPACE)
}

/// The buffer that a pod of this key stands for.
pub fn buffer_of(pod: &Key) -> Option<Key> {
    Some(Key::new(pod.namespace.strip_prefix(NAMESPACE)?, pod.name.rsplit_once('#')?.0))
}

/// The pods of one buffer.
pub struct VirtualPods {
    pending: Pod,
    /// A pending one yields to every real pod, but at that priority a node that holds one would count as empty.
    seated: Arc<PodShape>,
    count: u32,
}

impl VirtualPods {
    pub fn of(buffer: &Buffer, cluster: &Cluster) -> Self {
        let key = Key::new(format!("{NAMESPACE}{}", buffer.key.namespace), buffer.key.name.clone());
        let shape = shape_of(buffer, &key, cluster);
        let pending = Pod {
            labels: Arc::new(Labels::from_iter([(LABEL, key.name.clone())])),
            shape: Arc::new(PodShape { priority: i32::MIN, ..shape.clone() }),
            owner: Some(Owner { kind: "CapacityBuffer".into(), name: key.name.clone(), uid: Name::default() }),
            eviction_cost: Some(Money::ZERO),
            key,
            ..Pod::default()
        };
        Self { pending, seated: Arc::new(shape), count: buffer.count }
    }

    /// Each of them, on the node that `seat` gives it or else pending.
    pub fn pods(&self, seat: impl Fn(&Key) -> Option<Name>) -> impl Iterator<Item = Pod> {
        (1..=self.count).map(move |number| {
            let key = Key::new(self.pending.key.namespace.clone(), format!("{}#{number}", self.pending.key.name));
            let (node, pod) = (seat(&key), Pod { key, ..self.pending.clone() });
            match node {
                Some(_) => Pod { node, shape: self.seated.clone(), phase: Phase::Running, ready: true, ..pod },
                None => pod,
            }
        })
    }
}

/// The template's shape. What it asks of its own replicas, it asks of the buffer's other pods.
fn shape_of(buffer: &Buffer, key: &Key, cluster: &Cluster) -> PodShape {
    let (siblings, namespace) =
        (LabelSelector::exact([(LABEL, key.name.clone())]), cluster.namespace_labels(&buffer.key.namespace));
    let means_itself = |term: &AffinityTerm| term.matches(&buffer.key, &buffer.labels, &namespace);
    let mut shape = PodShape { priority: 0, preferences: Default::default(), ..PodShape::clone(&buffer.shape) };
    shape.spreads.retain(|spread| spread.counted().is_some_and(|selector| selector.matches(&buffer.labels)));
    shape.spreads.iter_mut().for_each(|spread| spread.selector = Some(siblings.clone()));
    // With no replica running, there would be nothing to stay near.
    shape.affinity.retain(|term| !means_itself(term));
    let among_siblings = buffer.shape.anti_affinity.iter().filter(|term| means_itself(term)).map(|term| AffinityTerm {
        topology_key: term.topology_key.clone(),
        selector: Some(siblings.clone()),
        namespaces: vec![key.namespace.clone()],
        namespace_selector: None,
    });
    shape.anti_affinity.extend(among_siblings);
    shape
}
