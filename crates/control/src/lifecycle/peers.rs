//! The owners that the lifecycle works through.

use tenon_model::Timestamp;

use crate::bookings::Bookings;
use crate::drains::Drains;
use crate::fleet::Fleet;
use crate::ids::MachineId;
use crate::market::Market;
use crate::outbox::Outbox;
use crate::pending::Pending;
use crate::steering::PodSteering;
use crate::turns::Turns;
use crate::view::View;

pub(crate) struct Peers<'a> {
    pub view: &'a View,
    pub steering: &'a PodSteering,
    pub drains: &'a Drains,
    pub out: &'a mut Outbox,
    pub pending: &'a mut Pending,
    pub turns: &'a mut Turns,
    pub market: &'a mut Market,
    pub fleet: &'a mut Fleet,
    pub bookings: &'a mut Bookings,
}

impl Peers<'_> {
    /// Has the machine looked at again at `at`, unless that has come. Returns whether it has.
    pub(super) fn poll(&mut self, id: &MachineId, at: Timestamp) -> bool {
        self.fleet.poll(id, self.view.now(), at)
    }
}
