use tenon_fixtures::{Fixture, key, pod};

use super::*;
use crate::testing::{pass, view_of};

#[test]
fn a_batch_closes_when_no_pod_has_come_for_a_while_or_it_is_old() {
    for (arrivals, closes_after) in [(3, 3), (30, 10)] {
        let (mut view, mut pending) = (view_of([pod("web").replicas(30).objects()]), Pending::default());
        let closed = (0..60).find(|second| {
            if *second < arrivals {
                pending.track(&view, &key(&format!("web-{second}")), false);
            }
            let is_due = pending.poll(&view, &mut Outbox::default());
            pass(&mut view, 1);
            is_due
        });
        assert_eq!(closed, Some(closes_after));
    }
}

#[test]
fn a_pod_waits_only_while_it_has_no_slot() {
    let (view, mut pending) = (view_of([pod("web-0").objects()]), Pending::default());
    let waits = [false, true].map(|has_slot| {
        pending.track(&view, &key("web-0"), has_slot);
        pending.is_waiting(&key("web-0"))
    });
    assert_eq!(waits, [true, false]);
}
