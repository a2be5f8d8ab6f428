use tenon_fixtures::{Fixture, pool};
use tenon_model::{Object, Policy};

use super::*;
use crate::Config;
use crate::testing::{Others, default_pool, said, sent, view_with};

#[test]
fn a_pool_is_tried_once_both_edits_are_made_and_a_refusal_is_said_once() {
    let never = || pool("default").with(|pool| pool.consolidate_after = None).objects();
    let named = || vec![Object::Policy(Box::new(Policy { pools: vec!["default".into()], ..Policy::default() }))];
    let general = vec![Object::Policy(Box::default())];
    for (objects, is_entrusted) in
        [(vec![never(), general], false), (vec![named()], false), (vec![never(), named()], true)]
    {
        let view = view_with(Config { beside_karpenter: true, ..Config::default() }, objects);
        let (mut trust, Others { view, mut out, mut market, mut fleet, .. }) = (Trust::default(), Others::around(view));
        trust.follow_pools(&view, &mut out, &market);
        (0..2).for_each(|_| trust.tend(&view, &mut out, &mut fleet));
        assert_eq!(sent(&mut out).len(), usize::from(is_entrusted));
        if is_entrusted {
            let refusal = Outcome::Refused("forbidden".to_owned());
            let news = [(); 2].map(|()| trust.finish(&view, &mut out, &mut market, &default_pool(), &refusal));
            assert_eq!((news, said(&mut out)), ([true, false], vec!["Entrusted", "LaunchesForbidden"]));
        }
    }
}
