//! The owners that drains work through.

use crate::bookings::{Bookings, Seating};
use crate::fleet::Fleet;
use crate::market::Market;
use crate::outbox::Outbox;
use crate::pending::Pending;
use crate::replanner::Replanner;
use crate::steering::PodSteering;
use crate::store::Store;
use crate::turns::Turns;
use crate::view::View;

pub(crate) struct Peers<'a> {
    pub view: &'a View,
    pub store: &'a Store,
    pub out: &'a mut Outbox,
    pub replanner: &'a mut Replanner,
    pub pending: &'a mut Pending,
    pub turns: &'a mut Turns,
    pub market: &'a mut Market,
    pub fleet: &'a mut Fleet,
    pub bookings: &'a mut Bookings,
    pub steering: &'a mut PodSteering,
}

impl Peers<'_> {
    pub(super) fn seating(&self) -> Seating<'_> {
        Seating::new(self.view, self.fleet, self.bookings)
    }
}
