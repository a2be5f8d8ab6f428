//! A live run, as a series of sessions. Each starts on standby, and ends at shutdown or when the Lease is lost.
//!
//! A session has a runtime of its own, so ending it drops every task at once, the provider's too.

use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use anyhow::Context;
use tenon_control::Config;
use tenon_model::{Key, Name};
use tokio::signal::unix::{SignalKind, signal};

use crate::connection::Connection;
use crate::election::IDENTITY_PREFIX;
use crate::health;
use crate::provider::Cloud;
use crate::rivals::Rivals;
use crate::session::{End, Session};
use crate::throttle::Rate;

const RESTART_PAUSE: Duration = Duration::from_secs(2);

/// How to run.
pub struct RunOptions {
    /// The cluster.
    pub connection: Connection,
    /// The limit on requests to it. Watches and the Lease are exempt.
    pub rate: Rate,
    /// The provider.
    pub cloud: Cloud,
    /// The loop's settings. Its node class, repair rules and seed are filled in.
    pub config: Config,
    /// The Lease to lead by. Without one, this process acts at once.
    pub lease: Option<Key>,
    /// Where another autoscaler would lead.
    pub rivals: Rivals,
    /// The pod that this process runs in, in Tenon's namespace.
    pub pod: Option<Name>,
    /// The name of that pod, or else of the host.
    pub host: String,
    /// Where `/healthz` and `/readyz` are served.
    pub health_address: SocketAddr,
    /// Where `/metrics` is served.
    pub metrics_address: SocketAddr,
    /// Whether to leave out the series of each pod and node.
    pub hides_cluster_state: bool,
    /// Where the webhook is served. Port 0 is any free one.
    pub webhook_address: SocketAddr,
    /// The Service by which the API server calls the webhook, and the Secret of its authority. Without one, the API
    /// server is told the address.
    pub webhook_service: Option<Name>,
    /// The image of the pods that hold headroom.
    pub placeholder_image: Name,
}

/// What outlasts a session.
pub(crate) struct Process {
    pub(crate) options: RunOptions,
    /// The name that it puts on the Lease. A process that takes the place of a killed one has the same.
    pub(crate) identity: String,
    pub(crate) metrics: TcpListener,
    health: TcpListener,
}

/// Runs the control loop against a cluster until SIGTERM or SIGINT.
pub fn run(options: RunOptions) -> anyhow::Result<()> {
    let health = listen(options.health_address, "health probes", "--health-probe-port")?;
    let identity = format!("{IDENTITY_PREFIX}{}_{}", options.host, health.local_addr()?.port());
    let metrics = listen(options.metrics_address, "metrics", "--metrics-port")?;
    let process = Process { options, identity, metrics, health };
    let mut is_first = true;
    while block_on(serve(&process, std::mem::take(&mut is_first)))? == End::Again {}
    Ok(())
}

/// Runs `work` on a runtime of its own, whose tasks end with it.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // One thread carries all I/O and the loop; only the planner and the metrics page get others.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

async fn serve(process: &Process, is_first: bool) -> anyhow::Result<End> {
    let mut stop = std::pin::pin!(stop_signal()?);
    let readiness = health::serve(&process.health)?;
    let start = async {
        match Session::start(process, readiness, is_first).await {
            Err(error) if !is_first => {
                tracing::warn!(error = format!("{error:#}"), "cannot stand by, and will try again");
                tokio::time::sleep(RESTART_PAUSE).await;
                Ok(None)
            }
            started => started.map(Some),
        }
    };
    let session = tokio::select! {
        started = start => started?,
        () = &mut stop => return Ok(End::Stopped),
    };
    match session {
        Some(session) => session.run(stop).await,
        None => Ok(End::Again),
    }
}

pub(crate) fn listen(address: SocketAddr, what: &str, flag: &str) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).with_context(|| format!("cannot serve {what} on {address} ({flag})"))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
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
