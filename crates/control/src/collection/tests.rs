use tenon_fixtures::minutes_ago;

use super::*;
use crate::testing::{sent, small, view_of};

#[test]
fn an_instance_without_a_claim_goes_at_the_second_listing_unless_it_is_new() {
    let (view, mut collection, mut out) = (view_of([small("n")]), Collection::default(), Outbox::default());
    let listed =
        [("test://n", 60), ("test://orphan", 60), ("test://new", 0)].map(|(id, age)| (id.into(), minutes_ago(age)));
    let [first, second] = [(); 2].map(|()| {
        collection.finish_listing(&view, &mut out, &mut Fleet::default(), Outcome::Done(listed.to_vec()));
        sent(&mut out)
    });
    assert!(first.is_empty() && matches!(&second[..], [Action::Collect(id)] if **id == *"test://orphan"));
}
