//! Lends each owner the others that it works through.

/// Borrows from `$own` the fields that an owner's `Peers` name. A function would borrow the owner too.
macro_rules! peers {
    ($own:ident, drains) => {
        peers!($own, drains: view store out replanner pending turns market fleet bookings steering)
    };
    ($own:ident, lifecycle) => {
        peers!($own, lifecycle: view steering drains out pending turns market fleet bookings)
    };
    ($own:ident, shedding) => {
        peers!($own, shedding: view demand bookings steering out fleet)
    };
    ($own:ident, pools) => {
        peers!($own, pools: view market drains out fleet)
    };
    ($own:ident, provisioner) => {
        peers!($own, provisioner: view market steering drains out pending demand fleet bookings lifecycle)
    };
    ($own:ident, consolidator) => {
        peers!($own, consolidator: view market bookings shedding drains out replanner pending demand fleet steering)
    };
    ($own:ident, $owner:ident: $($peer:ident)*) => {
        &mut $crate::$owner::Peers { $($peer: &mut $own.$peer),* }
    };
}

pub(crate) use peers;
