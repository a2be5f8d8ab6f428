//! Pods that must share a host or zone move as a group.

use tenon_fixtures::{Fixture, catalog, cluster, node, pod, pool};
use tenon_model::{BudgetSize, Cluster, ConsolidationPolicy, keys};

use super::with_claims;
use crate::world::{HOUR, MINUTE, World, seconds};

fn steady() -> Cluster {
    cluster![
        pool("default").budget(BudgetSize::Nodes(3)).with(|pool| pool.consolidation = ConsolidationPolicy::WhenEmpty)
    ]
}

#[test]
fn caches_and_the_web_pods_beside_them_are_replaced_in_turn_ahead_of_their_expiry() {
    let mut cluster = steady();
    for name in ["n0", "n1", "n2"] {
        node(name, &catalog().types["small"]).add_to(&mut cluster);
        pod(&format!("cache-{name}")).deployed().avoid("cache", keys::HOSTNAME).on(name).add_to(&mut cluster);
        let web = pod(&format!("web-{name}")).deployed().avoid("web", keys::HOSTNAME);
        web.near("cache", keys::HOSTNAME).on(name).add_to(&mut cluster);
    }
    let mut world = World::eager(with_claims(cluster, |claim| claim.expire_after = Some(seconds(30 * HOUR))));
    world.run(7 * HOUR);
    world.assert_settled(6);
    assert_eq!((world.churn(), world.summary().outage_seconds), ([6, 3, 3], 0), "{}", world.story());
    assert!(world.said("Expired").is_empty() && world.said("StepUndone").is_empty(), "{}", world.story());
}

#[test]
fn single_replicas_that_share_a_host_leave_a_drifted_node_with_no_gap() {
    let mut cluster = steady();
    node("n", &catalog().types["large"]).add_to(&mut cluster);
    for pair in 0..2 {
        let cache = format!("cache{pair}");
        pod(&format!("{cache}-0")).cpu(700).deployed().on("n").add_to(&mut cluster);
        pod(&format!("app{pair}-0")).cpu(700).deployed().near(&cache, keys::HOSTNAME).on("n").add_to(&mut cluster);
    }
    let mut world = World::eager(cluster);
    world.drift();
    world.run(10 * MINUTE);
    world.assert_settled(4);
    assert_eq!((world.has_node("n"), world.summary().outage_seconds), (false, 0), "{}", world.story());
}
