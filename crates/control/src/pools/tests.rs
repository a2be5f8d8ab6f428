use tenon_fixtures::{Fixture, pool};

use super::*;
use crate::peers::peers;
use crate::testing::{Others, default_pool, pass, sent, small, view_of};

#[test]
fn a_static_pool_orders_what_it_lacks_once_and_its_status_is_written_once() {
    let fixed = pool("default").with(|pool| pool.replicas = Some(3)).objects();
    let (mut pools, mut others) = (Pools::default(), Others::around(view_of([fixed, small("n")])));
    for _ in 0..3 {
        pools.review_soon();
        pools.tend(peers!(others, pools));
        pools.finish(&mut others.out, &default_pool(), &Outcome::Done(()), others.view.now());
        pass(&mut others.view, 6);
    }
    assert_eq!(others.fleet.claims(&others.view).count(), 3);
    assert!(matches!(sent(&mut others.out)[..], [Action::EditPool(..)]));
}
