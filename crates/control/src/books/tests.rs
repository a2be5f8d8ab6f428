use tenon_fixtures::{NOW, catalog};
use tenon_model::{Object, SignedDuration};

use super::*;
use crate::testing::{Others, default_pool, pass, small, view_of};

fn stored(books: &Books) -> NodePoolState {
    let mut state = NodePoolState::default();
    books.save_into(&default_pool(), &mut state);
    state
}

#[test]
fn a_restart_loses_no_time_and_counts_a_node_that_joined_meanwhile_once() {
    let Others { mut view, mut out, market, .. } = Others::around(view_of([small("old")]));
    let mut books = Books::default();
    books.tend(&view, &mut out, &market);
    pass(&mut view, 1800);
    for mut object in small("new") {
        if let Object::Node(node) = &mut object {
            Arc::make_mut(node).created_at = Some(view.now());
        }
        view.apply(object);
    }
    for _ in 0..2 {
        pass(&mut view, 900);
        let state = stored(&std::mem::take(&mut books));
        books.restore(&default_pool(), &state);
        books.tend(&view, &mut out, &market);
    }

    let mut ledger = CostLedger::clone(&stored(&books).ledger.unwrap());
    ledger.accrue(view.now());
    let [day] = &ledger.days[..] else { panic!("{ledger:?}") };
    let price = market.catalog().price_of(&view.cluster().nodes()["old"].labels, &catalog().types["small"].capacity);
    assert_eq!((day.seconds, day.bill, day.launches), (3600, price.hourly.times(1.5), 1));
}

#[test]
fn a_ledger_keeps_ninety_days_and_leaves_out_those_on_which_no_tenon_ran() {
    let mut ledger = CostLedger { at: midnight_after(NOW), bill: Money::from_dollars(2.0), ..CostLedger::default() };
    (0..200).for_each(|_| ledger.accrue(midnight_after(ledger.at)));
    assert!(ledger.days.len() == LEDGER_DAYS && ledger.days.iter().all(|day| day.bill.dollars() == 48.0));
    assert!(ledger.is_plausible(ledger.at));

    ledger.accrue(ledger.at + SignedDuration::from_hours(240));
    let last: Vec<u32> = ledger.days.iter().rev().take(2).map(|day| day.seconds / 3600).collect();
    assert_eq!(last, [1, 24]);
}
