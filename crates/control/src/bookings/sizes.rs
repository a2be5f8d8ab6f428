//! How large replacements turn out to be, where admission or an operator makes them larger than the pods they replace.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Cluster, Key, Name, Object, Pod, PodShape, Resources, SignedDuration, Timestamp};

use crate::ids::owner_key;
use crate::view::View;

/// A size that no replacement has confirmed for this long is forgotten.
const MEMORY: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The sizes seen, by controller and, where that makes each of its pods differently, by pod. A restart forgets them.
#[derive(Debug, Default)]
pub(crate) struct Sizes(BTreeMap<(Key, Option<Name>), (Resources, Timestamp)>);

impl Sizes {
    /// `new` replaces `old`.
    pub fn learn(&mut self, old: &Pod, new: &Pod, now: Timestamp) {
        let is_individual = old.key == new.key && !new.is_owned_by("StatefulSet");
        let Some(key) = owner_key(new).map(|owner| (owner, is_individual.then(|| new.key.name.clone()))) else {
            return;
        };
        if !new.shape.requests.fits(&old.shape.requests) || self.0.contains_key(&key) {
            self.0.retain(|_, (_, until)| now < *until);
            self.0.insert(key, (new.shape.requests.clone(), now + MEMORY));
        }
    }

    /// The room that a pending pod needs, or the replacement of a running one.
    pub fn needs(&self, view: &View, pod: &Pod) -> Resources {
        if pod.node.is_none() {
            return pod.shape.requests.clone();
        }
        let mut requests = view.cluster().replacement_requests(pod);
        self.of(pod, view.now()).into_iter().for_each(|seen| requests.raise_to(seen));
        requests
    }

    /// Has plans and the checker move each pod with the size that its workload's replacements have shown.
    pub fn project(&self, view: &View, future: &mut Cluster) {
        if self.0.is_empty() {
            return;
        }
        let grown = |pod: &Arc<Pod>| {
            self.of(pod, view.now()).filter(|seen| pod.node.is_some() && !seen.fits(&pod.shape.requests))?;
            // A replacement is sized by the spec, which may ask for more than the pod holds.
            let containers = vec![(Name::default(), self.needs(view, pod))];
            let shape = PodShape { containers, ..PodShape::clone(&pod.shape) };
            Some(Object::Pod(Arc::new(Pod { shape: Arc::new(shape), ..Pod::clone(pod) })))
        };
        future.pods().filter_map(grown).collect::<Vec<_>>().into_iter().for_each(|pod| future.apply(pod));
    }

    fn of(&self, pod: &Pod, now: Timestamp) -> Option<&Resources> {
        let owner = (!self.0.is_empty()).then(|| owner_key(pod))??;
        let own = self.0.get(&(owner.clone(), Some(pod.key.name.clone())));
        own.or_else(|| self.0.get(&(owner, None))).filter(|(_, until)| now < *until).map(|(requests, _)| requests)
    }
}
