//! Tells a pod's owner when its timed `do-not-disrupt` ends, or that the annotation does nothing.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{Key, Pod, Protection, Timestamp, keys};

use crate::ids::about_pod;
use crate::outbox::Outbox;
use crate::view::View;

/// The date of a protection that has not been announced.
const AT_ONCE: Timestamp = Timestamp::MIN;

/// The pods that there is something to say of, and when.
#[derive(Debug, Default)]
pub(crate) struct Protections(BTreeSet<(Timestamp, Key)>);

impl Protections {
    pub fn observe(&mut self, key: &Key, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        let [before, after] = [old, new].map(|pod| pod.filter(|pod| pod.is_active()).and_then(|pod| news_of(pod)));
        if before == after {
            return;
        }
        for at in before.into_iter().flat_map(|end| [AT_ONCE, end]) {
            self.0.remove(&(at, key.clone()));
        }
        self.0.extend(after.map(|_| (AT_ONCE, key.clone())));
    }

    pub fn tend(&mut self, view: &View, out: &mut Outbox) {
        while self.0.first().is_some_and(|(at, _)| out.poll(view.now(), *at))
            && let Some((at, key)) = self.0.pop_first()
        {
            let Some(pod) = view.cluster().pod(&key) else { continue };
            let (subject, annotation) = (about_pod(&key), keys::DO_NOT_DISRUPT);
            match pod.protected_until() {
                None => {
                    let message =
                        format!("{annotation} is neither \"true\" nor a positive duration, and protects nothing");
                    out.warn("InvalidDoNotDisruptAnnotation", subject, message);
                }
                Some(end) if view.now() < end => {
                    out.info("DoNotDisruptUntil", subject, format!("{annotation} protects it until {end}"));
                    self.0.insert((end, key));
                }
                // A protection that ended before Tenon saw it is no news.
                Some(_) if at == AT_ONCE => {}
                Some(end) => {
                    out.info("DoNotDisruptGracePeriodElapsed", subject, format!("{annotation} ended at {end}"))
                }
            }
        }
    }
}

/// When the last thing is to be said of the pod, if anything is.
fn news_of(pod: &Pod) -> Option<Timestamp> {
    pod.protected_until().or((pod.protection == Protection::Invalid).then_some(AT_ONCE))
}
