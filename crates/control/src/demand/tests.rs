use tenon_fixtures::{Fixture, NOW, key, pod};

use tenon_model::{CronSchedule, Money, Object, Settings, SignedDuration};

use super::clock::Clock;
use super::rule::{Fleet, Judgement};
use super::*;
use crate::testing::{default_pool, pass, said, small, view_of};

#[test]
fn a_pool_stabilizes_once_and_not_again_after_a_restart() {
    let (mut view, pool) = (view_of([small("n"), pod("web-0").on("n").objects()]), default_pool());
    let (mut out, mut state) = (Outbox::default(), NodePoolState::default());
    let end = view.now() + view.settings(&pool).stabilization_window;
    for _ in 0..2 {
        let mut demand = Demand::default();
        demand.restore(&pool, &state);
        demand.follow_pools(&view, &mut out);
        assert_eq!(demand.stabilizing_until(&view, &pool), Some(end));
        demand.save_into(&pool, &mut state);
        pass(&mut view, 10);
    }
    assert_eq!(said(&mut out), ["Stabilizing"]);
}

/// Ten nodes of 4 CPUs at 5 cents each. Launching one again costs as much as holding it for 22 minutes.
fn fleet() -> Fleet {
    Fleet {
        nodes: 10,
        room: 40.0,
        used: 20.0,
        price: Money::from_dollars(0.05),
        pod: 1.0,
        boot: SignedDuration::from_secs(36),
    }
}

/// The rule's answer after ten hours in which 10 CPUs left and came back after each of these minutes.
fn judged(gaps: &[i64], settings: &Settings) -> Judgement {
    let mut all = Gaps::default();
    gaps.iter().for_each(|gap| all.count(10.0, SignedDuration::from_mins(*gap), true, NOW));
    Judgement::of(&all, SignedDuration::from_hours(10), &fleet(), settings)
}

#[test]
fn a_window_covers_the_gaps_that_are_shorter_than_a_relaunch_is_worth() {
    let window = |gaps: &[i64]| judged(gaps, &Settings::default()).window.as_mins();
    assert_eq!([window(&[]), window(&[2, 3]), window(&[14, 14, 14]), window(&[90, 90])], [5, 5, 16, 5]);
    assert_eq!(window(&[10, 10, 10, 600]), 11);
}

#[test]
fn a_dearer_launch_or_wait_lengthens_the_window_and_the_setting_is_its_floor() {
    let dear = Money::from_dollars(1.0);
    for settings in
        [Settings { launch_cost: dear, ..Settings::default() }, Settings { wait_cost: dear, ..Settings::default() }]
    {
        assert_eq!(judged(&[80, 80], &settings).window.as_mins(), 90);
    }
    let settings = Settings { stabilization_window: SignedDuration::from_hours(30), ..Settings::default() };
    assert_eq!(judged(&[10], &settings).window.as_hours(), 30);
}

#[test]
fn a_larger_surplus_lasts_longer_and_none_beyond_the_payback() {
    let settings = Settings::default();
    // The window misses 50 CPUs in ten hours, so demand moves by 10 an hour.
    let judgement = judged(&[100; 5], &settings);
    assert_eq!(
        [5.0, 20.0, 120.0, 1e3].map(|surplus| judgement.time_for(surplus, &fleet(), &settings).as_mins()),
        [30, 120, 864, 1440]
    );
    assert_eq!(judged(&[], &settings).time_for(0.0, &fleet(), &settings), settings.payback);
}

#[test]
fn the_alternatives_are_told_with_their_cost() {
    let learned = judged(&[14; 10], &Settings::default()).learned(SignedDuration::from_hours(2));
    // In a day 240 CPUs come back. Each costs 1.85 cents if it is missed, and 1/12 of a cent for each minute held.
    assert_eq!((learned.windows[0], learned.cost()), ((300, 524), 280));
    assert!(learned.to_string().ends_with("last 2h; a window of 5m would have cost $2.44 a day more"), "{learned}");
}

/// The minutes at which room is asked for, when twenty pods of a Job come at these.
fn foreseen(rises: &[i64], cron_job: Option<CronSchedule>) -> Vec<i64> {
    let mut view = view_of([cron_job.into_iter().map(|job| Object::CronJob(job.into())).collect()]);
    let (mut clock, mut asked, slack) = (Clock::default(), Vec::new(), SignedDuration::from_secs(15));
    for second in (0..200 * 60).step_by(15) {
        if second % 60 == 0 && rises.contains(&(second / 60)) {
            let mut pod = pod("report").cpu(1000).job().build();
            pod.owner
                .iter_mut()
                .for_each(|it| (it.name, it.uid) = (format!("report-{second}").into(), (&*second.to_string()).into()));
            pod.created_at = Some(view.now());
            (0..20).for_each(|_| clock.observe(view.cluster(), &pod.clone().into()));
        }
        let rooms = clock.foresee(&view, &default_pool(), &fleet(), slack);
        asked.extend(rooms.iter().inspect(|room| assert_eq!(room.count, 20)).map(|_| (second + 60) / 60));
        pass(&mut view, 15);
    }
    asked
}

#[test]
fn a_rhythm_is_trusted_once_it_has_held_and_not_after_it_breaks() {
    assert_eq!(foreseen(&[0, 20, 40, 60, 80], None), [60, 80, 100]);
    assert_eq!(foreseen(&[0, 20, 45, 60, 90, 100], None), [0; 0]);
}

#[test]
fn a_cron_job_is_trusted_after_one_run_unless_it_is_suspended() {
    let start = NOW.as_second() / 60;
    let schedule = format!("{},{} * * * *", start % 60, (start + 25) % 60).parse().unwrap();
    let job =
        CronSchedule { key: key("report"), schedule: Some((schedule, jiff::tz::TimeZone::UTC)), is_suspended: false };
    assert_eq!(foreseen(&[0, 25, 60], Some(job.clone())), [25, 60, 85]);
    assert_eq!(foreseen(&[0, 20, 40, 60, 80], Some(CronSchedule { is_suspended: true, ..job })), [0; 0]);
}

#[test]
fn a_window_that_the_first_release_lengthened_is_read_as_a_gap() {
    let (view, pool) = (view_of([small("n"), pod("web-0").on("n").objects()]), default_pool());
    let history = History {
        since: Some(NOW - SignedDuration::from_hours(1)),
        lengthened: Some((NOW, 1200)),
        ..History::default()
    };
    let (mut state, mut demand) =
        (NodePoolState { history: history.into(), ..NodePoolState::default() }, Demand::default());
    demand.restore(&pool, &state);
    demand.follow_pools(&view, &mut Outbox::default());
    demand.tend(&view, &mut Outbox::default(), &Market::default(), &mut Replanner::default());
    demand.save_into(&pool, &mut state);
    assert_eq!((state.learned().unwrap().window_seconds, state.history.lengthened), (1350, None));
}
