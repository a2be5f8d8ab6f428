//! Annotations, policies and PodDisruptionBudgets.

use std::sync::Arc;

use tenon_fixtures::{NOW, PodBuilder, cluster, key, pod, pool};
use tenon_model::KeptReason::{DoNotDisrupt, PodDisruptionBudget};
use tenon_model::{
    Amount, Job, LabelSelector, Labels, Object, Pdb, Protection, SettingsPatch, SignedDuration, WorkloadRule,
};

use crate::{hold, host, policy, reason, setting};

fn web() -> PodBuilder {
    pod("web-0").deployed().on("n")
}

fn everywhere(protection: Protection) -> WorkloadRule {
    WorkloadRule { protection: Some(protection), ..WorkloadRule::default() }
}

/// Whether the pod holds consolidation, drift, and a deleted node.
fn holds(pod: PodBuilder, rules: Vec<WorkloadRule>) -> [bool; 3] {
    let held = |node| hold(&cluster![pool("default"), node, pod.clone(), policy("p", &[], rules.clone())]).is_some();
    [held(host()), held(host().drifted()), pod.clone().build().delays_termination(NOW)]
}

#[test]
fn not_safe_to_evict_holds_only_consolidation_and_not_for_the_nodes_own_pods() {
    assert_eq!(holds(web().safe_to_evict(false), vec![]), [true, false, false]);
    assert_eq!(holds(web().do_not_disrupt(), vec![]), [true; 3]);
    for kind in ["DaemonSet", "Node"] {
        assert_eq!(holds(web().safe_to_evict(false).owned_by(kind), vec![]), [false; 3]);
    }
    let both =
        |hours| web().with(|pod| pod.protection = Protection::NotSafeToEvictAfter(SignedDuration::from_hours(hours)));
    assert_eq!([2, 1].map(|hours| holds(both(hours), vec![])), [[true; 3], [true, false, false]]);
}

#[test]
fn a_policy_gives_and_takes_protection_but_never_lifts_do_not_disrupt() {
    let under = |pod, protection| holds(pod, vec![everywhere(protection)]);
    assert_eq!(under(web(), Protection::DoNotDisrupt), [true, true, false]);
    assert_eq!(under(web().safe_to_evict(true), Protection::NotSafeToEvict), [true, false, false]);
    assert_eq!(under(web().owned_by("DaemonSet"), Protection::DoNotDisrupt), [false; 3]);
    for held in [web().safe_to_evict(false), web().job(), web().with(|pod| pod.owner = None)] {
        assert_eq!((holds(held.clone(), vec![])[0], under(held, Protection::SafeToEvict)), (true, [false; 3]));
    }
    assert_eq!(under(web().do_not_disrupt(), Protection::SafeToEvict), [true; 3]);
}

#[test]
fn a_rule_selects_the_pods_that_meet_all_its_conditions() {
    let job = Job { key: key("report"), owner_kind: Some("CronJob".into()), ..Job::default() };
    let cluster =
        cluster![Object::Namespace("apps".into(), Labels::from_iter([("tier", "front")])), Object::Job(Arc::new(job))];
    let pods =
        [web(), pod("report-0").job(), pod("db/web-0").owned_by("StatefulSet"), web().with(|it| it.owner = None)];
    let selected = |edit: &dyn Fn(&mut WorkloadRule)| {
        let mut rule = WorkloadRule::default();
        edit(&mut rule);
        pods.clone().map(|pod| u8::from(rule.selects(&pod.build(), &cluster)))
    };
    assert_eq!(selected(&|rule| rule.namespaces = vec!["db".into(), "other".into()]), [0, 0, 1, 0]);
    assert_eq!(selected(&|rule| rule.namespace_selector = LabelSelector::exact([("tier", "front")])), [1, 1, 0, 1]);
    assert_eq!(selected(&|rule| rule.selector = LabelSelector::exact([("app", "web")])), [1, 0, 1, 1]);
    assert_eq!(selected(&|rule| rule.owner_kinds = vec!["Deployment".into(), "CronJob".into()]), [1, 1, 0, 0]);
    assert_eq!(selected(&|rule| rule.owner_kinds = vec!["Pod".into(), "Job".into()]), [0, 1, 0, 1]);
    let two = |rule: &mut WorkloadRule| (rule.namespaces, rule.owner_kinds) = (vec!["db".into()], vec!["Job".into()]);
    assert_eq!(selected(&two), [0; 4]);
}

#[test]
fn the_first_rule_of_the_narrowest_policy_decides() {
    let [keep, free] = [Protection::DoNotDisrupt, Protection::SafeToEvict].map(everywhere);
    let under = |policies: Vec<Object>| hold(&cluster![pool("default"), host(), web(), policies]).map(|it| it.message);
    let general = || policy("a", &[], vec![WorkloadRule::default(), keep.clone(), free.clone()]);
    assert_eq!(under(vec![general()]).unwrap(), "workloads[1] of NodePoolPolicy a protects apps/web-0");
    assert_eq!(under(vec![general(), policy("b", &["default"], vec![free.clone()])]), None);
    assert!(under(vec![general(), policy("b", &["other"], vec![free.clone()])]).is_some());
    assert_eq!(
        reason(&cluster![pool("default"), host(), web(), general(), policy("b", &[], vec![free])]),
        Some(DoNotDisrupt)
    );
}

fn budget(edit: impl FnOnce(&mut Pdb)) -> Object {
    let mut pdb = Pdb { key: key("web"), selector: Some(LabelSelector::exact([("app", "web")])), ..Pdb::default() };
    edit(&mut pdb);
    Object::Pdb(Arc::new(pdb))
}

#[test]
fn only_a_stated_start_before_stop_gets_past_a_single_replicas_budget() {
    let under = |start_before_stop, sync_failed| {
        let pdb = budget(|pdb| (pdb.min_available, pdb.sync_failed) = (Some(Amount::Pods(1)), sync_failed));
        let policy = setting(SettingsPatch { start_before_stop, ..SettingsPatch::default() });
        reason(&cluster![pool("default"), host(), web(), pod("web").deployment(1), pdb, policy])
    };
    assert_eq!(under(Some(true), false), None);
    assert_eq!([under(None, false), under(Some(true), true)], [Some(PodDisruptionBudget); 2]);
}

#[test]
fn a_budget_that_needs_the_scale_of_a_job_allows_nothing() {
    let under = |pod: PodBuilder, pdb| reason(&cluster![pool("default"), host(), pod.safe_to_evict(true), pdb]);
    let one_at_a_time = || budget(|pdb| pdb.max_unavailable = Some(Amount::Pods(1)));
    assert_eq!(under(web().job(), one_at_a_time()), Some(PodDisruptionBudget));
    assert_eq!(under(web(), one_at_a_time()), None);
    assert_eq!(under(web().job(), budget(|pdb| pdb.min_available = Some(Amount::Pods(0)))), None);
}
