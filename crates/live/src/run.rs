//! Starts the parts of a live run, and stops them in order.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use tenon_control::{Config, Controller, Event, Steering};
use tenon_model::{Catalog, Timestamp};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::actions::Executor;
use crate::client::{Client, Connection};
use crate::decode::SharedDecoder;
use crate::driver::{Driver, Inbox};
use crate::provider::{Kwok, Provider};
use crate::watch::Watch;
use crate::webhook::{self, Webhook};
use crate::{crds, health, state};

/// Well within the 30 s that a pod is given by default.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(15);
/// Time for the watch to show the last pods that the webhook gated.
const GATE_LAG: Duration = Duration::from_secs(1);

/// Where machines come from.
#[derive(Debug)]
pub enum Cloud {
    /// Node objects with nothing behind them, of these instance types.
    Kwok(Catalog),
}

/// How to run.
#[derive(Debug)]
pub struct RunOptions {
    /// The cluster.
    pub connection: Connection,
    /// The provider.
    pub cloud: Cloud,
    /// The loop's settings. Its node class and seed are filled in.
    pub config: Config,
    /// Where `/healthz` and `/readyz` are served.
    pub health_address: SocketAddr,
    /// Where the webhook is served, and where the API server is told to call it. Port 0 is any free one.
    pub webhook_address: SocketAddr,
}

/// Runs the control loop against a cluster until SIGTERM or SIGINT.
pub fn run(options: RunOptions) -> anyhow::Result<()> {
    // One thread carries all I/O and the loop; only the planner gets others.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(serve(options));
    runtime.shutdown_background();
    result
}

async fn serve(options: RunOptions) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    tokio::pin!(stop);
    let (client, mut driver, mut watches) = tokio::select! {
        started = start(options) => started?,
        () = &mut stop => return Ok(()),
    };
    // A watch ends only by a panic. Going on would mean acting on a picture that no longer changes.
    let ended = driver.run_until(async {
        tokio::select! {
            () = stop => Ok(()),
            ended = watches.join_next() => Err(anyhow::anyhow!("a watch has stopped: {ended:?}")),
        }
    });
    let result = ended.await;
    tracing::info!("shutting down");
    if timeout(SHUTDOWN_LIMIT, wind_down(&mut driver, &client)).await.is_err() {
        tracing::warn!("left some writes unfinished; the next start takes them up");
    }
    result
}

async fn start(options: RunOptions) -> anyhow::Result<(Client, Driver, JoinSet<()>)> {
    let RunOptions { connection, cloud, mut config, health_address, webhook_address } = options;
    let readiness = health::serve(health_address).await?;
    let client = Client::connect(&connection).await?;
    crds::require_installed(&client).await?;
    let (inbox, messages) = Inbox::new();
    let decoder = SharedDecoder::new();
    let provider: Box<dyn Provider> = match cloud {
        Cloud::Kwok(catalog) => Box::new(Kwok::new(client.clone(), decoder.clone(), catalog)),
    };
    let webhook = if config.steering == Steering::Off {
        // An earlier run may have been killed.
        webhook::unregister(&client).await;
        None
    } else {
        Some(Webhook::start(webhook_address, &config.namespace, &client, &decoder, &inbox).await?)
    };

    let now = Timestamp::now();
    config.node_class = provider.node_class();
    config.seed = now.as_nanosecond() as u64;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), steering = ?config.steering, "starting");
    let mut controller = Controller::new(config);
    controller.handle(now, Event::Catalog(provider.catalog()));
    state::restore(&client).await?.into_iter().for_each(|event| controller.handle(now, event));

    let kinds: BTreeSet<_> = tenon_api::RESOURCES.iter().map(|resource| resource.kind).collect();
    let watch = |&kind| Watch { kind, client: client.clone(), decoder: decoder.clone(), inbox: inbox.clone() }.run();
    let watches = kinds.iter().map(watch).collect();
    let executor = Executor::new(client.clone(), decoder, provider, webhook, inbox);
    Ok((client, Driver::new(controller, executor, messages, kinds, readiness), watches))
}

async fn wind_down(driver: &mut Driver, client: &Client) {
    driver.shut_down();
    driver.run_until(webhook::unregister(client)).await;
    driver.run_until(sleep(GATE_LAG)).await;
    driver.finish_writes().await;
}

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
