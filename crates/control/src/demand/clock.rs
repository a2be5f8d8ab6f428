//! Workloads whose pods come by the clock: at even intervals, or on a CronJob's schedule.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{
    Cluster, CronSchedule, Key, Money, NodePool, Pod, ReservedRoom, RoomPurpose, Settings, SignedDuration, Timestamp,
    Uid, Workload,
};

use super::rule::{Fleet, MEMORY, size};
use crate::ids::PoolName;
use crate::move_counts::{WorkloadId, id_of};
use crate::view::View;

/// Pods that are made within this time are one rise, and a rise that is off by no more is on time.
const PUNCTUALITY: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Default)]
pub(super) struct Clock(BTreeMap<WorkloadId, Rhythm>);

#[derive(Debug, Default)]
struct Rhythm {
    /// A pod of the last rise, unless no next one can be expected.
    pod: Option<Arc<Pod>>,
    /// The controller that made the last rise, when that began, and how long after the one before.
    owner: Uid,
    last: Timestamp,
    period: Option<SignedDuration>,
    /// The pods of the last two rises.
    pods: (Option<u32>, u32),
    /// How many rises in a row have come after the same interval as the one before.
    streak: u32,
    /// When the next rise is due, and whether a CronJob says so.
    next: Option<(Timestamp, bool)>,
    /// Whether room that the pool has is kept for it, and whether any that it lacks has been asked for.
    is_awaited: bool,
    is_provided: bool,
}

impl Clock {
    pub fn observe(&mut self, cluster: &Cluster, pod: &Arc<Pod>) {
        let Some((at, owner)) = pod.created_at.zip(pod.owner.as_ref()) else { return };
        let first = || Rhythm { owner: owner.uid.clone(), last: at, ..Rhythm::default() };
        let rhythm = self.0.entry(id_of(series(pod))).or_insert_with(first);
        let interval = rhythm.last.duration_until(at);
        if interval > PUNCTUALITY {
            // A Job's later pods only take the room of its first ones.
            if pod.is_owned_by("Job") && rhythm.owner == owner.uid {
                return;
            }
            let is_on_time = rhythm.period.is_some_and(|period| (interval - period).abs() <= PUNCTUALITY);
            let streak = if is_on_time { rhythm.streak + 1 } else { 0 };
            *rhythm = Rhythm { period: Some(interval), pods: (Some(rhythm.pods.1), 0), streak, ..first() };
        }
        rhythm.pods.1 += 1;
        rhythm.pod = (rhythm.streak > 0 || cron_job(cluster, pod).is_some()).then(|| pod.clone());
    }

    /// The room for the rises that a node would be too late for if it were launched only after `slack`.
    pub fn foresee(&mut self, view: &View, pool: &PoolName, fleet: &Fleet, slack: SignedDuration) -> Vec<ReservedRoom> {
        let (now, settings, lead) = (view.now(), view.settings(pool), fleet.boot + slack + view.config().batch_idle);
        let mut rooms = Vec::new();
        for rhythm in self.0.values_mut().filter(|rhythm| !rhythm.is_provided) {
            rhythm.next = rhythm.next_rise(view.cluster());
            let Some(until_launch) =
                rhythm.next.filter(|(at, _)| now < *at).map(|(at, _)| now.duration_until(at) - lead)
            else {
                rhythm.is_awaited = false;
                continue;
            };
            rhythm.is_awaited =
                rhythm.rent(fleet, until_launch) <= settings.launch_cost && rhythm.pays(fleet, &settings, slack);
            rhythm.is_provided = rhythm.is_awaited && !until_launch.is_positive();
            let room = view.pool(pool).filter(|_| rhythm.is_provided).and_then(|spec| rhythm.room(spec));
            rooms.extend(room.map(|room| ReservedRoom { purpose: RoomPurpose::Forecast(pool.0.clone()), ..room }));
        }
        // A daily rise is bound only after its node has started.
        self.0
            .retain(|_, rhythm| rhythm.is_ahead(now) || rhythm.last.duration_until(now) <= MEMORY + lead + PUNCTUALITY);
        rooms
    }

    /// The room for the rises that are so near that keeping it costs less than launching it again.
    pub fn awaited(&self, pool: &NodePool, now: Timestamp) -> impl Iterator<Item = ReservedRoom> {
        self.0.values().filter(move |rhythm| rhythm.is_awaited && rhythm.is_ahead(now)).filter_map(|it| it.room(pool))
    }

    pub fn awaits_rise(&self, now: Timestamp) -> bool {
        self.0.values().any(|rhythm| rhythm.is_ahead(now))
    }
}

impl Rhythm {
    fn next_rise(&self, cluster: &Cluster) -> Option<(Timestamp, bool)> {
        match cron_job(cluster, self.pod.as_ref()?) {
            Some(job) => Some((job.next_after(self.last)?, true)),
            None => Some((self.last.checked_add(self.period.filter(|_| self.streak > 0)?).ok()?, false)),
        }
    }

    fn is_ahead(&self, now: Timestamp) -> bool {
        self.next.is_some_and(|(at, _)| now <= at + PUNCTUALITY)
    }

    fn pods(&self) -> u32 {
        self.pods.1.min(self.pods.0.unwrap_or(u32::MAX))
    }

    fn room(&self, pool: &NodePool) -> Option<ReservedRoom> {
        let pod = self.pod.as_ref()?;
        Some(ReservedRoom::for_recent_demand(pool, Some(pod), pod.shape.requests.clone(), self.pods()))
    }

    /// What its room costs for this time.
    fn rent(&self, fleet: &Fleet, time: SignedDuration) -> Money {
        let room = self.pod.as_ref().map_or(0.0, |pod| size(&pod.shape.requests)) * f64::from(self.pods());
        fleet.price.times(room * time.as_secs_f64() / 3600.0)
    }

    /// Whether the wait that it spares, less the time by which the room is early, outweighs a launch in vain. The odds
    /// that the rise comes are those of Laplace's rule of succession.
    fn pays(&self, fleet: &Fleet, settings: &Settings, early: SignedDuration) -> bool {
        let is_certain = self.next.is_some_and(|(_, is_certain)| is_certain);
        let gain = fleet.waiting(settings).times(self.pods().into()) - self.rent(fleet, early);
        let loss =
            settings.launch_cost + self.rent(fleet, settings.min_node_lifetime.max(fleet.boot + early + PUNCTUALITY));
        gain.times(f64::from(self.streak + 1)) > if is_certain { Money::ZERO } else { loss }
    }
}

/// The pod's workload. Jobs whose names differ only in their last part are one, as those of a CronJob are.
fn series(pod: &Pod) -> Workload<'_> {
    let workload = pod.workload();
    match workload.name.rsplit_once('-').filter(|_| workload.kind == "Job") {
        Some((name, _)) => Workload { kind: "CronJob", name, ..workload },
        None => workload,
    }
}

fn cron_job<'a>(cluster: &'a Cluster, pod: &Pod) -> Option<&'a CronSchedule> {
    let Workload { namespace, kind: "CronJob", name } = series(pod) else { return None };
    let job = cluster.cron_jobs.get(&Key::new(namespace, name))?;
    (job.schedule.is_some() || job.is_suspended).then_some(job)
}
