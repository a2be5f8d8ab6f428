//! Sets Tenon's taints and labels on a node as the fleet intends them, which also clears what a crash left behind.

use tenon_model::{DaemonSet, Effect, Node, Taint, keys};

use super::Peers;
use crate::NodeEdit;
use crate::fleet::{awaiting_taint, target_value};
use crate::ids::{MachineId, PoolName};
use crate::view::View;

const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// Karpenter's value of that label. Any other is not a drain's.
const EXCLUDED_BY: &str = "karpenter";

#[derive(Debug, Default)]
pub(super) struct Marks {
    /// Whether the node's disruption taint is this process's, and not another autoscaler's.
    owns_taint: bool,
}

impl Marks {
    pub fn edit(
        &mut self,
        Peers { view, fleet, .. }: &mut Peers,
        id: &MachineId,
        node: &Node,
        is_managed: bool,
    ) -> NodeEdit {
        let (mut edit, value) = (NodeEdit::default(), target_value(id, node));
        let is_beside = view.config().beside_karpenter;
        let is_karpenters = PoolName::among(&node.labels).is_some_and(|pool| view.is_left_to_karpenter(&pool));
        if is_karpenters {
            edit.remove_labels.extend(node.labels.get(keys::STEERING_TARGET).map(|_| keys::STEERING_TARGET.into()));
        } else if fleet.is_target(id) && !node.labels.has(keys::STEERING_TARGET, &value) {
            edit.labels.insert(keys::STEERING_TARGET, value);
        }
        if fleet.is_held(id) && keeps_daemon_away(view, id) {
            fleet.open(id);
        }
        let has = |taint: &Taint| node.taints.iter().any(|known| known.is_same(taint));
        let (is_drained, is_tainted) = (fleet.is_draining(id) || fleet.is_leaving(view, id), has(&Taint::disrupted()));
        self.owns_taint = !is_beside && (is_drained || (self.owns_taint && is_tainted));
        let is_anothers = is_tainted && !self.owns_taint && (is_beside || view.has_rival());
        let takes_hints = !is_drained && !is_karpenters && !fleet.withholds_hints();
        let pin = fleet.pin_of(id).filter(|_| takes_hints);
        let wanted = [
            (Taint::disrupted(), (is_drained && !is_beside) || is_anothers),
            (Taint::draining(), is_drained && is_beside),
            (Taint::new(keys::LEAVING_SOON, Effect::PreferNoSchedule), takes_hints && fleet.is_source(id)),
            (Taint::new(keys::PINNED, Effect::PreferNoSchedule), pin.is_some()),
            (Taint::new(keys::PINNED, Effect::NoSchedule), pin == Some(Effect::NoSchedule)),
            (Taint::new(keys::SURPLUS, Effect::PreferNoSchedule), takes_hints && fleet.is_surplus(id)),
            (awaiting_taint(id), fleet.is_held(id) && view.machine(id).is_some()),
        ];
        for (taint, is_wanted) in wanted.into_iter().filter(|_| is_managed) {
            match (has(&taint), is_wanted) {
                (false, true) => edit.add_taints.push(taint),
                (true, false) => edit.remove_taints.push(taint),
                _ => {}
            }
        }
        let holds_off = is_drained && is_beside && !node.do_not_disrupt;
        edit.holds_off_karpenter = (holds_off != node.holds_off_karpenter).then_some(holds_off);
        mark_for_load_balancers(node, is_managed && is_drained, &mut edit);
        edit
    }
}

/// A DaemonSet makes no pod for a node whose taints it does not tolerate, so such a node cannot be held for its batch.
fn keeps_daemon_away(view: &View, id: &MachineId) -> bool {
    let Some(machine) = view.machine(id) else { return false };
    let is_kept_away = |set: &DaemonSet| {
        set.runs_on(machine.name, &machine.labels, &machine.taints)
            && !set.shape.placement.tolerates(&awaiting_taint(id))
    };
    view.cluster().daemon_sets.values().any(is_kept_away)
}

/// Takes a node out of load balancers along with the drain's taint, and puts it back once that is gone, whoever lifts
/// it.
fn mark_for_load_balancers(node: &Node, is_drained: bool, edit: &mut NodeEdit) {
    let is_tainted = node.taints.contains(&Taint::disrupted()) && !edit.remove_taints.contains(&Taint::disrupted());
    let is_managed = node.labels.get(keys::NODE_POOL).is_some();
    match node.labels.get(EXCLUDE_FROM_LOAD_BALANCERS) {
        None if is_drained => edit.labels.insert(EXCLUDE_FROM_LOAD_BALANCERS, EXCLUDED_BY),
        Some(by) if **by == *EXCLUDED_BY && is_managed && !is_drained && !is_tainted && node.deleted_at.is_none() => {
            edit.remove_labels.push(EXCLUDE_FROM_LOAD_BALANCERS.into());
        }
        _ => {}
    }
}
