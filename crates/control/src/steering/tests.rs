use tenon_fixtures::{Fixture, key, pod};

use super::*;
use crate::Action;
use crate::testing::{pass, said, sent, view_of};

#[test]
fn steering_is_off_only_after_several_probes_have_failed() {
    let (mut view, mut steering, mut out) = (view_of([]), PodSteering::default(), Outbox::default());
    while !steering.prove(&view, &mut out) {
        assert!(steering.is_on(&view));
        steering.finish_probe(&view, &mut out, &Outcome::Failed("no route".into()));
        pass(&mut view, 1);
    }
    assert_eq!((sent(&mut out).len(), said(&mut out), steering.is_on(&view)), (4, vec!["SteeringOff"], false));
}

#[test]
fn a_gate_that_cannot_be_lifted_has_its_pod_deleted_and_no_other_gated() {
    let gated = pod("web-0").with(|pod| pod.gates.push(keys::STEERING_GATE.into()));
    let (view, gated) = (view_of([gated.clone().objects()]), gated.build());
    let (mut steering, mut out) = (PodSteering::default(), Outbox::default());
    steering.observe_pod(&view, &gated.key, Some(&gated));
    steering.tend_gates(&view, &mut out, &Bookings::default());
    assert!(steering.may_gate(&view, &gated));
    assert!(steering.gates_mut().finish_lift(&view, &mut out, &key("web-0"), &Outcome::Refused("policy".into())));
    assert!(matches!(sent(&mut out)[..], [Action::LiftGate(_), Action::DeleteGatedPod(_)]));
    assert!(!steering.may_gate(&view, &gated));
}
