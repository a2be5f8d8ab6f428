//! Every refusal and fault is caught, and its nearest harmless neighbour passes.

mod duties;
mod filters;
mod launches;
mod plans;
mod replay;
mod steps;
mod topology;
mod unsteered;

use tenon_check::{Fault, Refusal, Replay, check_step};
use tenon_fixtures::{NOW, NodeBuilder, PodBuilder, catalog, key, node};
use tenon_model::{Cluster, DisruptionReason, Drain, Move, Price, Request, Step};

fn small(name: &str) -> NodeBuilder {
    node(name, &catalog().types["small"])
}

fn small_price() -> Price {
    catalog().types["small"].offerings[0].price
}

/// Why the node refuses the pod, if it does.
fn refusal(cluster: &Cluster, pod: PodBuilder, node: &str) -> Option<Refusal> {
    Replay::new(cluster).verdict(&pod.build(), node).err()
}

/// A step that drains a small node, with moves given as pod and destination.
fn drain(node: &str, moves: &[(&str, &str)]) -> Step {
    let reason = if moves.is_empty() { DisruptionReason::Empty } else { DisruptionReason::Underutilized };
    let drain = Drain { node: node.into(), pool: "default".into(), instance_type: None, reason, price: small_price() };
    Step { wave: 1, drain: Some(drain), ..place(Some(node), moves) }
}

/// A step that drains nothing.
fn place(from: Option<&str>, moves: &[(&str, &str)]) -> Step {
    let moves = moves.iter().map(|(pod, to)| Move { pod: key(pod), from: from.map(Into::into), to: (*to).into() });
    Step { moves: moves.collect(), ..Step::default() }
}

fn fault(cluster: &Cluster, step: &Step) -> Option<Fault> {
    check_step(cluster, &catalog(), &Request::new(NOW), step).err()
}
