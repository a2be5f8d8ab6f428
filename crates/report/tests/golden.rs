//! The reports of hand-made plans. `UPDATE_GOLDEN=1 cargo test -p tenon-report` rewrites the files in `golden/`.

use std::path::Path;
use std::{env, fs};

use tenon_explain::{Busiest, Exposure, Gap, Gathering, Risks, Shift, ZoneLoss};
use tenon_model::{
    BufferRoom, Change, Cost, Crowding, DisruptionReason, Drain, HeadroomCost, Hold, Kept, KeptReason, Key, Labels,
    Launch, LaunchOption, Leaving, Load, Money, Move, NodeLoad, Plan, Price, Resources, Retirement, RetirementCause,
    Step, Unschedulable,
};

#[test]
fn a_small_plan_names_everything() {
    assert_golden("small.txt", &plain(&small()));
    assert_golden("small.json", &json(&small()));
}

#[test]
fn a_large_plan_fits_a_page() {
    assert_golden("large.txt", &plain(&large()));
}

#[test]
fn risks_name_a_few_of_each_kind_and_the_largest_zones() {
    let names = |count: usize| Vec::from_iter((0..count).map(|at| format!("shop/db-{at}")));
    let exposure = |pods: usize| Exposure {
        nodes: pods / 50,
        pods,
        workloads_down: names(pods / 900),
        replicated_down: pods / 9000,
    };
    let zone = |at: usize| {
        let loss = Shift { before: exposure(at * 20_000), after: exposure(at * 21_000) };
        ZoneLoss { zone: format!("eu-west-{at}a").into(), loss }
    };
    let busiest = |node: &str, pods| Busiest { node: Some(node.into()), pods };
    let (nodes, zones) = (Shift { before: 3, after: 2 }, Shift { before: 3, after: 1 });
    let risks = Risks {
        gaps: vec![Gap {
            workload: "Deployment shop/\u{1b}[2J".into(),
            cause: "its strategy allows no extra pod".into(),
        }],
        stateful_pods_moved: names(1200),
        work_cut_short: Vec::new(),
        spread_lost: vec![Gathering { workload: "Deployment shop/web".into(), nodes, zones }],
        most_pods_on_one_node: Shift { before: busiest("node-a", 42), after: busiest("new-1", 110) },
        zones: (0..7).map(zone).collect(),
    };
    let mut out = Vec::new();
    tenon_report::write_risks(&risks, &mut out).unwrap();
    assert_golden("risks.txt", &anstream::adapter::strip_str(&String::from_utf8(out).unwrap()).to_string());
}

#[test]
fn an_empty_plan_says_so() {
    assert_golden("empty.txt", &plain(&Plan::default()));
}

#[test]
fn text_from_the_cluster_cannot_drive_the_terminal() {
    let odd = "a\u{1b}[2J\r\n\u{9b}\u{202e}é";
    let plan = Plan {
        steps: vec![Step {
            launches: vec![launch(odd, odd, 1.0)],
            drain: Some(drain(odd, odd, 2.0)),
            ..Step::default()
        }],
        leaving: vec![Leaving { node: odd.into(), price: price(1.0) }],
        kept: vec![kept(odd, KeptReason::DoNotDisrupt, odd)],
        unschedulable: vec![Unschedulable { pod: Key::new("apps", odd), message: odd.into() }],
        notes: vec![odd.into()],
        crowding: Some(crowding(odd)),
        ..Plan::default()
    };
    assert_eq!(plain(&plan).matches(r"a\u{1b}[2J\r\n\u{9b}\u{202e}é").count(), 10);
    assert!(!coloured(&plan).contains("\u{1b}[2J"));
    assert_eq!(serde_json::from_str::<serde_json::Value>(&json(&plan)).unwrap()["kept"][0]["node"], odd);
}

fn small() -> Plan {
    let mut spot = launch("new-1", "c6a.large", 0.03);
    spot.choice.capacity_type = "spot".into();
    spot.choice.price.estimated = true;
    spot.labels.insert("team", "search");
    let merge = |wave, node: &str, pod, launches| Step {
        change: 1,
        wave,
        after: if wave == 2 { vec![1] } else { vec![] },
        launches,
        drain: Some(drain(node, "m5.2xlarge", 0.384)),
        moves: vec![Move { pod: Key::new("shop", pod), from: Some(node.into()), to: "new-2".into() }],
        retirement: (wave == 2).then(drifted),
        ..Step::default()
    };
    let placed = Move { pod: Key::new("shop", "search-0"), from: None, to: "new-1".into() };
    let mut waiting = kept("node-d", KeptReason::Budget, "a budget allows no disruption until 2026-03-01T18:00:00Z");
    waiting.hold.until = "2026-03-01T18:00:00Z".parse().ok();
    let money = Money::from_dollars;
    Plan {
        reliefs: Vec::new(),
        steps: vec![
            Step {
                launches: vec![Launch { name: "new-3".into(), ..spot.clone() }, spot],
                moves: vec![placed],
                ..Step::default()
            },
            merge(1, "node-a", "web-0", vec![launch("new-2", "m6a.xlarge", 0.1728)]),
            merge(2, "node-b", "web-1", vec![]),
        ],
        changes: vec![
            Change { launched: money(0.06), ..Change::default() },
            Change { removed: money(0.768), launched: money(0.1728), evictions: 2, one_off: money(0.1) },
        ],
        leaving: vec![Leaving { node: "node-f".into(), price: price(0.096) }],
        kept: vec![
            Kept {
                worth_removing: true,
                blocked_saving: money(0.25),
                ..kept("node-c", KeptReason::DoNotDisrupt, "jobs/report-0 has karpenter.sh/do-not-disrupt")
            },
            Kept { retirement: Some(drifted()), ..waiting },
            kept("node-e", KeptReason::Cheapest, "nothing cheaper holds its pods"),
        ],
        unschedulable: vec![Unschedulable { pod: Key::new("ml", "train-0"), message: "no NodePool has a GPU".into() }],
        cost: Cost { before: money(2.364), after: money(1.7328), lower_bound: money(1.65), estimated: true },
        pods: 9,
        notes: vec!["A note that is too long for one line is broken between words. ".repeat(2).trim().into()],
        crowding: Some(crowding("new-2")),
        buffers: vec![BufferRoom {
            buffer: Key::new("shop", "spare"),
            missing: 3,
            homeless: 1,
            message: Some("NodePool general is at its limit on cpu".into()),
            hosts: [("new-3".into(), 2), ("node-e".into(), 1)].into(),
        }],
    }
}

fn large() -> Plan {
    let step = |at: usize| Step {
        wave: 1 + at as u32 / 100,
        launches: Vec::from_iter(at.is_multiple_of(4).then(|| launch("new", &format!("c{}.big", at % 7), 1.0))),
        drain: Some(drain(&format!("node-{at}"), &format!("m{}.big", at % 9), 0.5)),
        moves: vec![Move { pod: Key::new("apps", "web"), from: Some("node".into()), to: "new".into() }; 20],
        ..Step::default()
    };
    let stays = |at: usize| match at % 10 {
        0 => kept(&format!("kept-{at}"), KeptReason::PodDisruptionBudget, &format!("budget apps/db-{at} is spent")),
        3 => kept(&format!("kept-{at}"), KeptReason::Rollout, "Deployment apps/web is being rolled out"),
        1 | 2 => kept(&format!("kept-{at}"), KeptReason::Unmanaged, "no NodePool owns it"),
        _ => kept(&format!("kept-{at}"), KeptReason::Destination, "it takes pods"),
    };
    let waits = |at| Unschedulable { pod: Key::new("ml", format!("job-{at}")), message: format!("cause {}", at % 40) };
    let money = Money::from_dollars;
    Plan {
        steps: (0..3000).map(step).collect(),
        kept: (0..2000).map(stays).collect(),
        unschedulable: (0..1200).map(waits).collect(),
        cost: Cost { before: money(2500.0), after: money(1750.0), lower_bound: money(1731.5), estimated: false },
        pods: 250_000,
        notes: (0..500).map(|at| format!("Note {at}.")).collect(),
        ..Plan::default()
    }
}

fn crowding(fullest: &str) -> Crowding {
    let load = |requests, limits, unlimited_pods| Load { requests, limits, unlimited_pods };
    let (hourly, hourly_in_the_end) = (Money::from_dollars(0.007), Money::from_dollars(0.0175));
    Crowding {
        fullest: vec![
            NodeLoad { node: fullest.into(), pods: 4, cpu: load(0.99, 12.5, 1), memory: load(0.5, 1.25, 0) },
            NodeLoad { node: "node-e".into(), pods: 3, cpu: load(0.4, 0.8, 0), memory: load(0.97, 0.97, 3) },
        ],
        headroom: HeadroomCost { share: 0.05, tight_nodes: 2, hourly, hourly_in_the_end },
    }
}

fn price(dollars: f64) -> Price {
    Price { hourly: Money::from_dollars(dollars), estimated: false }
}

fn launch(name: &str, instance_type: &str, dollars: f64) -> Launch {
    let (instance_type, zone, capacity_type) = (instance_type.into(), "eu-west-1a".into(), "on-demand".into());
    Launch {
        name: name.into(),
        pool: "general".into(),
        labels: Labels::default(),
        choice: LaunchOption { instance_type, zone, capacity_type, price: price(dollars), prepaid: None },
        alternatives: Vec::new(),
        relaxed_min_values: Default::default(),
        price_ceiling: Money::from_dollars(dollars * 1.5),
        requests: Resources::default(),
    }
}

fn drain(node: &str, instance_type: &str, dollars: f64) -> Drain {
    let (instance_type, reason) = (Some(instance_type.into()), DisruptionReason::Underutilized);
    Drain { node: node.into(), pool: "general".into(), instance_type, reason, price: price(dollars) }
}

fn kept(node: &str, reason: KeptReason, message: &str) -> Kept {
    Kept {
        node: node.into(),
        price: price(0.5),
        hold: Hold::new(reason, message),
        worth_removing: false,
        retirement: None,
        blocked_saving: Money::ZERO,
    }
}

fn drifted() -> Retirement {
    Retirement { cause: RetirementCause::Drifted, message: "it has drifted: AMIDrift".into() }
}

fn coloured(plan: &Plan) -> String {
    let mut out = Vec::new();
    tenon_report::write_text(plan, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn plain(plan: &Plan) -> String {
    anstream::adapter::strip_str(&coloured(plan)).to_string()
}

fn json(plan: &Plan) -> String {
    let mut out = Vec::new();
    tenon_report::write_json(plan, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn assert_golden(name: &str, actual: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(name);
    if env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(&file, actual).unwrap();
    }
    assert!(fs::read_to_string(&file).unwrap() == actual, "{name} differs from:\n{actual}");
}
