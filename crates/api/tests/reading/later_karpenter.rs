use tenon_model::DisruptionReason::{self, Drifted, Empty, Underutilized, Unhealthy};

use crate::{load, pod, refusal};

fn pool(uid: &str, spec: &str, template: &str) -> String {
    format!(
        "{{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {{name: p, uid: '{uid}'}}, spec: {{template: {{spec: {{{template}}}}}, {spec}}}}}"
    )
}

#[test]
fn what_a_later_karpenter_adds_is_named_and_holds_only_what_might_depend_on_it() {
    let cases: [(&str, &str, &str, &[DisruptionReason]); 7] = [
        ("disruption: {budgets: [{nodes: '0', reasons: [Rebalanced]}]}", "", "Rebalanced", &[]),
        ("disruption: {consolidationPolicy: WhenIdle}", "", "WhenIdle", &[Empty, Underutilized]),
        ("disruption: {consolidateAfter: Auto}", "", "Auto", &[Empty, Underutilized]),
        ("disruption: {budgets: [{nodes: 2 per zone, reasons: [Drifted]}]}", "", "2 per zone", &[Drifted]),
        (
            "disruption: {budgets: [{nodes: '1', timeZone: CET}]}",
            "",
            "timeZone",
            &[Empty, Underutilized, Drifted, Unhealthy],
        ),
        ("", "requirements: [{key: a, operator: Matches, values: [b]}]", "Matches", &[Underutilized, Drifted]),
        ("", "bootTimeout: 5m", "bootTimeout", &[Underutilized, Drifted]),
    ];
    for (spec, template, word, expected) in cases {
        let loaded = load(&pool("u1", spec, template));
        let (cluster, pool) = (&loaded.cluster, &loaded.cluster.pools["p"]);
        let held =
            DisruptionReason::ALL.into_iter().filter(|reason| cluster.unknown_setting_hold(pool, *reason).is_some());
        assert_eq!(held.collect::<Vec<_>>(), expected, "{word}");
        assert!(matches!(&loaded.warnings[..], [only] if only.contains(word)), "{:?}", loaded.warnings);
    }
}

#[test]
fn a_misspelt_word_in_a_manifest_is_still_refused() {
    assert!(refusal(&pool("", "disruption: {budgets: [{reasons: [Underutilised]}]}", "")).contains("is not one of"));
    assert!(load(&pool("", "disruption: {budgets: [{reasons: [Unhealthy]}]}", "")).warnings.is_empty());
}

#[test]
fn the_disruption_cost_beats_the_deletion_cost() {
    let mut pod = pod("spec: {containers: [{name: c}]}");
    (pod.deletion_cost, pod.disruption_cost) = (Some(i32::MIN), Some(1 << 27));
    assert_eq!(pod.disruption_weight(), 2.0);
}
