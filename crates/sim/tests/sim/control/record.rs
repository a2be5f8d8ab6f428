use tenon_control::{Action, Decision, Outcome};
use tenon_fixtures::{catalog, cluster, node, pod, pool};
use tenon_model::ConsolidationPolicy;

use super::consolidation::oversized_cluster;
use crate::world::{MINUTE, World};

fn decisions(world: &World) -> Vec<Decision> {
    let mut states = world.actions().into_iter().filter_map(|(_, action)| match action {
        Action::SaveState(_, state) => Some(state),
        _ => None,
    });
    states.next_back().expect("a state").decisions().iter().map(|decision| Decision::clone(decision)).collect()
}

#[test]
fn every_step_is_recorded_with_its_saving_as_planned_and_as_realised() {
    for restarts_after in [0, 20, 36, 44] {
        let mut world = World::eager(oversized_cluster());
        world.run(restarts_after);
        world.restart();
        world.run(900);
        let decisions = decisions(&world);
        assert_eq!((decisions.len(), world.said("StepDecided").len()), (3, 3));
        assert_eq!(world.said("DisruptionLaunching").len(), 3);
        assert!(world.said("DisruptionWaitingReadiness").len() >= 3);
        for Decision { reason, pods, launches, planned_saving, why, outcome, .. } in decisions {
            let outcome = outcome.expect("an outcome");
            assert_eq!((&*reason, pods, launches.len(), outcome.undone), ("Underutilized", 1, 1, None));
            assert_eq!([planned_saving, outcome.realised_saving].map(|money| money.dollars()), [0.26; 2]);
            assert!(why.starts_with("18% of its CPU is requested"), "{why}");
        }
    }
}

#[test]
fn a_consolidation_is_a_candidate_and_under_balanced_also_approved() {
    let events = |policy| {
        let default = pool("default").with(|pool| pool.consolidation = policy);
        let mut world =
            World::eager(cluster![default, node("a", &catalog().types["large"]), pod("web").cpu(200).on("a")]);
        world.run(900);
        ["ConsolidationCandidate", "ConsolidationApproved", "ConsolidationRejected"].map(|it| world.said(it).len())
    };
    assert_eq!([ConsolidationPolicy::default(), ConsolidationPolicy::Balanced].map(events), [[1, 0, 0], [1, 1, 0]]);
}

#[test]
fn room_kept_for_recent_demand_counts_as_no_restart() {
    let pods = pod("web").cpu(200).on("a").replicas(4);
    let cluster = cluster![pool("default"), node("a", &catalog().types["large"]), pods];
    let mut world = World::new(cluster, catalog(), |_| {});
    world.run(4 * MINUTE);
    world.scale("web", 2);
    world.run(3 * MINUTE);
    let Decision { pods, why, .. } = decisions(&world).remove(0);
    assert!(pods == 2 && why.ends_with("for 2 restarts"), "{pods}: {why}");
}

#[test]
fn an_undone_step_says_why_and_the_record_stays_short() {
    let mut world = World::eager(oversized_cluster());
    world.intercept(|action| {
        matches!(action, Action::CreateClaim { .. }).then(|| Outcome::Refused("invalid".to_owned()))
    });
    world.run(48 * 3600);
    let decisions = decisions(&world);
    assert!(world.said("StepDecided").len() > 40 && decisions.len() == 40);
    assert!(world.said("ConsolidationRejected")[0].message.contains("invalid"));
    assert!(decisions[0].outcome.as_ref().and_then(|it| it.undone.as_ref()).is_some_and(|why| why.contains("invalid")));
}
