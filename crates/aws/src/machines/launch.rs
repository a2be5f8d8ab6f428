//! One claim's way to an instance.
//!
//! A fleet whose reply is lost may have started instances. Its claims therefore ask for nothing else until the same
//! request, with the same client token, has been answered. A new process cannot repeat a request that it never saw, so
//! it first looks for an instance that is set up as the claim asks and belongs to no other.

use std::sync::Arc;
use std::time::Duration;

use tenon_control::{Instance, Outcome};
use tenon_ec2::{CallError, Choice, LaunchSpec, Order, instance_id, provider_id};
use tenon_model::{Claim, SignedDuration, Timestamp};
use tokio::time::Instant;

use super::Machines;
use super::fleets::Fleet;
use crate::lock;

/// Enough to fall back from reservations to spot to on-demand, with a full subnet on the way.
const MOST_FLEETS: usize = 6;
/// How long EC2 is given to list an instance that it has started.
const LISTING_LAG: Duration = Duration::from_secs(45);
/// Creation times are whole seconds, on another clock.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);

/// What is known of a claim's launch.
#[derive(Default)]
pub(super) struct Launch {
    /// What to launch, until it has an instance.
    pub launch_spec: Option<Arc<LaunchSpec>>,
    pub instance: Option<Instance>,
    /// The fleet that it is part of and that has not been answered.
    pub unanswered: Option<Arc<Fleet>>,
    /// Part of the client token. EC2 would answer an old token with the old failure.
    pub attempt: u32,
    /// Whether an instance may have been started for it unseen.
    pub is_in_doubt: bool,
    /// When EC2 said that it knows the token, but not what came of it.
    pub token_seen_at: Option<Instant>,
}

/// A claim's place in a batch.
pub(super) struct Entry {
    pub launch_spec: Arc<LaunchSpec>,
    pub order: Order,
}

/// What a claim does after a fleet, unless it got an instance.
#[derive(Clone, Debug)]
pub(super) enum Step {
    /// Ask for what is left. This says what was not.
    Next(String),
    /// Have the loop try again.
    Failed(String),
    /// Have the loop give the claim up.
    Refused(String),
}

impl Launch {
    pub fn instance_id(&self) -> Option<&str> {
        instance_id(&self.instance.as_ref()?.provider_id)
    }

    pub fn assign(&mut self, id: &str, choice: &Choice, image: &str) {
        let Some(launch_spec) = self.launch_spec.take() else { return };
        let [capacity, allocatable] = launch_spec.resources_of(choice);
        self.instance = Some(Instance {
            provider_id: provider_id(&choice.offering.zone, id),
            labels: launch_spec.labels_of(choice),
            annotations: launch_spec.annotations(),
            image_id: Some(image.into()),
            capacity,
            allocatable,
        });
    }
}

impl Machines {
    /// Answers `Action::Launch`.
    pub async fn launch(self: Arc<Self>, launch_spec: LaunchSpec) -> Outcome<Instance> {
        let (claim, launch_spec) = (launch_spec.claim.clone(), Arc::new(launch_spec));
        self.enter(launch_spec.clone());
        let mut lack = "no available offering meets the claim's requirements".to_owned();
        for _ in 0..MOST_FLEETS {
            let step = self.step(&launch_spec).await;
            match (self.started(&claim), step) {
                (Some(instance), _) => return Outcome::Done(instance),
                (None, Some(Step::Next(why))) => lack = why,
                (None, Some(Step::Failed(why))) => return Outcome::Failed(why),
                (None, Some(Step::Refused(why))) => return Outcome::Refused(why),
                (None, None) => {
                    // What EC2 refuses one class is no shortage for the others.
                    let (stock, now) = (lock(&self.stock), Timestamp::now());
                    let refusal = launch_spec.choices.iter().find_map(|choice| stock.refusal(choice, now));
                    return refusal.map_or(Outcome::Blocked(lack), |why| Outcome::Refused(why.to_owned()));
                }
            }
        }
        Outcome::Failed(lack)
    }

    /// The instance that this process has started for the claim.
    pub(crate) fn started(&self, claim: &Claim) -> Option<Instance> {
        lock(&self.ledger).launches.get(&claim.uid)?.instance.clone()
    }

    pub(super) fn enter(&self, launch_spec: Arc<LaunchSpec>) {
        let mut ledger = lock(&self.ledger);
        let is_inherited = launch_spec.claim.created_at.is_none_or(|at| at < ledger.began_at + CLOCK_SKEW);
        let fresh = || Launch { is_in_doubt: is_inherited, ..Launch::default() };
        let launch = ledger.launches.entry(launch_spec.claim.uid.clone()).or_insert_with(fresh);
        // A fleet that is under way was asked for with the earlier version of the class.
        if launch.instance.is_none() && launch.unanswered.is_none() {
            launch.launch_spec = Some(launch_spec);
        }
    }

    /// `None` if there is nothing left to ask for.
    async fn step(self: &Arc<Self>, launch_spec: &Arc<LaunchSpec>) -> Option<Step> {
        let uid = &launch_spec.claim.uid;
        let unanswered = lock(&self.ledger).launches.get(uid)?.unanswered.clone();
        if let Some(fleet) = unanswered {
            self.fleets.wait().await;
            return Some(self.send(&fleet).await);
        }
        if let Err(error) = self.search(uid).await {
            return Some(Step::Failed(error.to_string()));
        }
        {
            let mut ledger = lock(&self.ledger);
            let launch = ledger.launches.get_mut(uid).filter(|launch| launch.instance.is_none())?;
            if launch.token_seen_at.is_some_and(|at| at.elapsed() < LISTING_LAG) {
                let why = "an earlier request may have started its instance, which EC2 does not list yet";
                return Some(Step::Failed(why.into()));
            }
            launch.attempt += u32::from(launch.token_seen_at.take().is_some());
            (launch.is_in_doubt, launch.launch_spec) = (false, Some(launch_spec.clone()));
        }
        let order = launch_spec.order(&lock(&self.stock), Timestamp::now())?;
        let (machines, key) = (self.clone(), order.key);
        let run = move |entries: Vec<Entry>| {
            let machines = machines.clone();
            async move { vec![machines.order(&entries).await; entries.len()] }
        };
        Some(self.fleets.join(key, Entry { launch_spec: launch_spec.clone(), order }, run).await)
    }

    /// Gives a claim that is in doubt an instance that suits it and that no claim has, if EC2 lists one.
    pub(super) async fn search(&self, uid: &str) -> Result<(), CallError> {
        let in_doubt =
            lock(&self.ledger).launches.get(uid).filter(|it| it.is_in_doubt).and_then(|it| it.launch_spec.clone());
        let Some(launch_spec) = in_doubt else { return Ok(()) };
        let inventory = self.inventory(Instant::now()).await?;
        let mut ledger = lock(&self.ledger);
        let mut free = inventory.values().filter(|instance| !ledger.taken.contains_key(&instance.id));
        let found = free.find_map(|instance| Some((instance, launch_spec.adopts(instance)?)));
        if let Some(((instance, choice), launch)) = found.zip(ledger.launches.get_mut(uid)) {
            tracing::info!(
                claim = &*launch_spec.claim.name,
                instance = instance.id,
                "found the instance of an earlier launch"
            );
            launch.assign(&instance.id, choice, &instance.image);
            ledger.take(&instance.id);
        }
        Ok(())
    }
}
