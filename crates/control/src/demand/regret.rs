//! What a pool learns from having to launch again what it removed: to wait longer, and to restart fewer pods.

use tenon_model::{Money, Resources, Settings, SignedDuration, Timestamp};

use crate::ids::PoolName;
use crate::market::prices::decay;
use crate::state::{History, Removal};
use crate::view::View;

/// A launch this soon after a removal, or within the window if that is longer, undoes it.
const REGRET: SignedDuration = SignedDuration::from_hours(1);
/// No window is lengthened beyond this.
const LONGEST_WINDOW: SignedDuration = SignedDuration::from_hours(24);
/// A lengthened window halves after so many of its lengths without a regret.
const HALVING_AFTER: i64 = 4;
/// A node is paid for, and of no use, for about so many hours while it starts and while it drains.
const IDLE_HOURS: f64 = 0.05;
/// For each percent by which demand swings, a drain must repay its one-off costs this many percent sooner.
const SWING_HASTE: f64 = 6.0;
/// Under swinging demand every plan finds a new packing. So a snug pool that has moved all its pods under it
/// within a day is this many times hastier on top.
const FATIGUE: f64 = 40.0;
/// A regret makes a pool wary for this long,
const WARINESS: SignedDuration = SignedDuration::from_hours(12);
/// while its peak fills this share of it,
const SNUG: f64 = 0.67;
/// and it then expects a saving to last for only so many windows.
const WARY_WINDOWS: f64 = 2.0;
/// However long those grow, it keeps this much haste for each percent of swing.
const LEAST_WARY_HASTE: f64 = 8.0;
/// Once a wary pool has moved each pod so many times in a day, its haste grows with the excess, to this power.
const DAILY_MOVES: f64 = 1.0;
const WEARINESS: i32 = 6;
/// A pool that launches each of its nodes anew so many times in about a day doubles its window at every regret.
const DAILY_RELAUNCHES: f64 = 3.5;
const DAY: SignedDuration = SignedDuration::from_hours(24);

/// What a pool launches for pending pods.
#[derive(Debug, Default)]
pub(crate) struct Relaunch {
    pub nodes: usize,
    /// The requests of the pods.
    pub pending: Resources,
    /// The pool's claims, with the new ones.
    pub pool_size: usize,
}

/// A pool's evictions of the last day.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Churn {
    pub moves: u32,
    pub under_steady_demand: u32,
}

/// The pool's stabilization window, and when it next shortens.
pub(super) fn window(history: &History, settings: &Settings, now: Timestamp) -> (SignedDuration, Timestamp) {
    let least = settings.stabilization_window;
    if let Some((mut since, seconds)) = history.lengthened.filter(|_| least.is_positive()) {
        let mut seconds = seconds.min(LONGEST_WINDOW.as_secs());
        while seconds > least.as_secs() {
            since = since.saturating_add(SignedDuration::from_secs(seconds * HALVING_AFTER)).unwrap_or(since);
            if now < since {
                return (SignedDuration::from_secs(seconds), since);
            }
            seconds /= 2;
        }
    }
    (least, Timestamp::MAX)
}

/// How many times sooner than the pool's `payback` a drain must repay its restarts, since a packing does not
/// outlast the demand that it was made for. `swing` is a share of `peak`.
pub(super) fn haste(
    view: &View,
    pool: &PoolName,
    history: &History,
    churn: Churn,
    swing: f64,
    peak: &Resources,
    window: SignedDuration,
) -> f64 {
    let room: Resources = view.nodes_of(pool).map(|node| &node.allocatable).sum();
    let is_snug = ["cpu", "memory", "pods"].iter().any(|name| peak.get(name) as f64 >= SNUG * room.get(name) as f64);
    let wary = view.settings(pool).payback.as_secs_f64() / (WARY_WINDOWS * window.as_secs_f64()).max(1.0);
    let per_swing = match (is_snug, has_regretted_within(history, WARINESS, view.now())) {
        (false, _) => SWING_HASTE,
        (true, false) => SWING_HASTE * fatigue(churn.moves.saturating_sub(churn.under_steady_demand), peak.pods),
        (true, true) => wary.max(LEAST_WARY_HASTE) * weariness(churn.moves, peak.pods),
    };
    1.0 + swing * per_swing
}

/// A voluntary removal can be regretted only if demand had fallen, as it last did at `fell`.
pub(super) fn note_removal(history: &mut History, fell: Option<Timestamp>, price: Money, pods: usize, now: Timestamp) {
    if fell.is_some_and(|at| at.duration_until(now) <= REGRET) {
        history.removal = Some(Removal { at: now, price: price.0, pods: u32::try_from(pods).unwrap_or(u32::MAX) });
    }
}

/// Returns the new window, if the pool has just removed a node. It then waits twice as long as its policy says, or
/// three times if regrets are frequent. It goes on doubling while a third of the returning demand finds no room or it
/// relaunches all day, up to where keeping a node costs as much as removing and relaunching it. `absorbed` is the
/// returning demand that found room.
pub(super) fn note_launches(
    history: &mut History,
    settings: &Settings,
    Relaunch { nodes, pending, pool_size }: &Relaunch,
    absorbed: &Resources,
    now: Timestamp,
) -> Option<SignedDuration> {
    let (window, _) = window(history, settings, now);
    let is_restless = has_regretted_within(history, WARINESS, now)
        && tally(&mut history.relaunches, *nodes, now) > DAILY_RELAUNCHES * *pool_size as f64;
    let is_regretted = |removal: &Removal| removal.at.duration_until(now) <= REGRET.max(window);
    let removal = history.removal.take().filter(is_regretted).filter(|_| window.is_positive())?;
    let disturbed = f64::from(removal.pods) + pending.pods as f64 / (*nodes).max(1) as f64;
    let one_off = settings.eviction_cost.times(disturbed) + settings.launch_cost;
    let hours = one_off.dollars() / (Money(removal.price) + settings.node_cost).dollars().max(1e-6) + IDLE_HOURS;
    let break_even = SignedDuration::from_secs((hours * 3600.0) as i64).min(LONGEST_WINDOW);
    let is_short = pending.cpu >= absorbed.cpu / 2 || pending.memory >= absorbed.memory / 2;
    let next = match (is_short || is_restless, has_regretted_within(history, REGRET, now)) {
        (true, _) => (window * 2).min(break_even).max(window),
        (false, true) => (window * 2).min(settings.stabilization_window * 3),
        (false, false) => window / 2,
    };
    let next = next.max(settings.stabilization_window * 2);
    history.lengthened = Some((now, next.as_secs()));
    Some(next)
}

fn has_regretted_within(history: &History, time: SignedDuration, now: Timestamp) -> bool {
    history.lengthened.is_some_and(|(at, _)| at.duration_until(now) <= time)
}

/// By how much a day's `moves` raise the haste of a snug pool without a regret.
fn fatigue(moves: u32, pods: i64) -> f64 {
    1.0 + FATIGUE * (f64::from(moves) / pods.max(1) as f64).min(1.0).powi(2)
}

/// By how much a day's `moves` raise the haste of a wary pool that has so many pods at its peak.
fn weariness(moves: u32, pods: i64) -> f64 {
    (f64::from(moves) / (DAILY_MOVES * pods.max(1) as f64)).max(1.0).powi(WEARINESS)
}

/// Adds to a count that fades over about a day, and is stored in thousandths with its time.
fn tally(stored: &mut Option<(Timestamp, i64)>, more: usize, now: Timestamp) -> f64 {
    let count = stored.map_or(0.0, |(at, thousandths)| thousandths as f64 / 1e3 * decay(at, now, DAY)) + more as f64;
    *stored = Some((now, (count * 1e3) as i64));
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_tires_only_once_each_pod_has_moved() {
        assert_eq!([0, 100, 200].map(|moves| weariness(moves, 100)), [1.0, 1.0, 64.0]);
        assert_eq!(weariness(0, 0), 1.0);
    }

    #[test]
    fn fatigue_spares_the_first_moves_and_has_a_ceiling() {
        assert_eq!([0, 25, 50, 100, 900].map(|moves| fatigue(moves, 100)), [1.0, 3.5, 11.0, 41.0, 41.0]);
    }

    #[test]
    fn steady_relaunches_add_up_to_about_a_days_worth() {
        let mut stored = None;
        let hourly = (0..24 * 14).map(|hour| tally(&mut stored, 1, Timestamp::UNIX_EPOCH + DAY / 24 * hour));
        let settled = hourly.fold(0.0, f64::max);
        assert!((24.0..36.0).contains(&settled), "{settled}");
        assert!(tally(&mut stored, 0, Timestamp::UNIX_EPOCH + DAY * 21) < 1.0);
    }
}
