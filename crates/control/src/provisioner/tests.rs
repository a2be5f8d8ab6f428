use tenon_fixtures::{Fixture, catalog, key, launch, pod};
use tenon_model::Step;

use super::*;
use crate::peers::peers;
use crate::testing::{Others, view_of};

#[test]
fn only_pods_that_still_wait_get_launches_and_several_launches_are_held_for_theirs() {
    for (waiting, held) in [(1, 0), (2, 2)] {
        let mut others = Others::around(view_of([pod("web").cpu(1500).replicas(2).objects()]));
        (0..waiting).for_each(|at| others.pending.track(&others.view, &key(&format!("web-{at}")), false));
        let step = |at| Step {
            launches: vec![launch(&format!("new-{at}"), &catalog().types["small"])],
            moves: vec![Move { pod: key(&format!("web-{at}")), from: None, to: format!("new-{at}").into() }],
            ..Step::default()
        };
        let plan = Plan { steps: vec![step(0), step(1)], ..Plan::default() };
        carry_out(peers!(others, provisioner), &mut Batches::default(), &plan);
        let ordered: Vec<_> = others.fleet.claims(&others.view).map(|claim| MachineId::of(claim)).collect();
        assert_eq!((ordered.len(), ordered.iter().filter(|id| others.fleet.is_held(id)).count()), (waiting, held));
        assert!(others.pending.is_empty() && others.bookings.of_batches().count() == waiting);
    }
}
