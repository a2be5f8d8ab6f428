//! Pods that must share a host or zone move as a group.

use tenon_control::Event;
use tenon_fixtures::{Fixture, catalog, cluster, node, pod, pool, volume};
use tenon_model::{BudgetSize, Cluster, ConsolidationPolicy, Drift, keys};
use tenon_sim::{Incident, Victims};

use super::with_claims;
use crate::world::{HOUR, MINUTE, World, seconds};

fn steady() -> Cluster {
    cluster![
        pool("default").budget(BudgetSize::Nodes(3)).with(|pool| pool.consolidation = ConsolidationPolicy::WhenEmpty)
    ]
}

#[test]
fn a_pod_follows_the_volume_of_one_that_needs_it_from_an_interrupted_node() {
    let (mut cluster, small) = (steady(), &catalog().types["small"]);
    vec![node("roomy", &catalog().types["large"]).zone("a"), node("n", small).zone("c")].add_to(&mut cluster);
    volume("data", "c").add_to(&mut cluster);
    let db = pod("db-0").owned_by("StatefulSet").claim("data").near("app", keys::ZONE);
    vec![pod("filler-0").on("roomy"), pod("app-0").on("n"), db.on("n")].add_to(&mut cluster);
    let mut world = World::eager(cluster);
    world.undergo(Incident::Interruption(Victims::Node("n".into())));
    world.run(3 * MINUTE);
    world.assert_settled(3);
    let zone = |app| world.cluster().nodes()[world.pods_of(app)[0].node.as_ref().unwrap()].labels.has(keys::ZONE, "c");
    assert!(zone("app") && zone("db") && world.summary().pods_lost_with_node == 0);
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

#[test]
fn replicas_that_must_share_a_host_leave_it_together() {
    for (replicas, is_deleted) in [(1, false), (3, false), (3, true)] {
        let mut cluster = steady();
        node("n", &catalog().types["small"]).add_to(&mut cluster);
        pod("ring").deployed().near("ring", keys::HOSTNAME).on("n").replicas(replicas).add_to(&mut cluster);
        let mut world = World::eager_with(cluster, |options| options.delays.pod_stop = seconds(25));
        let now = Some(world.now());
        if is_deleted {
            world.change_node("n", |node| node.deleted_at = now);
        } else {
            world.drift();
        }
        world.run(5 * MINUTE);
        world.assert_settled(replicas);
        assert_eq!((world.has_node("n"), world.launches().len()), (false, 1), "{}", world.story());
        assert!(world.summary().outage_seconds < 40 && world.said("StepUndone").is_empty(), "{}", world.story());
    }
}

#[test]
fn a_pod_stays_if_the_one_that_it_needs_lands_where_it_has_no_room() {
    let (mut cluster, types) = (steady(), catalog().types);
    vec![node("n", &types["large"]), node("busy", &types["large"]), node("idle", &types["small"])].add_to(&mut cluster);
    let app = pod("app-0").cpu(2500).near("cache", keys::HOSTNAME);
    let stay = [pod("big-0").cpu(4000).on("busy"), pod("little-0").on("idle")].map(|pod| pod.do_not_disrupt());
    vec![stay.to_vec(), vec![pod("cache-0").on("n"), app.on("n")]].add_to(&mut cluster);
    let mut world = World::eager(cluster);
    // Without its aim, the cache goes to the emptiest node.
    world.faults_mut().overlooks_every = 1;
    world.tell(Event::Drifted("n-claim".into(), Some(Drift { reason: "AMIDrift".into(), message: "old".into() })));
    world.run(10 * MINUTE);
    world.assert_settled(4);
    assert_eq!(world.pods_of("cache")[0].node.as_deref(), Some("idle"), "{}", world.story());
    assert!(world.evictions_of("app").is_empty(), "{}", world.story());
}
