//! The ledger against the simulator's own meter.

use tenon_control::{Action, Day};
use tenon_model::Money;
use tenon_sim::Incident;

use super::sparse_cluster;
use crate::world::World;

#[test]
fn the_ledger_has_the_runs_bill_and_counts_whenever_tenon_is_killed_or_paused() {
    for interval in [7, 19, 45] {
        let mut world = World::eager(sparse_cluster(2));
        for round in 0..40 {
            world.run(interval);
            world.undergo(if round < 2 {
                Incident::Pause(round == 0)
            } else {
                Incident::Restart { loses_requests: false }
            });
        }
        world.run(3600);
        let last = world.actions().into_iter().rev().find_map(|(_, action)| match action {
            Action::SaveState(_, state) => state.ledger().cloned(),
            _ => None,
        });
        let (mut ledger, run) = (last.unwrap(), world.summary());
        ledger.accrue(world.now());
        let sum = |part: fn(&Day) -> Money| ledger.days.iter().map(part).sum::<Money>().dollars();
        let bill = run.cost_mean * run.seconds as f64 / 3600.0;
        assert!((sum(|day| day.bill) / bill - 1.0).abs() < 0.005, "{ledger:?} against {bill}");
        assert!(
            (sum(|day| day.hourly_saving) - (run.cost_before - run.cost_after)).abs() < 1e-6,
            "{ledger:?}{}",
            world.story()
        );
        let counts =
            ledger.days.iter().fold([0; 2], |[a, b], day| [a + u64::from(day.restarts), b + u64::from(day.launches)]);
        assert!(
            run.pod_restarts > 0 && counts == [run.pod_restarts, run.nodes_launched],
            "{counts:?}{}",
            world.story()
        );
    }
}
