//! Tells a pod's owner when its timed `do-not-disrupt` ends, or that the annotation does nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{Key, Kind, Pod, Protection, Timestamp, keys};

use crate::Controller;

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
}

/// When the last thing is to be said of the pod, if anything is.
fn news_of(pod: &Pod) -> Option<Timestamp> {
    pod.protected_until().or((pod.protection == Protection::Invalid).then_some(AT_ONCE))
}

impl Controller {
    pub(crate) fn tend_protections(&mut self) {
        while self.protections.0.first().is_some_and(|(at, _)| self.out.is_due(self.now, *at))
            && let Some((at, key)) = self.protections.0.pop_first()
        {
            let Some(pod) = self.cluster.pod(&key) else { continue };
            let (subject, annotation) = (Some((Kind::Pod, key.clone())), keys::DO_NOT_DISRUPT);
            match pod.protected_until() {
                None => {
                    let message =
                        format!("{annotation} is neither \"true\" nor a positive duration, and protects nothing");
                    self.out.warn("InvalidDoNotDisruptAnnotation", subject, message);
                }
                Some(end) if self.now < end => {
                    self.out.info("DoNotDisruptUntil", subject, format!("{annotation} protects it until {end}"));
                    self.protections.0.insert((end, key));
                }
                // One that ended before Tenon saw it is no news.
                Some(_) if at == AT_ONCE => {}
                Some(end) => {
                    self.out.info("DoNotDisruptGracePeriodElapsed", subject, format!("{annotation} ended at {end}"));
                }
            }
        }
    }
}
