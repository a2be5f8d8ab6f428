use tenon_fixtures::{Fixture, PodBuilder, ZONES, catalog, key, minutes_ago, node, pod};
use tenon_model::{Object, keys};

use super::*;
use crate::peers::peers;
use crate::testing::{Others, machine, pass, said, sent, view_of};

/// Nodes of two CPUs, each in its zone and younger than the one before.
fn nodes(zones: &[usize]) -> Vec<Object> {
    let all = zones.iter().enumerate().flat_map(|(at, zone)| {
        let mut objects = node(&format!("n{at}"), &catalog().types["small"]).zone(ZONES[*zone]).objects();
        for object in &mut objects {
            if let Object::Claim(claim) = object {
                std::sync::Arc::make_mut(claim).created_at = Some(minutes_ago(100 - at as i64));
            }
        }
        objects
    });
    all.collect()
}

/// One replica of `web` for each of these nodes.
fn replicas(template: PodBuilder, nodes: &[usize]) -> Vec<Object> {
    let pods = template.cpu(400).deployed().replicas(nodes.len()).into_iter().zip(nodes);
    pods.flat_map(|(pod, node)| pod.on(&format!("n{node}")).objects()).collect()
}

/// The owner after its first review, once `web` has been scaled.
fn reviewed(objects: impl IntoIterator<Item = Vec<Object>>) -> (Shedding, Others) {
    let (mut shedding, mut others) = (Shedding::default(), Others::around(view_of(objects)));
    others.demand.observe_scale(&key("web"), 2, others.view.now());
    shedding.note_change();
    shedding.tend(peers!(others, shedding));
    (shedding, others)
}

/// The pods that are given a rank, the first to go first.
fn ranked(others: &mut Others) -> Vec<String> {
    let rank = |action| match action {
        Action::Rank(pod, Some(rank)) => Some((rank, pod.key.name.to_string())),
        _ => None,
    };
    sent(&mut others.out).into_iter().filter_map(rank).collect::<BTreeSet<_>>().into_iter().map(|it| it.1).collect()
}

#[test]
fn the_newest_nodes_pods_go_first_and_two_nodes_keep_a_replica() {
    let (_, mut others) = reviewed([nodes(&[0; 4]), replicas(pod("web"), &[0, 1, 2, 3, 3])]);
    assert_eq!(ranked(&mut others), ["web-3", "web-4", "web-2"]);
}

#[test]
fn a_node_of_steady_pods_is_left_out() {
    let steady = pod("db").cpu(100).deployed().on("n3").replicas(3).objects();
    let (_, mut others) = reviewed([nodes(&[0; 4]), replicas(pod("web"), &[0, 1, 2, 3]), steady]);
    assert_eq!(ranked(&mut others), ["web-2", "web-1"]);
}

#[test]
fn no_rank_strips_a_zone() {
    let spread = replicas(pod("web").spread(keys::ZONE, 1), &[0, 0, 1, 1, 2, 2]);
    assert_eq!(ranked(&mut reviewed([nodes(&[0, 1, 2]), spread]).1), ["web-4", "web-2", "web-0", "web-1"]);
    let unstated = replicas(pod("web"), &[0, 1, 2]);
    assert_eq!(ranked(&mut reviewed([nodes(&[0, 0, 1]), unstated]).1), ["web-1"]);
}

#[test]
fn a_workload_whose_user_sets_a_cost_gets_none() {
    let mut pods = replicas(pod("web"), &[0, 1, 2, 2]);
    if let Object::Pod(pod) = &mut pods[0] {
        std::sync::Arc::make_mut(pod).deletion_cost = Some(0);
    }
    assert_eq!(ranked(&mut reviewed([nodes(&[0; 3]), pods]).1), [""; 0]);
}

#[test]
fn new_pods_avoid_the_newest_nodes_as_far_as_the_others_have_room() {
    let (_, others) = reviewed([nodes(&[0; 4]), replicas(pod("web"), &[0, 0, 0, 0, 0, 1, 2, 3])]);
    assert_eq!(
        ["n0", "n1", "n2", "n3"].map(|node| others.fleet.is_surplus(&machine(node))),
        [false, false, true, true]
    );
}

#[test]
fn no_node_is_avoided_where_that_could_gather_pods_that_the_webhook_never_sees() {
    let is_avoided = |hosts: &[&str]| {
        let dns = pod("kube-system/dns").cpu(10).replicas(hosts.len()).into_iter().zip(hosts);
        let dns = dns.flat_map(|(pod, host)| pod.on(host).objects()).collect();
        reviewed([nodes(&[0; 4]), replicas(pod("web"), &[0, 0, 0, 0, 1, 2, 3]), dns]).1.fleet.is_surplus(&machine("n3"))
    };
    assert_eq!([is_avoided(&["n0"]), is_avoided(&["n0", "n1"])], [true, false]);
}

#[test]
fn a_refused_write_is_reported_and_waited_out() {
    let (mut shedding, mut others) = reviewed([nodes(&[0; 3]), replicas(pod("web"), &[0, 1, 2])]);
    assert_eq!(ranked(&mut others), ["web-2"]);
    for wait in [10, 20] {
        shedding.finish(&mut others.out, &key("web-2"), &Outcome::Refused("a policy".into()), others.view.now());
        assert_eq!(said(&mut others.out), ["NotRanked"]);
        let mut waited = 0;
        while ranked(&mut others).is_empty() {
            pass(&mut others.view, 10);
            waited += 10;
            shedding.tend(peers!(others, shedding));
        }
        assert_eq!(waited, wait);
    }
}
