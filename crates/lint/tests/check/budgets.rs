use crate::{POOL, assert_finds};

const STANDING: &str = "{nodes: 10%}";

fn budgets(budgets: &[&str]) -> String {
    format!("{POOL}  disruption:\n    budgets: [{}]\n", budgets.join(", "))
}

fn freeze(schedule: &str, duration: &str) -> String {
    format!("{{nodes: '0', schedule: '{schedule}', duration: {duration}}}")
}

#[test]
fn usual_windows_pass() {
    for (schedule, duration) in [
        ("0 9 * * mon-fri", "8h"),
        ("* 9-16 * * *", "1m"),
        ("5 * * * *", "55m"),
        ("0 17 * * fri", "64h"),
        ("0 0 29 feb *", "24h"),
        ("0 0 20 dec *", "480h"),
    ] {
        assert_finds(&budgets(&[STANDING, &freeze(schedule, duration)]), &[]);
    }
}

#[test]
fn a_schedule_that_means_something_else_is_explained() {
    for (schedule, duration, rule, words) in [
        ("0 0 30 feb *", "1h", "budget-never-applies", "a date that does not exist"),
        ("@daily", "0m", "budget-never-applies", "no length"),
        ("@hourly", "5m", "budget-window", "blocks disruption only 8.3% of the time"),
        ("0 9-17 * * *", "8h", "budget-window", "applies for 16h on end"),
        ("* 9 * * *", "8h", "budget-window", "applies for 8h59m on end"),
        ("0 9 1 * mon", "8h", "budget-window", "either the day or the weekday"),
    ] {
        assert_finds(&budgets(&[STANDING, &freeze(schedule, duration)]), &[(rule, words)]);
    }
}

#[test]
fn budgets_that_always_apply_are_found_alone_and_together() {
    assert_finds(
        &budgets(&["{nodes: '1', schedule: '@daily', duration: 24h}"]),
        &[("budget-always-applies", "at all times")],
    );
    let blocked = [("budget-always-applies", "ever disrupted for being Empty, Underutilized or Drifted")];
    assert_finds(&budgets(&[&freeze("0 8 * * *", "12h"), &freeze("0 20 * * *", "12h")]), &blocked);
    assert_finds(&budgets(&[STANDING, &freeze("0 8 * * *", "12h"), &freeze("0 20 * * *", "11h59m")]), &[]);
}

#[test]
fn a_looser_budget_cannot_open_a_window() {
    let nightly = "{nodes: 50%, schedule: '0 2 * * *', duration: 2h}";
    assert_finds(
        &budgets(&[STANDING, nightly]),
        &[("budget-overruled", "budgets[1].nodes: has no effect: budgets[0]")],
    );
    assert_finds(&budgets(&["{nodes: 10%, reasons: [Drifted]}", "{nodes: 50%}", "{nodes: '5'}"]), &[]);
}

#[test]
fn a_list_without_a_standing_budget_leaves_a_gap() {
    assert_finds(&budgets(&[&freeze("0 9 * * *", "8h")]), &[("budget-gap", "Empty, Underutilized or Drifted")]);
    assert_finds(
        &budgets(&["{nodes: '1', reasons: [Drifted, Empty]}"]),
        &[("budget-gap", "limits Underutilized nodes")],
    );
    assert_finds(&(budgets(&["{nodes: '1', reasons: [Drifted]}"]) + "    consolidateAfter: Never"), &[]);
}
