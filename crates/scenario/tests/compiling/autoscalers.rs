use crate::{assert_refused, compile, scalings};

/// web starts with two replicas.
fn hpa(fields: &str) -> String {
    format!("- {{kind: hpa, deployment: web, series: s, target: 10, {fields}}}\n")
}

/// The queue starts with none.
fn keda(fields: &str) -> String {
    format!("- {{kind: keda, deployment: shop/queue, series: s, target: 10, {fields}}}\n")
}

#[test]
fn an_hpa_at_most_doubles_or_adds_four_and_keeps_within_its_bounds() {
    let changes = scalings(&hpa("min: 2, max: 30"), "0,20\n60,1000\n600,0");
    assert_eq!(changes, [(60, 6), (75, 12), (90, 24), (105, 30), (885, 2)]);
}

#[test]
fn an_hpa_ignores_a_change_within_its_tolerance() {
    let series = "0,20\n60,21.9\n120,22.1";
    assert_eq!(scalings(&hpa("max: 9"), series), [(120, 3)]);
    assert_eq!(scalings(&hpa("max: 9, tolerance: 0"), series), [(60, 3)]);
}

#[test]
fn an_hpa_scales_down_to_the_highest_recommendation_of_its_window() {
    let series = "0,60\n60,10\n120,40\n180,10";
    assert_eq!(scalings(&hpa("max: 9"), series), [(0, 6), (345, 4), (465, 1)]);
    assert_eq!(scalings(&hpa("max: 9, stabilization: 0"), series), [(0, 6), (60, 1), (120, 4), (180, 1)]);
    assert_eq!(scalings(&hpa("max: 9"), "0,1"), [(300, 1)]);
}

#[test]
fn keda_wakes_a_workload_and_puts_it_to_sleep_after_the_cooldown() {
    let series = "0,0\n100,30\n300,2\n600,0";
    assert_eq!(scalings(&keda(""), series), [(120, 1), (135, 3), (585, 1), (870, 0)]);
    assert_eq!(scalings(&keda("activation: 5, cooldown: 1m"), series), [(120, 1), (135, 3), (330, 0)]);
    assert_eq!(scalings(&keda("min: 1"), series), [(0, 1), (105, 3), (585, 1)]);
}

#[test]
fn a_series_can_start_late_skip_ahead_and_repeat() {
    let (series, quick) = ("0,20\n900,40", "max: 9, stabilization: 0");
    assert_eq!(scalings(&hpa(&format!("{quick}, at: 10m, skip: 5m")), series), [(1200, 4)]);
    assert_eq!(scalings(&hpa(&format!("{quick}, repeat: true")), series), [(900, 4), (1800, 2), (2700, 4)]);
    let warnings = compile(&hpa(quick), series).unwrap().warnings;
    assert!(warnings[0].starts_with("t: line 1: series: covers 30m and ends before the run does"), "{warnings:?}");
}

#[test]
fn an_autoscaler_takes_over_from_a_hand_but_not_the_other_way() {
    let by_hand = |at| format!("{}- {{at: {at}, deployment: web, replicas: 7}}", hpa("at: 60, max: 20"));
    assert_eq!(scalings(&by_hand(0), "0,500"), [(0, 7), (60, 14), (75, 20)]);
    assert_refused(&by_hand(90), "0,1", "t: line 2: deployment: shop/web is scaled by the autoscaler on line 1");
}

#[test]
fn bounds_must_make_sense() {
    assert_refused(&hpa(""), "0,1", "t: line 1: max: missing");
    assert_refused(&hpa("min: 0, max: 1"), "0,1", "t: line 1: min: an HPA keeps at least 1 replica");
    assert_refused(&hpa("min: 3, max: 2"), "0,1", "t: line 1: max: 2 is less than 3");
    assert_refused(&keda("max: 0"), "0,1", "t: line 1: max: 0 is less than 1");
    assert_refused(&hpa("max: 2, cooldown: 1m"), "0,1", "t: line 1: cooldown: not a field of the kind hpa");
}
