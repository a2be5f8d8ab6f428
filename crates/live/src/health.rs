//! `/healthz` and `/readyz`. They share the loop's thread, so a stuck loop answers neither.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use http::StatusCode;
use tokio::net::TcpListener;

/// Whether the cluster has been read, and shutdown has not begun.
#[derive(Clone, Default)]
pub(crate) struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub(crate) fn set(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }
}

pub(crate) async fn serve(address: SocketAddr) -> anyhow::Result<Readiness> {
    let listener = TcpListener::bind(address).await;
    let listener =
        listener.with_context(|| format!("cannot serve health probes on {address} (--health-probe-port)"))?;
    let readiness = Readiness::default();
    let routes = Router::new().route("/healthz", get(async || "ok")).route("/readyz", get(ready));
    tokio::spawn(axum::serve(listener, routes.with_state(readiness.clone())).into_future());
    Ok(readiness)
}

async fn ready(State(readiness): State<Readiness>) -> (StatusCode, &'static str) {
    if readiness.0.load(Ordering::Relaxed) {
        (StatusCode::OK, "ok")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready")
    }
}
