use tenon_fixtures::{Fixture, key, pod};

use super::*;
use crate::testing::{said, view_of};

#[test]
fn an_annotation_that_protects_nothing_is_reported_once() {
    let view = view_of([pod("web-0").with(|pod| pod.protection = Protection::Invalid).objects()]);
    let (pod, mut protections, mut out) =
        (view.cluster().pod(&key("web-0")), Protections::default(), Outbox::default());
    for old in [None, pod] {
        protections.observe(&key("web-0"), old, pod);
        protections.tend(&view, &mut out);
    }
    assert_eq!(said(&mut out), ["InvalidDoNotDisruptAnnotation"]);
}
