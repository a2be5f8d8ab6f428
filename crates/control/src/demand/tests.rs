use tenon_fixtures::{Fixture, pod};

use super::*;
use crate::testing::{default_pool, pass, said, small, view_of};

#[test]
fn a_pool_stabilizes_once_and_not_again_after_a_restart() {
    let (mut view, pool) = (view_of([small("n"), pod("web-0").on("n").objects()]), default_pool());
    let (mut out, mut state) = (Outbox::default(), NodePoolState::default());
    let end = view.now() + view.settings(&pool).stabilization_window;
    for _ in 0..2 {
        let mut demand = Demand::default();
        demand.restore(&pool, &state);
        demand.follow_pools(&view, &mut out);
        assert_eq!(demand.stabilizing_until(&view, &pool), Some(end));
        demand.save_into(&pool, &mut state);
        pass(&mut view, 10);
    }
    assert_eq!(said(&mut out), ["Stabilizing"]);
}
