//! Tenon consolidates while a Karpenter launches, terminates and drifts.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_testbed::manifests::{self, DISRUPTED, DRAINING, LARGE, MEDIUM, SMALL, Size, TYPE_LABEL};
use tenon_testbed::paths::{CLAIMS, NODES, POOLS};
use tenon_testbed::{
    Delays, Karpenter, USER, World, has_taint, is_condition_true, is_terminating, label, name_of, names, path_of,
};

const OURS: &str = "ours";
const THEIRS: &str = "theirs";
const NODE_BUDGET: usize = 2;
const HASH: &str = "karpenter.sh/nodepool-hash";

/// A pool that Karpenter does not consolidate, with a Deployment of its name spread over its nodes.
fn add_pool(world: &World, name: &str, size: Size, nodes: usize, replicas: usize) {
    let pool = world.create(&manifests::calm_pool(name, json!({})));
    (1..=nodes).for_each(|number| world.add_node(&format!("{name}-{number}"), size, &pool));
    world.deploy(&manifests::tenant(name, replicas));
}

/// Karpenter has taken in the fleet once it has stamped it.
fn run_karpenter(world: &World) -> Karpenter {
    let karpenter = world.run_karpenter();
    let is_stamped = |object: &Value| object["metadata"]["annotations"][HASH].is_string();
    world.wait_until("Karpenter is at work", || [POOLS, CLAIMS].iter().all(|it| world.list(it).iter().all(is_stamped)));
    karpenter
}

fn entrust(world: &World) -> Value {
    world.create(&manifests::policy(json!({"nodePools": [OURS]})))
}

fn sizes(world: &World, pool: &str) -> Vec<String> {
    world.of_pool(NODES, pool).iter().map(|node| label(node, TYPE_LABEL).to_owned()).collect()
}

/// Waits for `done`, and fails if the two together pass a budget or work on one node. Gives the claims that it saw.
fn watch_until(world: &World, what: &str, done: impl Fn() -> bool) -> BTreeSet<String> {
    let mut seen = BTreeSet::new();
    world.wait_until(what, || {
        for pool in [OURS, THEIRS] {
            let (nodes, claims) = (world.of_pool(NODES, pool), world.of_pool(CLAIMS, pool));
            let is_leaving = |node: &&Value| [DRAINING, DISRUPTED].iter().any(|key| has_taint(node, key));
            let leaving: Vec<_> = nodes.iter().filter(is_leaving).collect();
            assert!(leaving.len() <= NODE_BUDGET, "{} nodes of {pool} are disrupted at once", leaving.len());
            for node in leaving.iter().filter(|node| has_taint(node, DRAINING) && has_taint(node, DISRUPTED)) {
                let claim = claims.iter().find(|claim| claim["status"]["providerID"] == node["spec"]["providerID"]);
                assert!(claim.is_none_or(is_terminating), "both work on {}", name_of(node));
            }
            seen.extend(claims.iter().map(name_of));
        }
        done()
    });
    seen
}

#[test]
fn karpenter_launches_what_tenon_plans_and_another_pool_is_only_observed() {
    let world = World::beside_karpenter(Delays::default());
    [OURS, THEIRS].into_iter().for_each(|pool| add_pool(&world, pool, LARGE, 4, 12));
    let _karpenter = run_karpenter(&world);
    entrust(&world);
    let tenon = world.run_tenon(&[]);

    let is_done = || sizes(&world, OURS) == [MEDIUM.name] && world.serving(OURS).len() == 12;
    let claims = watch_until(&world, "one medium node has replaced the large ones", is_done);

    assert_eq!((claims.len(), world.count_changes("create nodeclaims")), (9, 1), "{claims:?}");
    assert_eq!((world.evictions_of(OURS), sizes(&world, THEIRS).len()), (12, 4));
    let saving = || tenon.metric(&["tenon_observed_saving_dollars_per_hour", THEIRS]);
    world.wait_until("the other pool's saving shows", || saving().is_some_and(|it| (it - 3.3).abs() < 1e-6));
    assert_untouched(&world, THEIRS);
    world.stop_and_check_tidy(tenon);
}

#[test]
fn while_karpenter_rolls_both_pools_no_budget_is_passed_and_no_node_is_launched_twice() {
    let world = World::beside_karpenter(Delays { pod_start: Duration::from_secs(1), ..Delays::default() });
    for pool in [OURS, THEIRS] {
        add_pool(&world, pool, MEDIUM, 5, 30);
        world.create(&manifests::disruption_budget(pool, 3));
    }
    let _karpenter = run_karpenter(&world);
    entrust(&world);
    let tenon = world.run_tenon(&[]);
    watch_until(&world, "Tenon drains", || world.list(NODES).iter().any(|node| has_taint(node, DRAINING)));

    let old = world.list(CLAIMS);
    for pool in [OURS, THEIRS] {
        let edit = json!({"spec": {"template": {"metadata": {"labels": {"example.com/image": "new"}}}}});
        world.patch(&format!("{POOLS}/{pool}"), &edit);
    }
    let is_rolled = || {
        world.list(CLAIMS).iter().all(|claim| !names(&old).contains(&&*name_of(claim)))
            && [OURS, THEIRS].iter().all(|pool| world.serving(pool).len() == 30)
    };
    let seen = watch_until(&world, "every node is new", is_rolled);

    let launched =
        |pool| seen.iter().filter(|name| name.starts_with(pool) && !names(&old).contains(&name.as_str())).count();
    println!("launched: {} and {}", launched(OURS), launched(THEIRS));
    assert!(launched(OURS) <= 5, "more launches than drifted nodes: {seen:?}");
    assert_untouched(&world, THEIRS);
    world.stop_and_check_tidy(tenon);
}

#[test]
fn undoing_either_edit_hands_the_pool_back_in_the_middle_of_a_step() {
    let world = World::beside_karpenter(Delays { node_boot: Duration::from_secs(8), ..Delays::default() });
    add_pool(&world, OURS, LARGE, 1, 12);
    let _karpenter = run_karpenter(&world);
    let policy = entrust(&world);
    let tenon = world.run_tenon(&[]);
    // Karpenter copies a claim's annotations to its node.
    let is_left_alone = || world.marks(&[NODES]).iter().all(|mark| world.marks(&[CLAIMS]).contains(mark));

    // KWOK would leave the Node of a claim that goes before it has registered.
    let registered = || world.list(CLAIMS).iter().filter(|claim| is_condition_true(claim, "Registered")).count();
    world.wait_until("a replacement boots", || registered() == 2);
    world.delete(&path_of(&policy));
    world.wait_until("the replacement is gone", || names(&world.list(CLAIMS)) == ["ours-1"] && is_left_alone());
    assert_eq!(world.evictions_of(OURS), 0);

    let budget = world.create(&manifests::disruption_budget(OURS, 1));
    entrust(&world);
    world.wait_until("some pods have moved", || world.evictions_of(OURS) >= 2);
    world.patch(&format!("{POOLS}/{OURS}"), &json!({"spec": {"disruption": {"consolidateAfter": "1h"}}}));
    world.wait_until("nothing of Tenon's is left", is_left_alone);
    world.delete(&path_of(&budget));
    world.wait_until("every replica serves", || world.serving(OURS).len() == 12);

    let nodes = world.list(NODES);
    assert!(world.evictions_of(OURS) < 12 && nodes.len() == 2, "{nodes:?}");
    assert!(nodes.iter().all(|node| node["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"].is_null()));
    world.stop_and_check_tidy(tenon);
}

#[test]
fn a_claim_that_fails_to_launch_does_not_freeze_karpenter() {
    let world = World::beside_karpenter(Delays::default());
    add_pool(&world, OURS, LARGE, 1, 12);
    world.create(&manifests::calm_pool(THEIRS, json!({})));
    let _karpenter = run_karpenter(&world);
    let mut types = manifests::instance_types();
    (types[1]["name"], types[1]["offerings"][0]["Price"]) = ("unknown-to-karpenter".into(), 0.01.into());
    fs::write(world.folder().join("wrong-types.json"), types.to_string()).unwrap();
    entrust(&world);
    let tenon = world.run_tenon(&["--instance-types=wrong-types.json"]);

    world.wait_for_log("Karpenter could not launch it", 0);
    world.deploy(&manifests::tenant(THEIRS, 2));

    assert_eq!(world.serving(OURS).len(), 12);
    world.stop(tenon);
}

#[test]
fn prices_and_stock_come_from_the_metrics_of_karpenters_pod() {
    let world = World::beside_karpenter(Delays::default());
    add_pool(&world, OURS, LARGE, 1, 2);
    let quote = |(size, available, price): (Size, u8, f64)| {
        let labels = format!(r#"{{capacity_type="on-demand",instance_type="{}",zone="zone-a"}}"#, size.name);
        let series = "karpenter_cloudprovider_instance_type_offering";
        format!("{series}_available{labels} {available}\n{series}_price_estimate{labels} {price}\n")
    };
    let port = serve([(SMALL, 0, 0.01), (MEDIUM, 1, 0.125), (LARGE, 1, 0.9)].map(quote).concat());
    let mut pod = manifests::replica_pod("kube-system", "karpenter-0");
    pod["metadata"]["labels"] = json!({"app.kubernetes.io/name": "karpenter"});
    pod["spec"]["containers"][0]["ports"] = json!([{"name": "http-metrics", "containerPort": port}]);
    pod["status"] = json!({"phase": "Running", "podIP": "127.0.0.1"});
    world.create_with_status(&pod);
    let _karpenter = run_karpenter(&world);
    entrust(&world);
    let tenon = world.run_tenon(&[]);

    world.wait_until("the cheapest type in stock has replaced the node", || world.fleet() == [MEDIUM.name]);

    world.wait_until("it counts at its quote", || tenon.metric(&["tenon_cost_dollars_per_hour"]) == Some(0.125));
    world.stop(tenon);
}

/// Answers every request to the port that it returns with this page.
fn serve(page: String) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{page}", page.len());
        }
    });
    port
}

#[test]
fn where_tenon_may_make_no_claims_it_says_so_and_only_removes_nodes() {
    let world = World::beside_karpenter(Delays::default());
    add_pool(&world, OURS, LARGE, 3, 12);
    let is_tenon = format!("request.userInfo.username == '{USER}'");
    manifests::prohibition("managed", "CREATE", "nodeclaims", &is_tenon).iter().for_each(|it| drop(world.create(it)));
    let trial = manifests::settled_claim("trial", MEDIUM, &world.list(POOLS)[0]);
    let refusal = || world.call_as(USER, "POST", &format!("{CLAIMS}?dryRun=All"), &trial).err();
    world.wait_until("claims are refused", || refusal().is_some_and(|it| it.message.contains("managed")));
    let _karpenter = run_karpenter(&world);
    entrust(&world);
    let tenon = world.run_tenon(&[]);

    watch_until(&world, "one node is left", || world.fleet() == [LARGE.name] && world.serving(OURS).len() == 12);

    assert!(world.has_logged(&["Tenon may not make its NodeClaims"]));
    world.stop_and_check_tidy(tenon);
}

fn assert_untouched(world: &World, pool: &str) {
    let (changes, is_tenons_own) =
        (world.changes(), |it: &str| it.contains(" events ") || it.contains(" nodepoolstates "));
    let touches: Vec<_> = changes.iter().filter(|it| it.contains(pool) && !is_tenons_own(it)).collect();
    assert!(touches.is_empty(), "{touches:?}");
}
