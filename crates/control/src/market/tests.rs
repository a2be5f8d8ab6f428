use tenon_fixtures::catalog;

use super::*;
use crate::testing::{default_pool, machine, pass, small, view_of};

#[test]
fn an_interrupted_offering_is_barred_briefly_and_shunned_for_longer() {
    let (mut view, mut market) = (view_of([small("n")]), Market::default());
    market.observe_catalog(&view, Arc::new(catalog()));
    let claim = view.claim(&machine("n")).unwrap().clone();
    market.note_interruption(&view, &claim);
    let standing = [179, 1, 3600].map(|seconds| {
        pass(&mut view, seconds);
        market.tend(&view, &mut Outbox::default(), &mut Replanner::default(), &mut Pending::default());
        let is_shunned = market.outlooks(&view, true).values().any(|outlook| outlook.is_shunned);
        (market.catalog().offering_of(&claim.labels).unwrap().1.available, is_shunned)
    });
    assert_eq!(standing, [(false, true), (true, true), (true, false)]);
}

#[test]
fn a_pools_rest_outlasts_a_restart_and_ends_with_a_registration() {
    let (view, pool, mut state) = (view_of([]), default_pool(), NodePoolState::default());
    let [mut before, mut after] = [Market::default(), Market::default()];
    before.launches_mut().back_off(&mut Outbox::default(), &pool, "no image", view.now());
    before.save_into(&pool, &mut state);
    after.restore(&pool, &state);
    assert!(!after.launches().can_launch(&view, view.pool(&pool).unwrap()));
    after.launches_mut().count(pool.clone(), true);
    assert!(after.launches().can_launch(&view, view.pool(&pool).unwrap()));
}
