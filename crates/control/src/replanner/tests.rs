use super::*;
use crate::testing::{pass, view_of};

/// The seconds from a plan until the next, if `change` follows it.
fn wait_after(change: fn(&mut Replanner), has_running: bool) -> Option<i64> {
    let (mut view, mut replanner) = (view_of([]), Replanner::default());
    replanner.begin(Goal::Act, view.now());
    replanner.cancel();
    change(&mut replanner);
    (1..=3600).find(|_| {
        pass(&mut view, 1);
        replanner.poll(&view, &mut Outbox::default(), has_running, false).is_some()
    })
}

#[test]
fn a_plan_follows_a_change_the_sooner_the_more_it_matters() {
    assert_eq!(wait_after(Replanner::invalidate, false), Some(15));
    assert_eq!(wait_after(Replanner::invalidate, true), Some(60));
    assert_eq!(wait_after(|replanner| replanner.note_change(false), false), Some(900));
    assert_eq!(wait_after(|_| {}, false), None);
}

#[test]
fn a_plan_made_on_old_terms_is_good_for_nothing() {
    let (now, mut replanner) = (Timestamp::UNIX_EPOCH, Replanner::default());
    replanner.begin(Goal::Act, now);
    assert_eq!(replanner.finish(Some(&Plan::default()), now), Some(Goal::Act));
    replanner.begin(Goal::Act, now);
    replanner.void();
    assert!(replanner.is_planning());
    assert_eq!(replanner.finish(Some(&Plan::default()), now), None);
}
