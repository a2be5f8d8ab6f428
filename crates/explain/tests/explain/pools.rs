//! A pool's settings and budgets.

use tenon_explain::{PoolExplanation, Study};
use tenon_fixtures::{cluster, pool};
use tenon_model::{
    Budget, BudgetSize, DisruptionReason, Object, Policy, Schedule, SettingsPatch, SignedDuration, Timestamp, keys,
};

use crate::{case, dollars, large};

/// With a budget of 50%, and one of none for `Underutilized` on this schedule.
fn scheduled(cron: &str, minutes: i64) -> PoolExplanation {
    let schedule = Some(Schedule { cron: cron.parse().unwrap(), duration: SignedDuration::from_mins(minutes) });
    let closed = Budget { nodes: BudgetSize::Nodes(0), schedule, reasons: Some(vec![DisruptionReason::Underutilized]) };
    let pool = pool("default").budget(BudgetSize::Percent(50)).with(|pool| pool.budgets.push(closed));
    Study::new(case(cluster![pool, large("a"), large("b"), large("c").deleting()])).pool("default").unwrap()
}

fn windows(pool: &PoolExplanation) -> Vec<String> {
    let spell = |at: Timestamp| at.strftime("%a %R").to_string();
    pool.budgets[1]
        .windows
        .iter()
        .map(|it| format!("{} to {}", spell(it.from), it.until.map_or("?".into(), spell)))
        .collect()
}

#[test]
fn a_budget_shows_its_state_now_and_its_next_windows() {
    let pool = scheduled("0 9 * * mon,fri", 8 * 60);
    assert_eq!(windows(&pool), ["Mon 09:00 to Mon 17:00", "Fri 09:00 to Fri 17:00", "Mon 09:00 to Mon 17:00"]);
    assert_eq!((pool.budgets[0].cap, pool.budgets[1].active, pool.disrupting), (2, true, 1));
    let allowed: Vec<_> = pool.allowed.iter().map(|permit| (permit.nodes, permit.opens)).collect();
    assert_eq!(
        allowed,
        [(Some(1), None), (Some(0), pool.budgets[1].windows[0].until), (Some(1), None), (Some(1), None)]
    );
}

#[test]
fn windows_that_touch_are_one() {
    let pool = scheduled("0 22,23 * * *", 60);
    assert_eq!((pool.budgets[1].active, &*windows(&pool)[1]), (false, "Tue 22:00 to Wed 00:00"));
    assert_eq!(windows(&scheduled("@hourly", 60)), ["Mon 12:00 to ?"]);
    assert_eq!(windows(&scheduled("0 0 30 2 *", 60)), [""; 0]);
}

#[test]
fn each_setting_names_its_source() {
    let policy = |name: &str, pools: &[&str], cost, min_saving| {
        let settings = SettingsPatch { eviction_cost: Some(dollars(cost)), min_saving, ..SettingsPatch::default() };
        let pools = pools.iter().map(|it| (*it).into()).collect();
        Object::Policy(Box::new(Policy { name: name.into(), pools, settings, ..Policy::default() }))
    };
    let narrow = pool("default").require(keys::ZONE, &["a", "b"]).limit("memory", 64 << 30);
    let policies = vec![
        policy("all", &[], 1.0, Some(0.1)),
        policy("else", &["x"], 2.0, None),
        policy("own", &["default"], 2.0, None),
    ];
    let mut case = case(cluster![narrow, large("n"), policies]);
    case.request.overrides.payback = Some(SignedDuration::from_hours(8));

    let pool = Study::new(case).pool("default").unwrap();

    let setting =
        |name| pool.settings.iter().find(|it| it.name == name).map(|it| format!("{} {}", it.value, it.source));
    assert_eq!(
        ["evictionCost", "minSaving", "payback", "nodeCost", "consolidateAfter"].map(|name| setting(name).unwrap()),
        ["2 NodePoolPolicy own", "10% NodePoolPolicy all", "8h flag", "0 default", "0s NodePool"]
    );
    assert_eq!((pool.instance_types, pool.offerings, &*pool.limits[0].used), (3, 6, "16Gi"));
    assert_eq!((pool.before.hourly_cost, pool.after.nodes), (dollars(0.36), 0));
}

#[test]
fn a_pause_and_an_unreadable_state_are_noted() {
    let state = |name: &str, json: &str| Object::PoolState(name.into(), json.into());
    let cluster =
        cluster![pool("default"), state("pause.tenon.sh", "{}"), state("default", r#"{"state": {"decisions": 1}}"#)];
    let study = Study::new(case(cluster));
    assert!(study.node("gone").unwrap_err().to_string().contains("no node gone; NodePoolState default cannot be read"));
    let notes = study.pool("default").unwrap().notes;
    assert!(notes[0].starts_with("Tenon is paused") && notes[1].starts_with("NodePoolState default cannot be read"));
}
