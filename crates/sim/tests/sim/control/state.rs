//! The NodePoolState: what it may hold, and how large it gets.

use std::sync::Arc;

use serde_json::{Value, json};
use tenon_control::{Action, Config, Controller, Event, NodePoolState, Notice, Outcome, Steering};
use tenon_fixtures::{Fixture, NOW, catalog, cluster, node, pool};
use tenon_model::{BudgetSize, NodeClass, Object, Taint};
use tenon_sim::Incident;

use super::sparse_cluster;
use crate::world::{World, seconds};

/// Every field of version 1, with a step under way that drains `n0` of the sparse cluster.
fn stored() -> Value {
    let (earlier, amounts) = ("2026-01-05T11:59:30Z", json!({"cpu": 22_800, "memory": 4_831_838_208_u64, "pods": 36}));
    let back_off = json!({"failures": 1, "until": earlier});
    json!({
        "version": 1,
        "window": 2,
        "steps": {"n0-claim": {
            "node": "n0", "price": 360_000_000, "launches": [], "ceilings": [100_000_000],
            "moves": [["apps/web-0", "n3-claim"], ["apps/api-0", "n3-claim"], ["apps/job0-0", "n3-claim"]],
            "workloads": [1, 2, 3],
        }},
        "backOff": back_off,
        "unreadyPods": ["apps/gone"],
        "avoided": {"n1-claim": back_off},
        "evictions": [[earlier, 3]],
        "moves": {"1767704400": {"1": 2, "2": 1}},
        "history": {
            "since": "2026-01-04T12:00:00Z", "demand": amounts, "falls": [[earlier, {"cpu": 500, "pods": 1}]],
            "removal": {"at": earlier, "price": 360_000_000, "pods": 3},
            "lengthened": [earlier, 600], "relaunches": [earlier, 1000],
        },
        "launchBackOff": back_off,
        "allocatable": {"small": {"class": ["default", 0], "at": earlier, "amounts": {"cpu": 1900}}},
        "decisions": [{
            "at": earlier, "pool": "default", "node": "n0", "launches": [], "reason": "Underutilized", "pods": 3,
            "plannedSaving": 0.36, "why": "it is a quarter full",
        }],
    })
}

/// What a loop that starts from this state does and says within a minute, if only its writes of the state succeed.
fn resume(state: NodePoolState) -> (Vec<Action>, Vec<Notice>) {
    let (cluster, mut config) = (sparse_cluster(3), Config::default());
    config.steering = Steering::Off;
    let mut controller = Controller::new(config);
    let objects = (cluster.pools.values().cloned().map(Object::Pool))
        .chain([Object::NodeClass(NodeClass { name: "default".into(), ready: true, ..NodeClass::default() })])
        .chain(cluster.nodes().values().cloned().map(Object::Node))
        .chain(cluster.claims().values().cloned().map(Object::Claim))
        .chain(cluster.pods().cloned().map(Object::Pod));
    let start =
        [Event::Restored("default".into(), Box::new(state)), Event::Catalog(Arc::new(catalog())), Event::Synced];
    objects.map(Event::Applied).chain(start).for_each(|event| controller.handle(NOW, event));
    let mut actions = Vec::new();
    for now in [0, 1, 2, 60].map(|elapsed| NOW + seconds(elapsed)) {
        controller.advance(now);
        while let Some((ticket, action)) = controller.poll_action() {
            if matches!(action, Action::SaveState(..)) {
                controller.handle(now, Event::Finished(ticket, Outcome::Done(()).packed()));
            }
            actions.push(action);
        }
    }
    (actions, std::iter::from_fn(|| controller.poll_notice()).collect())
}

/// Without the counts that only served to lengthen the window, and with the column that the next write fills.
fn migrated(mut state: Value) -> Value {
    state["underWay"] = 0.into();
    state["history"].as_object_mut().unwrap().retain(|field, _| !["removal", "relaunches"].contains(&&**field));
    state
}

/// The JSON pointers of all numbers and strings.
fn leaves(value: &Value, path: &str) -> Vec<String> {
    match value {
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, value)| leaves(value, &format!("{path}/{key}"))).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(at, item)| leaves(item, &format!("{path}/{at}"))).collect()
        }
        _ => vec![path.to_owned()],
    }
}

#[test]
fn a_state_of_version_1_opens_whole_and_its_step_goes_on() {
    let state: NodePoolState = serde_json::from_value(stored()).unwrap();
    assert_eq!(serde_json::to_value(&state).unwrap(), migrated(stored()));
    let (actions, notices) = resume(state);
    let taints = |action: &Action| matches!(action, Action::EditNode(node, edit) if &*node.key.name == "n0" && edit.add_taints.contains(&Taint::disrupted()));
    assert!(actions.iter().any(taints) && notices.iter().all(|notice| !notice.warning), "{notices:#?}");
}

/// Release 0.1.0 wrote the file, while four steps drained nodes of the sparse cluster.
#[test]
fn a_wave_that_the_first_release_began_is_finished() {
    let stored: Value = serde_json::from_str(include_str!("../../data/mid-wave-0.1.0.json")).unwrap();
    let state: NodePoolState = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(serde_json::to_value(&state).unwrap(), migrated(stored));
    let mut world = World::new(sparse_cluster(6), catalog(), |_| {});
    world.undergo(Incident::StoreState("default".into(), Box::new(state)));
    world.restart();
    // No plan is made for the first five minutes, so only the recorded steps can remove nodes.
    world.run(280);
    assert!(
        world.said("Consolidating").is_empty() && world.notices().iter().all(|it| !it.warning),
        "{}",
        world.story()
    );
    assert!(["n2", "n4", "n7", "n10"].iter().all(|node| !world.has_node(node)), "{}", world.story());
    assert_eq!(world.churn(), [12, 0, 4]);
}

#[test]
fn a_state_of_another_version_keeps_its_steps_and_its_promises() {
    for version in [0, 2] {
        let mut other = stored();
        (other["version"], other["laterField"]) = (json!(version), json!({"x": 1}));
        let (actions, _) = resume(serde_json::from_value(other).unwrap());
        let saved = actions.iter().find_map(|action| match action {
            Action::SaveState(_, state) => serde_json::to_value(state).ok(),
            _ => None,
        });
        let saved = saved.unwrap();
        assert_eq!([&saved["version"], &saved["steps"]["n0-claim"]["node"]], [&json!(1), &json!("n0")]);
        assert_eq!([&saved["moves"], &saved["allocatable"]], [&stored()["moves"], &stored()["allocatable"]]);
    }
}

#[test]
fn no_stored_value_makes_the_loop_panic() {
    let times = [json!("9999-12-30T22:00:00Z"), json!("-009999-01-02T02:00:00Z")];
    let numbers = [json!(i64::MAX), json!(i64::MIN), json!(u32::MAX), json!(-1), json!(0), json!(1e300), json!("")];
    let (mut whole, at) = (migrated(stored()), "2026-01-05T11:00:00Z");
    let mut ranges = vec![json!([0.0, 0.0, 0.0]); 22];
    ranges[8] = json!([4.0, 90.0, 4.0]);
    whole["history"]["gaps"] =
        json!({"at": at, "ranges": ranges, "growth": 1.0, "launches": [1.0, 2.0], "shortage": at});
    whole["history"]["elastic"] = json!({"1": [at, 2]});
    whole["history"]["learned"] = json!({"windowSeconds": 300, "lifetimeSeconds": 60, "windows": [[300, 5]]});
    assert!(resume(serde_json::from_value(whole.clone()).unwrap()).1.iter().all(|notice| !notice.warning));
    for path in leaves(&whole, "") {
        for extreme in times.iter().chain(&numbers) {
            let mut state = whole.clone();
            let was_time = state.pointer(&path).and_then(Value::as_str).is_some_and(|text| text.ends_with('Z'));
            *state.pointer_mut(&path).unwrap() = extreme.clone();
            let Ok(state) = serde_json::from_value(state) else { continue };
            let (_, notices) = resume(state);
            assert!(!was_time || notices.iter().any(|notice| notice.reason == "StateIgnored"), "{path}: {extreme}");
        }
    }
    for hour in [i64::MAX, i64::MIN] {
        resume(serde_json::from_value(json!({"moves": {hour.to_string(): {"1": u32::MAX}}})).unwrap());
    }
}

/// In bytes, where every node may go at once and no step ends, since instances do not stop.
fn largest_state(nodes: usize) -> usize {
    let mut cluster = cluster![pool("default").budget(BudgetSize::Percent(100))];
    (0..nodes).for_each(|index| node(&format!("n{index}"), &catalog().types["large"]).add_to(&mut cluster));
    let mut world = World::eager(cluster);
    world.intercept(|action| matches!(action, Action::Terminate(_)).then_some(Outcome::Done(()).packed()));
    world.run(70);
    let size = |(_, action)| match action {
        Action::SaveState(_, state) => serde_json::to_string(&state).unwrap().len(),
        _ => 0,
    };
    world.actions().into_iter().map(size).max().unwrap()
}

#[test]
fn the_state_stops_growing_with_the_pool() {
    let [some, many] = [260, 400].map(largest_state);
    assert!(some > 50_000 && many < some + some / 20, "{some} and {many} bytes");
}
