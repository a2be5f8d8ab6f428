//! Plans carried out on the cluster itself, with each step checked as the control loop checks it.

use std::sync::Arc;

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use tenon_check::{Fault, check_step, replay_unsteered};
use tenon_fixtures::{Size, finish_step, start_step};
use tenon_model::{Effect, Name, Node, Object, Plan, Step, Taint, keys};

use crate::{Case, Outcome, Rate, for_each_case};

const ORDERS: usize = 3;

#[test]
fn a_plan_can_stop_after_any_step_and_be_made_anew() {
    for_each_case(Size::SMALL, 120, |mut case| {
        let plan = case.plan();
        for (at, step) in plan.steps.iter().enumerate() {
            case.check(step).map_err(|fault| format!("step {at}: {fault}"))?;
            case.launch(step);
            case.finish(step);
            if at == case.seed as usize % plan.steps.len() {
                case.checked_plan().map_err(|fault| format!("planned anew after step {at}: {fault}"))?;
            }
        }
        Ok(())
    });
}

#[test]
fn steps_can_run_in_any_order_that_they_allow() {
    for_each_case(Size::SMALL, 150, |case| in_random_orders(&case, false));
}

#[test]
fn steps_can_launch_while_others_drain() {
    for_each_case(Size::SMALL, 150, |case| in_random_orders(&case, true));
}

#[test]
fn without_steering_the_scheduler_finds_room_by_itself() {
    let mut housed = Rate::default();
    for_each_case(Size::SMALL, 150, |mut case| {
        case.request.steering = false;
        let plan = case.plan();
        // As the control loop does, to keep pods off the nodes that go later.
        for drain in plan.steps.iter().flat_map(|step| &step.drain) {
            let mut node = Node::clone(&case.cluster.nodes()[&drain.node]);
            node.taints.push(Taint::new(keys::LEAVING_SOON, Effect::PreferNoSchedule));
            case.cluster.apply(Object::Node(Arc::new(node)));
        }
        for step in &plan.steps {
            if step.drain.is_some() && !step.moves.is_empty() {
                let landings = replay_unsteered(&case.cluster, &case.catalog, step, case.seed)?;
                let stranded = landings.iter().find(|landing| landing.node.is_none());
                stranded.inspect(|landing| println!("TENON_SEED={}: {} finds no node", case.seed, landing.pod));
                housed.count(stranded.is_none());
            }
            case.launch(step);
            case.finish(step);
        }
        Ok(())
    });
    // The planner tries several tie-breaks, not all of them.
    housed.assert_at_least(98, "unsteered drains whose pods all find a node");
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Waiting,
    Launched,
    Done,
}

fn in_random_orders(case: &Case, may_overlap: bool) -> Outcome {
    let (plan, mut rng) = (case.plan(), ChaCha8Rng::seed_from_u64(case.seed));
    (0..ORDERS).try_for_each(|_| in_random_order(case.clone(), &plan, may_overlap, &mut rng))
}

fn in_random_order(mut case: Case, plan: &Plan, may_overlap: bool, rng: &mut ChaCha8Rng) -> Outcome {
    let mut progress = vec![Progress::Waiting; plan.steps.len()];
    let mut history = Vec::new();
    while progress.iter().any(|progress| *progress != Progress::Done) {
        let started = progress.iter().position(|progress| *progress == Progress::Launched).filter(|_| !may_overlap);
        let ready: Vec<usize> = (0..progress.len()).filter(|at| case.may_advance(plan, &progress, *at)).collect();
        let at = started.or(ready.choose(rng).copied()).ok_or("the remaining steps wait for each other")?;
        let is_waiting = progress[at] == Progress::Waiting;
        let mut step = plan.steps[at].clone();
        step.launches.retain(|_| is_waiting);
        history.push(format!("{} {at}", if is_waiting { "start" } else { "finish" }));
        case.check(&step).map_err(|fault| format!("{}: {fault}", history.join(", ")))?;
        case.launch(&step);
        if !is_waiting {
            case.finish(&step);
        }
        progress[at] = if is_waiting { Progress::Launched } else { Progress::Done };
    }
    Ok(())
}

impl Case {
    /// A budget only makes a step wait, here for deleting nodes that never go. `check_plan` judges the waves.
    fn check(&self, step: &Step) -> Result<(), Fault> {
        match check_step(&self.cluster, &self.catalog, &self.request, step) {
            Err(Fault::OverBudget { .. }) => Ok(()),
            verdict => verdict,
        }
    }

    fn may_advance(&self, plan: &Plan, progress: &[Progress], at: usize) -> bool {
        let step = &plan.steps[at];
        let is_there =
            |node: &Name| self.cluster.machine(node).is_some() || step.launches.iter().any(|l| l.name == *node);
        progress[at] != Progress::Done
            && step.after.iter().all(|earlier| progress[*earlier] == Progress::Done)
            && step.moves.iter().map(|planned| &planned.to).chain(&step.reserves).all(is_there)
    }

    fn launch(&mut self, step: &Step) {
        start_step(step, &mut self.cluster, &mut self.catalog);
    }

    fn finish(&mut self, step: &Step) {
        finish_step(step, &mut self.cluster, &mut self.catalog);
    }
}
