//! What the owners' own tests share.

use std::sync::Arc;

use tenon_fixtures::{Fixture, NOW, catalog, pool};
use tenon_model::{NodeClass, Object, SignedDuration};

use crate::ids::{MachineId, PoolName};
use crate::outbox::Outbox;
use crate::view::View;
use crate::{Action, Config, Steering};

/// A view of these objects, beside the pool `default` and its node class.
pub fn view_of(objects: impl IntoIterator<Item = Vec<Object>>) -> View {
    view_with(Config::default(), objects)
}

/// A view for a loop that does not steer, and so probes no webhook.
pub fn unsteered_view_of(objects: impl IntoIterator<Item = Vec<Object>>) -> View {
    view_with(Config { steering: Steering::Off, ..Config::default() }, objects)
}

pub fn view_with(config: Config, objects: impl IntoIterator<Item = Vec<Object>>) -> View {
    let mut view = View::new(config);
    view.set_time(NOW);
    let class = Object::NodeClass(NodeClass { name: "default".into(), ready: true, ..NodeClass::default() });
    for object in pool("default").objects().into_iter().chain([class]).chain(objects.into_iter().flatten()) {
        view.apply(object);
    }
    view.set_synced();
    view
}

/// A node with two CPUs, and its claim.
pub fn small(name: &str) -> Vec<Object> {
    tenon_fixtures::node(name, &catalog().types["small"]).objects()
}

/// The machine of a fixture's node.
pub fn machine(node: &str) -> MachineId {
    MachineId(format!("{node}-claim").into())
}

pub fn default_pool() -> PoolName {
    PoolName("default".into())
}

pub fn pass(view: &mut View, seconds: i64) {
    view.set_time(view.now() + SignedDuration::from_secs(seconds));
}

/// Takes the actions out.
pub fn sent(out: &mut Outbox) -> Vec<Action> {
    std::iter::from_fn(|| out.next_action()).map(|(_, action)| action).collect()
}

/// Takes the notices out, and returns their reasons.
pub fn said(out: &mut Outbox) -> Vec<&'static str> {
    std::iter::from_fn(|| out.next_notice()).map(|notice| notice.reason).collect()
}

/// Fresh owners to lend to the one under test.
#[derive(Default)]
pub struct Others {
    pub view: View,
    pub out: Outbox,
    pub store: crate::store::Store,
    pub replanner: crate::replanner::Replanner,
    pub pending: crate::pending::Pending,
    pub turns: crate::turns::Turns,
    pub market: crate::market::Market,
    pub demand: crate::demand::Demand,
    pub fleet: crate::fleet::Fleet,
    pub bookings: crate::bookings::Bookings,
    pub steering: crate::steering::PodSteering,
    pub shedding: crate::shedding::Shedding,
    pub drains: crate::drains::Drains,
    pub lifecycle: crate::lifecycle::Lifecycle,
}

impl Others {
    pub fn around(view: View) -> Self {
        let mut others = Self { view, ..Self::default() };
        others.market.observe_catalog(&others.view, Arc::new(catalog()));
        others
    }
}
