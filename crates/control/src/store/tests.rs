use super::*;
use crate::testing::{default_pool, machine, said, view_of};

#[test]
fn a_record_counts_as_stored_only_once_its_write_has_succeeded() {
    let (view, pool, mut store, mut out) = (view_of([]), default_pool(), Store::default(), Outbox::default());
    let (now, spec) = (view.now(), view.pool(&pool).unwrap());
    let state = NodePoolState { steps: [(machine("n").0, Arc::default())].into(), ..NodePoolState::default() };
    assert!(!store.poll(&mut out, &pool, &NodePoolState::default(), now));
    store.save(&mut out, spec, state.clone());
    assert!(!store.poll(&mut out, &pool, &state, now), "one write at a time");

    store.finish(&mut out, &pool, &Outcome::Failed("timeout".into()), now);
    assert_eq!((store.record(&pool, &machine("n")), said(&mut out)), (None, vec!["StateNotSaved"]));
    assert!(!store.poll(&mut out, &pool, &state, now));
    assert!(store.poll(&mut Outbox::default(), &pool, &state, out.deadline().unwrap()));

    store.save(&mut out, spec, state);
    store.finish(&mut out, &pool, &Outcome::Done(()), now);
    assert!(store.record(&pool, &machine("n")).is_some());
}
