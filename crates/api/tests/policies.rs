//! NodePoolPolicies and inline settings: spelling, faults, the last valid spec and the status.

use std::sync::Arc;

use serde_json::{Value, json};
use tenon_api::{Input, Loaded, RESOURCES, StoredPolicy, redact, setting};
use tenon_model::{
    Amount, Cluster, Headroom, Kind, LabelSelector, Margin, Mode, Money, NodePool, Object, Protection, Settings,
    SettingsPatch, SignedDuration, WorkloadRule,
};

const THEN: &str = "2026-01-01T00:00:00Z";
const NOW: &str = "2026-02-02T00:00:00Z";

fn load(text: &str) -> Result<Loaded, String> {
    let mut input = Input::default();
    input.add_text("in", text).and_then(|()| input.finish()).map_err(|error| error.to_string())
}

fn manifest(spec: &str) -> String {
    format!("apiVersion: tenon.sh/v1alpha1\nkind: NodePoolPolicy\nmetadata: {{name: p}}\nspec: {{{spec}}}")
}

fn stated(spec: &str) -> SettingsPatch {
    let loaded = load(&manifest(spec)).unwrap();
    assert_eq!(loaded.warnings, [""; 0]);
    loaded.cluster.policies["p"].settings.clone()
}

fn applied(name: &str, spec: Value, status: Value) -> String {
    let metadata = json!({"name": name, "uid": "1", "generation": 7});
    json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "NodePoolPolicy", "metadata": metadata, "spec": spec, "status": status})
        .to_string()
}

/// The status that the first of these policies is due, in a cluster with the pools `a` and `b`.
fn status_of(policies: &[&str], overrides: &str, now: &str) -> Option<Value> {
    let policies: Vec<_> = policies.iter().map(|json| StoredPolicy::read(json, None).unwrap()).collect();
    let pools = ["a", "b"].map(|name| Object::Pool(Arc::new(NodePool { name: name.into(), ..NodePool::default() })));
    let mut cluster = Cluster::from_iter(pools);
    cluster.policies.extend(policies.iter().map(|policy| (policy.in_force().name.clone(), policy.in_force().clone())));
    policies[0].status_update(&cluster, &setting::inline(overrides).unwrap(), now.parse().unwrap())
}

#[test]
fn every_setting_reads_the_same_bare_quoted_and_inline() {
    let headroom = [("cpu".into(), Margin::Share(0.05)), ("memory".into(), Margin::Absolute(2 << 30))];
    let expected = SettingsPatch {
        mode: Some(Mode::Observe),
        eviction_cost: Some(Money(10_000_000)),
        launch_cost: Some(Money(2_000_000_000)),
        node_cost: Some(Money(500_000_000)),
        payback: Some(SignedDuration::from_mins(90)),
        min_saving: Some(0.075),
        stabilization_window: Some(SignedDuration::ZERO),
        min_node_lifetime: Some(SignedDuration::from_mins(1)),
        max_evictions_per_minute: Some(Amount::Pods(30)),
        max_moves_per_replica_per_day: Some(1),
        max_launches_per_day: Some(4),
        wait_cost: Some(Money(500_000_000)),
        start_before_stop: Some(true),
        job_drift_timeout: Some(SignedDuration::from_hours(6)),
        spread_cost: Some(Money(20_000_000)),
        headroom: Some(Headroom(headroom.into())),
    };
    let quoted = "mode: Observe, evictionCost: '0.01', launchCost: '2', nodeCost: '.5', payback: 1.5h, minSaving: 7.5%,
        stabilizationWindow: '0', minNodeLifetime: 60s, maxEvictionsPerMinute: '30', maxMovesPerReplicaPerDay: '1',
        waitCost: '.5', maxLaunchesPerDay: '4',
        startBeforeStop: 'true', jobDriftTimeout: 6h, spreadCost: '0.02', headroom: {perNode: {cpu: '5%', memory: 2Gi}}";
    assert_eq!(stated(quoted), expected);
    assert_eq!(stated(&quoted.replace('\'', "")), expected);

    let spelled = setting::spell(&Cluster::default().settings("any", &expected));
    let row = spelled.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",");
    assert!(
        row.contains("minSaving=7.5%,stabilizationWindow=0s") && row.ends_with("headroom=cpu=5%,memory=2Gi"),
        "{row}"
    );
    assert_eq!(setting::inline(&row), Ok(expected));
}

#[test]
fn a_rule_for_workloads_has_its_conditions_and_what_it_sets() {
    let rules = "workloads: [{namespaces: [db], namespaceSelector: {matchLabels: {tier: 1}}, ownerKinds: [Rollout],
        selector: {matchLabels: {app: pg}}, evictionCost: 2, protection: DoNotConsolidate}, {protection: SafeToEvict}]";
    let first = WorkloadRule {
        namespaces: vec!["db".into()],
        namespace_selector: LabelSelector::exact([("tier", "1")]),
        selector: LabelSelector::exact([("app", "pg")]),
        owner_kinds: vec!["Rollout".into()],
        eviction_cost: Some(Money::from_dollars(2.0)),
        protection: Some(Protection::NotSafeToEvict),
    };
    let second = WorkloadRule { protection: Some(Protection::SafeToEvict), ..WorkloadRule::default() };
    assert_eq!(load(&manifest(rules)).unwrap().cluster.policies["p"].workloads, [first, second]);
}

#[test]
fn only_an_empty_per_node_lifts_a_wider_policys_headroom() {
    assert_eq!(stated("headroom: {perNode: {}}").headroom, Some(Headroom::default()));
    assert_eq!(stated("headroom: {}, payback: null, nodePools: null"), SettingsPatch::default());
}

#[test]
fn a_fault_in_a_manifest_names_object_field_and_cause() {
    for (spec, fault) in [
        ("evictionCost: -1", "evictionCost: \"-1\" is not dollars from 0"),
        ("nodeCost: [1]", "nodeCost: invalid type: sequence, expected a number or string"),
        ("payback: 0s", "payback: \"0s\" is not above zero"),
        ("payback: 1d", "payback: \"1d\" is not a duration"),
        ("minSaving: 101%", "minSaving: \"101%\" is not 0 or a percentage"),
        ("stabilizationWindow: -5m", "stabilizationWindow: \"-5m\" is negative"),
        ("stabilizationWindow: 300", "stabilizationWindow: \"300\" is not a duration"),
        ("maxMovesPerReplicaPerDay: 0.5", "maxMovesPerReplicaPerDay: \"0.5\" is not a whole number"),
        ("startBeforeStop: maybe", "startBeforeStop: \"maybe\" is not true or false"),
        ("jobDriftTimeout: 1d", "jobDriftTimeout: \"1d\" is not a duration"),
        ("workloads: {protection: SafeToEvict}", "workloads: expected a list such as"),
        ("workloads: [{namespaces: [db]}]", "workloads[0]: sets nothing"),
        ("workloads: [{namespace: db, evictionCost: 1}]", "workloads[0].namespace: not one of namespaces, "),
        (
            "workloads: [{namespaces: [team-*]}]",
            "workloads[0].namespaces[0]: \"team-*\" is not the name of a namespace",
        ),
        ("workloads: [{selector: {app: web}}]", "workloads[0].selector.app: not one of matchLabels, matchExpressions"),
        (
            "workloads: [{selector: {matchExpressions: [{key: a, operator: Is}]}}]",
            "workloads[0].selector.matchExpressions[0].operator: \"Is\" is not one of In, ",
        ),
        (
            "workloads: [{selector: {matchLabels: {app: web-*}}}]",
            "workloads[0].selector: app: \"web-*\" is not the value",
        ),
        ("workloads: [{selector: {matchLabels: {app=web}}}]", "workloads[0].selector: \"app=web\" is not the key"),
        (
            "workloads: [{selector: {matchExpressions: [{key: a, operator: Exists, values: [b]}]}}]",
            "workloads[0].selector: a: Exists takes no values",
        ),
        ("workloads: [{ownerKinds: [jobs]}]", "workloads[0].ownerKinds[0]: \"jobs\" is spelled Job"),
        ("workloads: [{ownerKinds: [DaemonSet]}]", "workloads[0].ownerKinds[0]: the pods of a DaemonSet go with"),
        ("workloads: [{evictionCost: lots}]", "workloads[0].evictionCost: \"lots\" is not dollars"),
        ("workloads: [{protection: true}]", "workloads[0].protection: \"true\" is not one of DoNotDisrupt, "),
        ("nodePools: [a, '']", "nodePools[1]: missing"),
        ("headroom: 5%", "headroom: expected an object such as {perNode: {cpu: 5%}}"),
        ("headroom: {perNode: 5%}", "headroom.perNode: expected an object"),
        ("headroom: {perNode: {cpu: 95%}}", "headroom.perNode.cpu: \"95%\" is not a percentage from 0% to 50%"),
        ("headroom: {perNode: {cpu: 500}}", "headroom.perNode.cpu: \"500\" is not from 1m to 32"),
        ("headroom: {perNode: {cpu: -1}}", "headroom.perNode.cpu: \"-1\" is negative"),
        ("headroom: {perNode: {memory: 512m}}", "headroom.perNode.memory: \"512m\" is not from 1Mi to 256Gi"),
        ("headroom: {perNode: {mem: 1Gi}}", "headroom.perNode.mem: not one of cpu, memory"),
    ] {
        let error = load(&manifest(spec)).unwrap_err();
        assert!(error.starts_with(&format!("in: NodePoolPolicy p: spec.{fault}")), "{error}");
    }
}

#[test]
fn an_unknown_field_is_pointed_out_with_what_it_resembles() {
    let warnings = load(&manifest("stabilisationWindow: 1m, colour: red, headroom: {cpu: 5%}")).unwrap().warnings;
    let warning =
        |field, hint| format!("in: NodePoolPolicy p: spec.{field}: not a setting of this version{hint}; it is ignored");
    let expected = [
        warning("colour", ""),
        warning("headroom.cpu", " (amounts go under headroom.perNode)"),
        warning("stabilisationWindow", " (did you mean stabilizationWindow?)"),
    ];
    assert_eq!(warnings, expected);
}

#[test]
fn inline_settings_take_flag_names_and_refuse_what_is_unclear() {
    let patch = setting::inline("headroom=5%, start-before-stop=true").unwrap();
    assert_eq!((patch.headroom, patch.start_before_stop), (Some(Headroom::share(0.05)), Some(true)));
    for (text, cause) in [
        ("paybak=1h", "paybak: not a setting (did you mean payback?)"),
        ("payback=1h,payback=2h", "payback: is given twice"),
        ("headroom=cpu=1,cpu=2", "headroom: cpu: is given twice"),
        ("headroom=5", "headroom: \"5\" is not a percentage such as 5% or a list such as cpu=5%,memory=2Gi"),
        ("evictionCost=0,05", "\"05\" is not a setting and its value, such as payback=8h"),
    ] {
        assert_eq!(setting::inline(text), Err(cause.into()));
    }
}

#[test]
fn the_status_shows_pools_and_settings_and_is_due_only_when_it_changes() {
    let spec = json!({"nodePools": ["a", "b", "typo"], "evictionCost": 0.2});
    let other = applied("first", json!({"nodePools": ["b"], "payback": "1h"}), Value::Null);
    let status = status_of(&[&applied("p", spec.clone(), Value::Null), &other], "mode=Observe", THEN).unwrap();

    assert_eq!((&status["nodePools"], &status["unknownNodePools"]), (&json!(["a", "b"]), &json!(["typo"])));
    let settings = json!({
        "mode": "Observe", "evictionCost": "0.2", "launchCost": "0.05", "nodeCost": "0", "payback": "24h",
        "minSaving": "5%", "stabilizationWindow": "5m", "minNodeLifetime": "10m", "maxEvictionsPerMinute": "10%",
        "waitCost": "0.01", "startBeforeStop": false, "lastReplicaStartsFirst": true,
        "jobDriftTimeout": "24h", "spreadCost": "0.01", "headroom": {"perNode": {}},
    });
    assert_eq!(status["settings"], settings);
    assert_eq!(status["exceptions"], json!([{"nodePool": "b", "settings": {"payback": "1h"}}]));
    let ready = json!({
        "type": "Ready", "status": "True", "reason": "InForce", "message": "no NodePool is named typo",
        "lastTransitionTime": THEN, "observedGeneration": 7,
    });
    assert_eq!((&status["conditions"][1], &status["observedGeneration"]), (&ready, &json!(7)));

    let written = applied("p", spec, status);
    assert_eq!(status_of(&[&written, &other], "mode=Observe", NOW), None);
    assert_eq!(status_of(&[&written], "mode=Observe", NOW).unwrap()["conditions"][1], ready);
}

#[test]
fn a_misspelt_condition_leaves_the_last_rules_in_force_rather_than_select_every_pod() {
    let spec = |field: &str| json!({"workloads": [{field: ["ci"], "protection": "SafeToEvict", "evictionCost": 0.5}]});
    let first = status_of(&[&applied("p", spec("namespaces"), Value::Null)], "nodeCost=0", THEN).unwrap();
    let second = applied("p", spec("namespace"), first);
    let status = status_of(&[&second], "nodeCost=0", NOW).unwrap();
    assert_eq!(status["workloadRules"], json!(["evictionCost: 0.5, protection: SafeToEvict"]));
    assert_eq!(status["conditions"][0]["reason"], "InvalidSpec");
    assert_eq!(load(&second).unwrap().cluster.policies["p"].workloads[0].namespaces, ["ci".into()]);
}

#[test]
fn an_invalid_policy_leaves_the_last_valid_spec_in_force_in_its_status_and_in_a_snapshot() {
    let (valid, invalid) = (json!({"nodePools": ["a"], "mode": "Observe"}), json!({"payback": "1d"}));
    let first = applied("p", valid.clone(), Value::Null);
    let second = applied("p", invalid.clone(), status_of(&[&first], "nodeCost=0", THEN).unwrap());

    let status = status_of(&[&second], "nodeCost=0", NOW).unwrap();
    let message =
        "spec.payback: \"1d\" is not a duration such as 30s, 10m or 1h30m; the last valid spec stays in force";
    for condition in status["conditions"].as_array().unwrap() {
        assert_eq!(["status", "message", "lastTransitionTime"].map(|field| &condition[field]), ["False", message, NOW]);
    }
    assert_eq!((&status["lastValidSpec"], &status["nodePools"]), (&valid, &json!(["a"])));

    let resource = RESOURCES.iter().find(|resource| resource.kind == Kind::Policy).unwrap();
    let dump = load(&redact(resource, &applied("p", invalid, status)).unwrap()).unwrap();
    assert_eq!(dump.warnings, [format!("in: NodePoolPolicy p: {message}")]);
    let modes = ["a", "b"].map(|pool| dump.cluster.settings(pool, &SettingsPatch::default()).mode);
    assert_eq!(modes, [Mode::Observe, Mode::Active]);
}

#[test]
fn a_valid_spec_counts_before_its_status_is_written_but_not_for_another_policy_of_its_name() {
    let earlier = StoredPolicy::read(&applied("p", json!({"mode": "Observe"}), Value::Null), None).unwrap();
    let invalid = applied("p", json!({"payback": "1d"}), Value::Null);
    let mode = |json: &str| StoredPolicy::read(json, Some(&earlier)).unwrap().in_force().settings.mode;
    assert_eq!(mode(&invalid), Some(Mode::Observe));
    assert_eq!(mode(&invalid.replace(r#""uid":"1""#, r#""uid":"2""#)), None);
}

#[test]
fn a_policy_that_was_never_valid_has_no_effect() {
    let policy = applied("p", json!({"mode": "Observe", "payback": "1d"}), Value::Null);
    let dump = load(&policy).unwrap();
    assert!(dump.warnings[0].ends_with("the policy has no effect"));
    assert_eq!(dump.cluster.settings("a", &SettingsPatch::default()), Settings::default());
    let status = status_of(&[&policy], "nodeCost=0", NOW).unwrap();
    assert_eq!((&status["nodePools"], status.get("settings"), status.get("lastValidSpec")), (&json!([]), None, None));
}

#[test]
fn limits_add_up_over_what_runs_and_one_missing_limit_means_none() {
    let limits = |spec: &str| {
        let loaded = load(&format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: p}}\nspec: {{{spec}}}")).unwrap();
        let limits = &loaded.cluster.pods().next().unwrap().shape.limits;
        (limits.cpu, limits.memory)
    };
    let containers = "containers: [{resources: {limits: {cpu: 1, memory: 1k}}}, {resources: {limits: {cpu: 2}}}]";
    assert_eq!(limits(containers), (3000, 0));
    let init = "initContainers: [{name: setup}, {restartPolicy: Always, resources: {limits: {cpu: 100m}}}]";
    assert_eq!(limits(&format!("{containers}, {init}, overhead: {{cpu: 10m, memory: 5}}")), (3110, 0));
    assert_eq!(limits(&format!("{containers}, resources: {{limits: {{memory: 2k}}}}")), (3000, 2000));
}
