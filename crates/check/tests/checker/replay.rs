use std::sync::Arc;

use tenon_check::{Refusal, Replay};
use tenon_fixtures::{Size, random_scenario};
use tenon_model::{Cluster, Kind, Node, Object, Pod, Taint, keys};

fn all_refusals(replay: &Replay, cluster: &Cluster) -> Vec<Vec<Refusal>> {
    let nodes = || cluster.nodes().keys().map(|name| &**name).chain(["twin"]);
    cluster.pods().flat_map(|pod| nodes().map(|node| replay.refusals(pod, node))).collect()
}

#[test]
fn edits_equal_a_fresh_replay_and_roll_back() {
    let mut compared = 0;
    for seed in 0..60 {
        let cluster = random_scenario(seed, Size::SMALL).cluster;
        let is_plain = |pod: &&Arc<Pod>| pod.node.is_some() && pod.is_active() && !pod.is_node_bound();
        let Some(pod) = cluster.pods().filter(is_plain).find(|pod| pod.defect.is_none()) else { continue };
        let old = &cluster.nodes()[pod.node.as_ref().unwrap()];
        let (allocatable, mut labels) = (old.allocatable.clone(), old.labels.clone());
        labels.insert(keys::HOSTNAME, "twin");
        let twin = Node { name: "twin".into(), labels, allocatable, ready: true, ..Node::default() };

        let mut replay = Replay::new(&cluster);
        let (start, before) = (replay.checkpoint(), all_refusals(&replay, &cluster));
        assert!(replay.launch(twin.clone()) && !replay.launch(twin.clone()));
        assert!(replay.taint(&old.name, Taint::disrupted()) && replay.evict(&pod.key, &old.name));
        assert!(replay.bind(&pod.key, "twin") && replay.remove(&old.name) && !replay.remove(&old.name));

        let mut edited = cluster.clone();
        edited.remove(Kind::Node, &Object::Node(old.clone()).id().1);
        edited.apply(Object::Node(Arc::new(twin)));
        edited.apply(Object::Pod(Arc::new(Pod { node: Some("twin".into()), ..Pod::clone(pod) })));
        assert_eq!(all_refusals(&replay, &cluster), all_refusals(&Replay::new(&edited), &cluster), "seed {seed}");

        replay.rollback(start);
        assert_eq!(all_refusals(&replay, &cluster), before, "seed {seed}");
        compared += 1;
    }
    assert!(compared > 30);
}
