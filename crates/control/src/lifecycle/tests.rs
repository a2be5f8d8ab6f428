use tenon_fixtures::{catalog, launch};
use tenon_model::{DisruptionReason, Taint};

use super::*;
use crate::fleet::claims;
use crate::peers::peers;
use crate::testing::{Others, machine, sent, small, view_of};

fn writes(lifecycle: &mut Lifecycle, others: &mut Others, id: &MachineId) -> Vec<Action> {
    lifecycle.tend(peers!(others, lifecycle), id);
    sent(&mut others.out)
}

#[test]
fn a_node_gets_the_marks_that_the_fleet_intends_one_write_at_a_time() {
    let (mut lifecycle, mut others) = (Lifecycle::default(), Others::around(view_of([small("n")])));
    others.fleet.mark_draining(&machine("n"), DisruptionReason::Empty);
    let first = writes(&mut lifecycle, &mut others, &machine("n"));
    assert!(matches!(&first[..], [Action::EditNode(_, edit)] if edit.add_taints == [Taint::disrupted()]), "{first:?}");
    assert!(writes(&mut lifecycle, &mut others, &machine("n")).is_empty());
    let finding = lifecycle.finish_write(peers!(others, lifecycle), &machine("n"), Outcome::Gone);
    assert!(matches!(finding, Some(Finding::Gone(Kind::Node))));
}

#[test]
fn an_order_is_not_created_while_it_is_withheld_nor_after_it_is_given_up() {
    for (is_given_up, creations) in [(false, 1), (true, 0)] {
        let (mut lifecycle, mut others, id) = (Lifecycle::default(), Others::around(view_of([])), machine("new"));
        let claim =
            claims::for_launch(&others.view, &others.market, id.clone(), &launch("new", &catalog().types["small"]));
        others.fleet.order(&mut others.out, claim.unwrap(), "underutilized");
        others.fleet.withhold(&id, true);
        assert!(writes(&mut lifecycle, &mut others, &id).is_empty());
        others.fleet.withhold(&id, false);
        if is_given_up {
            others.fleet.delete(&others.view, &mut others.out, &id, "unused");
        }
        assert_eq!(writes(&mut lifecycle, &mut others, &id).len(), creations);
        assert_eq!(others.fleet.is_alive(&others.view, &id), !is_given_up);
    }
}
