//! Starts the parts of a live run, and stops them in order.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use tenon_control::{Controller, Steering};
use tenon_metrics::Metrics;
use tenon_model::{Key, Kind, Name, Timestamp};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::actions::{Api, Executor, Releases, WriteLimits};
use crate::buffers::{self, Rooms};
use crate::client::Client;
use crate::decode::SharedDecoder;
use crate::driver::{Driver, Inbox, Message, Parts};
use crate::election::Elector;
use crate::feeds::Feeder;
use crate::health::Readiness;
use crate::leadership::Leadership;
use crate::overlays::Overlays;
use crate::policies::Policies;
use crate::provider::{Context, Events, Provider};
use crate::recorder::Recorder;
use crate::rivals::RivalWatch;
use crate::run::{Process, RunOptions};
use crate::standby::GateKeeper;
use crate::view::{Feed, View};
use crate::webhook::{self, Webhook};
use crate::{scrape, state, takeover};

/// With the Lease's release, well within the 30 s that a pod is given by default.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(10);
/// Time for the watch to show the last pods that the webhook gated.
const GATE_LAG: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// How a session ended.
#[derive(PartialEq, Eq)]
pub(crate) enum End {
    Stopped,
    Again,
}

/// Each runs for as long as the session may.
type Tasks = JoinSet<anyhow::Result<End>>;

pub(crate) struct Session {
    client: Client,
    driver: Driver,
    leadership: Leadership,
    elector: Option<Arc<Elector>>,
    webhook: Option<Arc<Webhook>>,
    tasks: Tasks,
}

impl Session {
    pub(crate) async fn start(process: &Process, readiness: Readiness, is_first: bool) -> anyhow::Result<Self> {
        let Process { options, identity, .. } = process;
        let (mut config, mut tasks) = (options.config.clone(), Tasks::new());
        let dry_run = config.dry_run;
        let connection = Client::connect(&options.connection).await?;
        let connection = if dry_run { connection.read_only() } else { connection };
        takeover::require_definitions(&connection).await?;
        let ((inbox, messages), (events, received)) = (Inbox::new(), Events::channel());
        if !dry_run {
            watch_for_rivals(process, &connection, &inbox, is_first, &mut tasks).await?;
        }
        let (elector, leadership) = contend(process, &connection, &readiness, &mut tasks);
        let unfenced = connection.throttled(options.rate);
        let client = unfenced.clone().only_while(leadership.clone());

        let decoder = SharedDecoder::new();
        let metrics = start_metrics(process, &inbox, &leadership)?;
        let context = Context {
            client: client.clone(),
            events,
            leadership: leadership.clone(),
            dry_run,
            metrics: metrics.clone(),
        };
        let provider = (options.cloud.start)(context).await?;
        let feeder = Feeder { client: client.clone(), decoder: decoder.clone(), inbox: inbox.clone() };
        let mut webhook = None;
        if config.steering != Steering::Off && !dry_run {
            webhook = Some(Webhook::start(options, &feeder, &unfenced).await?);
        }
        (config.node_class, config.repair_rules) = (provider.node_class(), provider.repair_rules());
        config.catalog_is_complete |= provider.is_catalog_complete();
        config.seed = Timestamp::now().as_nanosecond() as u64;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), identity, steering = ?config.steering, dry_run, "starting");

        let policies = Policies::new(client.clone(), config.overrides.clone());
        let (relist_claims, mut view) = follow_cluster(options, &*provider, &feeder, &mut tasks);
        let rooms = Rooms::new();
        if config.gates.capacity_buffer {
            view.await_listing(buffers::FEED);
            let writer = if config.beside_karpenter { Leadership::never() } else { leadership.clone() };
            let following = rooms.follow(feeder.clone(), writer);
            tasks.spawn(async move { match following.await {} });
        }
        let turn = (readiness.clone(), (!dry_run).then(|| leadership.clone()));
        tasks.spawn(take_charge(turn, feeder, webhook.clone(), config.namespace.clone()));
        let (write_limits, own_pod) =
            (WriteLimits::new(), options.pod.clone().map(|pod| Key::new(config.namespace.clone(), pod)));
        let overlays = (!config.beside_karpenter).then(|| Overlays::new(client.clone()));
        let driver = Driver::new(Parts {
            controller: Controller::new(config),
            recorder: (!dry_run).then(|| Recorder::start(client.clone(), write_limits.clone(), own_pod)),
            gate_keeper: (!dry_run).then(|| GateKeeper::new(unfenced)),
            executor: Executor {
                api: Api { client: client.clone(), decoder },
                provider,
                webhook: webhook.clone(),
                placeholder_image: options.placeholder_image.clone(),
                inbox,
                metrics,
                write_limits,
                releases: Releases::default(),
            },
            policies,
            overlays,
            rooms,
            view,
            messages,
            events: received,
            readiness,
            relist_claims,
        });
        Ok(Self { client, driver, leadership, elector, webhook, tasks })
    }

    pub(crate) async fn run(mut self, stop: impl Future<Output = ()>) -> anyhow::Result<End> {
        let tasks = &mut self.tasks;
        let ended = self.driver.run_until(async {
            tokio::select! {
                () = stop => Ok(End::Stopped),
                // Going on after a panic would mean acting on a picture that no longer changes.
                Some(ended) = tasks.join_next() => ended.unwrap_or_else(|panic| Err(anyhow!("a task failed: {panic}"))),
            }
        });
        let result = ended.await;
        if matches!(result, Ok(End::Again)) {
            return result;
        }
        tracing::info!("shutting down");
        if self.leadership.is_held() && timeout(SHUTDOWN_LIMIT, self.wind_down()).await.is_err() {
            tracing::warn!("left some writes unfinished; the next leader takes them up");
        }
        self.tasks.shutdown().await;
        if let Some(elector) = &self.elector {
            elector.release().await;
        }
        result
    }

    async fn wind_down(&mut self) {
        self.driver.shut_down();
        self.webhook.iter().for_each(|webhook| webhook.close());
        self.driver.run_until(webhook::unregister(&self.client)).await;
        self.driver.run_until(sleep(GATE_LAG)).await;
        self.driver.finish_writes().await;
    }
}

/// A process does not start beside another autoscaler. One that comes later, as by Argo CD's self-heal, only pauses it.
async fn watch_for_rivals(
    Process { options, identity, .. }: &Process,
    client: &Client,
    inbox: &Inbox,
    is_first: bool,
    tasks: &mut Tasks,
) -> anyhow::Result<()> {
    let mut rival_watch =
        RivalWatch::new(client.clone(), options.rivals.clone(), identity.clone(), options.lease.clone());
    if is_first {
        rival_watch.require_none().await?;
    } else {
        rival_watch.look(inbox).await.context("cannot list Leases, to look for Karpenter")?;
    }
    let watching = rival_watch.keep_watch(inbox.clone());
    tasks.spawn(async move { match watching.await {} });
    Ok(())
}

/// Stands for election.
fn contend(
    Process { options, identity, .. }: &Process,
    client: &Client,
    readiness: &Readiness,
    tasks: &mut Tasks,
) -> (Option<Arc<Elector>>, Leadership) {
    if options.config.dry_run {
        return (None, Leadership::never());
    }
    let Some(lease) = &options.lease else { return (None, Leadership::always()) };
    let (elector, leadership) = Elector::new(client.clone(), lease.clone(), identity.clone());
    let (elector, readiness) = (Arc::new(elector), readiness.clone());
    let candidate = elector.clone();
    tasks.spawn(async move {
        candidate.hold(readiness).await;
        Ok(End::Again)
    });
    (Some(elector), leadership)
}

fn start_metrics(process: &Process, inbox: &Inbox, leadership: &Leadership) -> anyhow::Result<Metrics> {
    let RunOptions { cloud, config, hides_cluster_state, .. } = &process.options;
    let (provider, dry_run, hides_cluster_state) = (cloud.name.clone(), config.dry_run, *hides_cluster_state);
    let beside_karpenter = config.beside_karpenter;
    let options = tenon_metrics::Options { provider, beside_karpenter, dry_run, hides_cluster_state };
    let metrics = Metrics::new(Timestamp::now(), options);
    scrape::serve(&process.metrics, metrics.clone(), inbox.clone())?;
    let (leadership, handle) = (leadership.clone(), metrics.clone());
    tokio::spawn(async move {
        leadership.acquired().await;
        handle.set_leading(true);
    });
    Ok(metrics)
}

/// Starts the watches. Gives the signal that has the claims listed anew, and a view that awaits the first listings.
fn follow_cluster(
    options: &RunOptions,
    provider: &dyn Provider,
    feeder: &Feeder,
    tasks: &mut Tasks,
) -> (watch::Sender<()>, View) {
    let (relist_claims, claims_signal) = watch::channel(());
    let mut view = View::default();
    let common = tenon_api::RESOURCES.iter().filter(|it| it.watched).map(|it| it.kind);
    let common = common.filter(|kind| *kind != Kind::Overlay || options.config.gates.node_overlay);
    for kind in common.chain(provider.watched_kinds().iter().copied()) {
        view.await_listing(Feed::Objects(kind));
        let (feeder, signal) = (feeder.clone(), (kind == Kind::Claim).then(|| claims_signal.clone()));
        tasks.spawn(async move {
            match signal {
                Some(signal) => feeder.follow_anew_on(kind, signal).await,
                None => match feeder.follow(kind).await {},
            }
            Ok(End::Stopped)
        });
    }
    view.await_listing(Feed::Pause);
    let feeder = feeder.clone();
    tasks.spawn(async move { match feeder.follow_pause().await {} });
    (relist_claims, view)
}

/// Once the cluster is read and this process leads, or at once in a dry run, which has no leadership: takes up the
/// last leader's state, and its webhook.
async fn take_charge(
    (readiness, leadership): (Readiness, Option<Leadership>),
    Feeder { client, inbox, .. }: Feeder,
    webhook: Option<Arc<Webhook>>,
    namespace: Name,
) -> anyhow::Result<End> {
    readiness.ready().await;
    if let Some(leadership) = leadership {
        leadership.acquired().await;
        if let Err(error) = client.ensure_namespace(&namespace).await {
            tracing::warn!(%error, "cannot create Tenon's namespace");
        }
        match &webhook {
            Some(webhook) => webhook.open().await,
            // An earlier run may have been killed.
            None => webhook::unregister(&client).await,
        }
    }
    let states = loop {
        match state::restore(&client).await {
            Ok(states) => break states,
            Err(error) => tracing::warn!(%error, "cannot list NodePoolStates, and will try again"),
        }
        sleep(RETRY_PAUSE).await;
    };
    inbox.send(Message::TakeCharge(states)).await;
    match webhook {
        Some(webhook) => match webhook.maintain().await {},
        None => std::future::pending().await,
    }
}
