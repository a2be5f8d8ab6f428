//! Work that cannot resume.

use std::sync::Arc;

use tenon_fixtures::{NOW, NodeBuilder, PodBuilder, cluster, key, pdb, pod, pool};
use tenon_model::KeptReason::{PodDisruptionBudget, RunsToCompletion, UnownedPod};
use tenon_model::{
    Claim, Cluster, DisruptionRules, Job, Money, Object, Phase, Settings, SettingsPatch, SignedDuration,
};

use crate::{hold, host, reason, setting};

fn train() -> PodBuilder {
    pod("train-0").job().on("n")
}

/// A node that has been drifted for 24 hours waits for so many.
fn patience(hours: i64) -> Object {
    setting(SettingsPatch { job_drift_timeout: Some(SignedDuration::from_hours(hours)), ..SettingsPatch::default() })
}

fn minutes_left(cluster: &Cluster) -> Option<i64> {
    hold(cluster).map(|hold| NOW.duration_until(hold.until.unwrap()).as_mins())
}

#[test]
fn it_holds_its_node_unless_someone_says_that_it_may_go() {
    let with = |pod: PodBuilder| reason(&cluster![pool("default"), host(), pod]);
    assert_eq!(with(train()), Some(RunsToCompletion));
    assert_eq!(with(train().owned_by("Workflow")), Some(RunsToCompletion));
    assert_eq!(with(train().with(|pod| pod.owner = None)), Some(RunsToCompletion));
    for free in [
        train().safe_to_evict(true),
        train().with(|pod| pod.eviction_cost = Some(Money::ZERO)),
        train().with(|pod| pod.phase = Phase::Finished),
        train().terminating(),
        train().owned_by("Node"),
    ] {
        assert_eq!(with(free.clone()), None, "{free:?}");
    }
}

#[test]
fn only_its_own_job_can_ignore_the_disruption() {
    let under = |uid: &str, ignores_disruption| {
        let job = Job { key: key("train"), uid: uid.into(), ignores_disruption, ..Job::default() };
        reason(&cluster![pool("default"), host(), train(), Object::Job(Arc::new(job))])
    };
    assert_eq!(under("uid-train", true), None);
    assert_eq!([under("uid-train", false), under("another", true)], [Some(RunsToCompletion); 2]);
}

#[test]
fn drift_waits_for_the_setting_or_a_shorter_grace_period() {
    let drifted = |hours| cluster![pool("default"), host().drifted(), train(), patience(hours)];
    assert_eq!([30, 24].map(|hours| minutes_left(&drifted(hours))), [Some(360), None]);
    assert_eq!(hold(&cluster![pool("default"), host().drifted(), train()]), None);
    for (grace, left) in [(25, Some(60)), (1, None), (48, Some(360))] {
        let mut cluster = drifted(30);
        let termination_grace_period = Some(SignedDuration::from_hours(grace));
        let claim = Claim { termination_grace_period, ..Claim::clone(&cluster.claims()["n-claim"]) };
        cluster.apply(Object::Claim(Arc::new(claim)));
        assert_eq!(minutes_left(&cluster), left, "{grace}");
    }
}

#[test]
fn the_end_of_the_wait_uncovers_the_other_rules() {
    let drifted = |pod: PodBuilder, hours| cluster![pool("default"), host().drifted(), pod, patience(hours)];
    let bare = || train().with(|pod| pod.owner = None);
    assert_eq!([30, 1].map(|hours| reason(&drifted(bare(), hours))), [Some(RunsToCompletion), Some(UnownedPod)]);
    assert_eq!(
        reason(&cluster![pool("default"), host().drifted(), train(), pdb("train", 0)]),
        Some(PodDisruptionBudget)
    );
}

#[test]
fn expiry_waits_to_its_deadline_or_as_long_as_other_pods_can_still_be_moved() {
    let alone = |minutes| cluster![pool("default"), host().expiring(minutes), train(), patience(0)];
    assert_eq!([60, 5].map(|minutes| minutes_left(&alone(minutes))), [Some(60), Some(5)]);
    let shared = |minutes| cluster![pool("default"), host().expiring(minutes), train(), pod("web-0").on("n")];
    assert_eq!([60, 5].map(|minutes| minutes_left(&shared(minutes))), [Some(50), None]);
}

#[test]
fn its_node_counts_as_pinned_if_it_could_otherwise_go() {
    let is_pinned = |node: NodeBuilder, consolidate_after| {
        let cluster = cluster![pool("default").with(|it| it.consolidate_after = consolidate_after), node, train()];
        let settings = Settings { job_drift_timeout: SignedDuration::from_hours(30), ..Settings::default() };
        DisruptionRules::new(&cluster, NOW).is_only_pinned(&cluster.machine("n").unwrap(), &settings)
    };
    assert!(is_pinned(host(), Some(SignedDuration::ZERO)) && is_pinned(host().drifted(), None));
    assert!(!is_pinned(host(), None));
}
