//! One fleet for a batch of claims that ask for the same.

use std::sync::Arc;

use futures::future::try_join_all;
use tenon_control::Event;
use tenon_ec2::{CallError, CheckError, Choice, ErrorKind, FleetError, LaunchSpec, Order, Template, Trial, digest};
use tenon_model::{Timestamp, Uid};
use tokio::time::Instant;

use super::Machines;
use super::launch::{Entry, Step};
use crate::lock;
use crate::sdk::{Answer, FleetReply, FleetRequest, Override};

const NO_TEMPLATE: &str = "InvalidLaunchTemplate";
const TOKEN_REUSED: &str = "IdempotentParameterMismatch";

/// A request, and the claims that it is for.
pub(super) struct Fleet {
    /// Its overrides are in the order of the choices.
    request: FleetRequest,
    launch_spec: Arc<LaunchSpec>,
    order: Order,
    /// Their UIDs.
    claims: Vec<Uid>,
    /// How the last sending ended and, unless that was final, when.
    last: tokio::sync::Mutex<Option<(Step, Option<Instant>)>>,
}

impl Machines {
    pub(super) async fn order(&self, entries: &[Entry]) -> Step {
        let Entry { launch_spec, order } = &entries[0];
        let mut claims: Vec<Uid> = entries.iter().map(|entry| entry.launch_spec.claim.uid.clone()).collect();
        claims.sort();
        let mut request = match self.request(launch_spec, order, claims.len()).await {
            Ok(Some(request)) => request,
            Ok(None) => return Step::Next("a subnet has no free address".into()),
            Err(CheckError::Passing(why)) => return Step::Failed(why),
            Err(CheckError::Lasting(problem)) => return Step::Refused(problem.to_string()),
        };
        let fleet = {
            let mut ledger = lock(&self.ledger);
            let attempt = |uid: &Uid| ledger.launches.get(uid).map_or(0, |launch| launch.attempt);
            request.token = format!("tenon-{}", digest(claims.iter().map(|uid| format!("{uid}/{}", attempt(uid)))));
            let fleet = Arc::new(Fleet {
                request,
                launch_spec: launch_spec.clone(),
                order: order.clone(),
                claims,
                last: None.into(),
            });
            for uid in &fleet.claims {
                ledger.launches.entry(uid.clone()).and_modify(|launch| launch.unanswered = Some(fleet.clone()));
            }
            fleet
        };
        self.reserve_addresses(&fleet, 1);
        let step = self.send(&fleet).await;
        self.reserve_addresses(&fleet, -1);
        step
    }

    /// Asks EC2 whether the launch would be allowed. Unless it `makes_template`, nothing is written.
    pub(crate) async fn try_launch(&self, trial: &Trial, makes_template: bool) -> Result<Vec<Answer>, CheckError> {
        let Trial { launch_spec, order, subnet } = trial;
        let (template, choice) = (launch_spec.templates(order)?.remove(0).0, &order.choices[0]);
        let name = if makes_template { self.templates.ensure(&template).await? } else { template.name() };
        let request = fleet_request(launch_spec, order, 1, vec![override_for(choice, &name, &template, subnet)]);
        self.fleets.wait().await;
        let mut answers = self.sdk.try_launch(&request, (!makes_template).then_some(&template)).await;
        // EC2 may look for the template before it says whether a fleet is allowed.
        answers
            .retain(|(_, reply)| makes_template || !reply.as_ref().is_err_and(|it| it.code.starts_with(NO_TEMPLATE)));
        Ok(answers)
    }

    /// The request for an order, once its templates exist. `None` if one of its zones has run out of addresses.
    async fn request(
        &self,
        launch_spec: &LaunchSpec,
        order: &Order,
        count: usize,
    ) -> Result<Option<FleetRequest>, CheckError> {
        let templates = launch_spec.templates(order)?;
        let names = try_join_all(templates.iter().map(|(template, _)| self.templates.ensure(template))).await?;
        let (class, stock, now) = (&launch_spec.resolved.class, lock(&self.stock), Timestamp::now());
        let overrides = order.choices.iter().enumerate().map(|(at, choice)| {
            let used = templates.iter().position(|(_, positions)| positions.contains(&at))?;
            let subnet = stock.subnet_in(&choice.offering.zone, &class.status, now)?;
            Some(override_for(choice, &names[used], &templates[used].0, subnet))
        });
        Ok(overrides.collect::<Option<_>>().map(|overrides| fleet_request(launch_spec, order, count, overrides)))
    }

    /// While a fleet is under way, each subnet that it might fill counts as filled, so that the next goes elsewhere.
    fn reserve_addresses(&self, fleet: &Fleet, sign: i64) {
        let pods = fleet.order.choices.iter().map(|choice| choice.kind.capacity.pods).min().unwrap_or(0);
        let subnets: std::collections::BTreeSet<_> = fleet.request.overrides.iter().map(|it| &it.subnet).collect();
        let mut stock = lock(&self.stock);
        subnets.into_iter().for_each(|subnet| stock.hold_addresses(subnet, sign * pods * fleet.claims.len() as i64));
    }

    /// Sends the request, unless it has been answered or another of its claims has just tried.
    pub(super) async fn send(&self, fleet: &Fleet) -> Step {
        let asked = Instant::now();
        let mut last = fleet.last.lock().await;
        if let Some((step, _)) = last.as_ref().filter(|(_, ended)| ended.is_none_or(|ended| ended >= asked)) {
            return step.clone();
        }
        let (step, ended) = match self.sdk.create_fleet(&fleet.request).await {
            Ok(reply) => (self.settle(fleet, reply), None),
            Err(error) => match (FleetError::from(&error), error.kind) {
                (shortage, _) if shortage.is_shortage() => {
                    (self.settle(fleet, FleetReply { instances: vec![], errors: vec![shortage] }), None)
                }
                // Throttling may have met only the SDK's repeat of a request that went through.
                (_, ErrorKind::Uncertain | ErrorKind::Deferred) => {
                    (Step::Failed(error.to_string()), Some(Instant::now()))
                }
                (_, ErrorKind::Denied | ErrorKind::Rejected) => (self.reject(fleet, &error), None),
            },
        };
        *last = Some((step.clone(), ended));
        step
    }

    /// Hands out the instances of a reply, and learns from its errors.
    fn settle(&self, fleet: &Fleet, FleetReply { instances, errors }: FleetReply) -> Step {
        let is_unclear = instances.iter().any(|(_, at)| at.is_none()) || (instances.is_empty() && errors.is_empty());
        let (mut guard, mut stock) = (lock(&self.ledger), lock(&self.stock));
        let ledger = &mut *guard;
        let mut started = instances.iter().filter_map(|(id, at)| Some((id, (*at)?)));
        for uid in &fleet.claims {
            let Some(launch) = ledger.launches.get_mut(uid) else { continue };
            launch.unanswered = None;
            if launch.launch_spec.is_none() {
                continue;
            }
            match started.find(|(id, _)| !ledger.taken.contains_key(*id)) {
                Some((id, at)) => {
                    let (choice, used) = (&fleet.order.choices[at], &fleet.request.overrides[at]);
                    launch.assign(id, choice, &used.image);
                    stock.use_up(choice, &used.subnet);
                    ledger.take(id);
                }
                None if is_unclear => (launch.is_in_doubt, launch.token_seen_at) = (true, Some(Instant::now())),
                None => launch.attempt += 1,
            }
        }
        let sold_out = stock.learn(&fleet.order, &errors, &fleet.launch_spec.resolved.class.status, Timestamp::now());
        if !sold_out.is_empty() {
            self.events.send(Event::OutOfStock(sold_out));
        }
        if errors.iter().any(FleetError::lacks_spot_role) {
            tracing::warn!("no spot instance can start until the account has the role AWSServiceRoleForEC2Spot");
        }
        let words = |error: &FleetError| format!("ec2:CreateFleet failed: {}: {}", error.code, error.message);
        match errors.iter().find(|error| !error.is_shortage() && !error.is_refusal()) {
            None => Step::Next(errors.first().map_or_else(|| "EC2 started too few instances".into(), words)),
            Some(error) => {
                self.after(fleet, &CallError::new("ec2:CreateFleet", Some(400), Some(&error.code), &error.message))
            }
        }
    }

    /// The last sending was refused, but one before it may have gone through unanswered.
    fn reject(&self, fleet: &Fleet, error: &CallError) -> Step {
        let mut ledger = lock(&self.ledger);
        for uid in &fleet.claims {
            let Some(launch) = ledger.launches.get_mut(uid) else { continue };
            (launch.unanswered, launch.is_in_doubt) = (None, true);
            match error.code.as_str() {
                TOKEN_REUSED => launch.token_seen_at = Some(Instant::now()),
                _ => launch.attempt += 1,
            }
        }
        self.after(fleet, error)
    }

    fn after(&self, fleet: &Fleet, error: &CallError) -> Step {
        if error.code.starts_with(NO_TEMPLATE) {
            fleet.request.overrides.iter().for_each(|it| self.templates.forget(&it.template));
        }
        // Anything but a denial may pass: IAM takes seconds to make a new profile known to EC2.
        if error.kind == ErrorKind::Denied { Step::Refused(error.to_string()) } else { Step::Failed(error.to_string()) }
    }
}

fn override_for(choice: &Choice, name: &str, template: &Template, subnet: &str) -> Override {
    Override {
        template: name.to_owned(),
        image: template.image.clone(),
        instance_type: choice.kind.name.to_string(),
        zone: choice.offering.zone.to_string(),
        subnet: subnet.to_owned(),
    }
}

fn fleet_request(launch_spec: &LaunchSpec, order: &Order, count: usize, overrides: Vec<Override>) -> FleetRequest {
    let (market, context, tags) = (order.market, launch_spec.context(), launch_spec.tags());
    FleetRequest { token: String::new(), count, market, context, tags, overrides }
}
