//! `/healthz` and `/readyz`. They share the loop's thread, so a stuck loop answers neither.

use std::io;
use std::net::TcpListener;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use http::StatusCode;
use tokio::sync::watch;

/// Whether the cluster has been read, and shutdown has not begun.
#[derive(Clone, Default)]
pub(crate) struct Readiness(watch::Sender<bool>);

impl Readiness {
    pub(crate) fn set(&self, ready: bool) {
        self.0.send_replace(ready);
    }

    pub(crate) fn is_ready(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) async fn ready(&self) {
        let _ = self.0.subscribe().wait_for(|ready| *ready).await;
    }
}

pub(crate) fn serve(listener: &TcpListener) -> io::Result<Readiness> {
    let readiness = Readiness::default();
    let routes = Router::new().route("/healthz", get(async || "ok")).route("/readyz", get(ready));
    serve_routes(listener, routes.with_state(readiness.clone()))?;
    Ok(readiness)
}

/// Serves until the runtime ends. The port stays bound after that.
pub(crate) fn serve_routes(listener: &TcpListener, routes: Router) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener.try_clone()?)?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

async fn ready(State(readiness): State<Readiness>) -> (StatusCode, &'static str) {
    if readiness.is_ready() { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready") }
}
