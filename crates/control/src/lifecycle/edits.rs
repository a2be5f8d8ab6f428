//! The parts of which writes to nodes and claims are made.

use tenon_model::{Claim, Condition, Name, Node, keys};

use crate::view::View;
use crate::{Action, ClaimEdit, NodeEdit, Target};

/// A condition to set or, with `None`, to remove.
pub(crate) type Setting = (Name, Option<Condition>);

pub(super) fn condition(view: &View, kind: &str, status: Option<bool>, reason: &str, message: &str) -> Setting {
    (kind.into(), Some(Condition { status, reason: reason.into(), message: message.into(), since: Some(view.now()) }))
}

pub(super) fn achieved(view: &View, kind: &str) -> Setting {
    condition(view, kind, Some(true), kind, "")
}

pub(super) fn set_conditions(claim: &Claim, conditions: impl Into<Vec<Setting>>) -> Option<Action> {
    edit_claim(claim, ClaimEdit { conditions: conditions.into(), ..ClaimEdit::default() })
}

/// The action for an edit, unless that changes nothing.
pub(super) fn edit_node(node: &Node, edit: NodeEdit) -> Option<Action> {
    (edit != NodeEdit::default()).then(|| Action::EditNode(Target::node(node), Box::new(edit)))
}

/// The action for an edit, unless that changes nothing.
pub(super) fn edit_claim(claim: &Claim, edit: ClaimEdit) -> Option<Action> {
    (edit != ClaimEdit::default()).then(|| Action::EditClaim(Target::claim(claim), Box::new(edit)))
}

pub(crate) fn has_finalizer(finalizers: &[Name]) -> bool {
    finalizers.iter().any(|finalizer| &**finalizer == keys::TERMINATION)
}
