//! What a HorizontalPodAutoscaler, and KEDA around one, make of a total load with a target per replica.

use std::collections::VecDeque;

use tenon_model::SignedDuration;

/// How often the HPA's controller looks.
const SYNC_SECONDS: usize = 15;
/// KEDA looks every other time.
const POLL_SECONDS: i64 = 30;
/// In one period an HPA may double the replicas, or add this many.
const LEAST_GROWTH: u32 = 4;

pub(super) struct Rules {
    /// The load of one replica.
    pub(super) target: f64,
    /// The fewest replicas, from 1 to `max`.
    pub(super) min: u32,
    pub(super) max: u32,
    /// A load within this share of the replicas' target changes nothing.
    pub(super) tolerance: f64,
    /// Scaling down follows the highest recommendation of this long.
    pub(super) stabilization: SignedDuration,
    pub(super) idling: Option<Idling>,
}

/// Scaling to zero.
pub(super) struct Idling {
    /// A load above this is activity.
    pub(super) activation: f64,
    /// How long after the last activity the replicas go.
    pub(super) cooldown: SignedDuration,
}

struct State {
    replicas: u32,
    /// The recommendations that may yet be the window's highest: oldest and highest first.
    peaks: VecDeque<(SignedDuration, u32)>,
    last_active: SignedDuration,
}

impl Rules {
    /// Each change of the replicas within `length`, and when it happens.
    pub(super) fn changes(
        &self,
        replicas: u32,
        length: SignedDuration,
        load: impl Fn(SignedDuration) -> f64,
    ) -> impl Iterator<Item = (SignedDuration, u32)> {
        // A new HPA takes the replicas that it finds for its first recommendation.
        let start = SignedDuration::ZERO;
        let mut state = State { replicas, peaks: VecDeque::from([(start, replicas)]), last_active: start };
        (0..length.as_secs()).step_by(SYNC_SECONDS).map(SignedDuration::from_secs).filter_map(move |now| {
            let wanted = self.decide(&mut state, now, load(now));
            (std::mem::replace(&mut state.replicas, wanted) != wanted).then_some((now, wanted))
        })
    }

    fn decide(&self, state: &mut State, now: SignedDuration, load: f64) -> u32 {
        if let Some(idling) = &self.idling {
            let polls = now.as_secs() % POLL_SECONDS == 0;
            let is_active = polls && load > idling.activation;
            if is_active {
                state.last_active = now;
            }
            if state.replicas == 0 || (polls && !is_active && now - state.last_active >= idling.cooldown) {
                return u32::from(is_active);
            }
        }
        let current = state.replicas;
        let needed = load / self.target;
        let is_near = current > 0 && (needed / f64::from(current) - 1.0).abs() <= self.tolerance;
        let recommended = if is_near { current } else { needed.ceil() as u32 };
        let highest = state.remember(now, recommended, self.stabilization);
        let most = current.saturating_add(current.max(LEAST_GROWTH));
        current.clamp(recommended, highest).min(most).clamp(self.min, self.max)
    }
}

impl State {
    /// Notes a recommendation, and gives the highest within the window.
    fn remember(&mut self, now: SignedDuration, recommended: u32, window: SignedDuration) -> u32 {
        while self.peaks.pop_front_if(|(at, _)| now - *at >= window).is_some() {}
        while self.peaks.pop_back_if(|(_, earlier)| *earlier <= recommended).is_some() {}
        self.peaks.push_back((now, recommended));
        self.peaks[0].1
    }
}
