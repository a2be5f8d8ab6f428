//! `/metrics`. The page is made from a copy of the cluster, off the loop's thread.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use http::{StatusCode, header};
use tenon_metrics::Metrics;
use tenon_model::Timestamp;
use tokio::sync::{Mutex, oneshot};

use crate::driver::{Inbox, Message};
use crate::health;

#[derive(Clone)]
struct Scraper {
    metrics: Metrics,
    inbox: Inbox,
    /// A large cluster's page takes much memory, so one is made at a time.
    turn: Arc<Mutex<()>>,
}

pub(crate) fn serve(listener: &TcpListener, metrics: Metrics, inbox: Inbox) -> io::Result<()> {
    let scraper = Scraper { metrics, inbox, turn: Arc::default() };
    health::serve_routes(listener, Router::new().route("/metrics", get(scrape)).with_state(scraper))
}

async fn scrape(State(Scraper { metrics, inbox, turn }): State<Scraper>) -> Result<impl IntoResponse, StatusCode> {
    let (turn, (reply, copy)) = (turn.lock_owned().await, oneshot::channel());
    inbox.send(Message::Copy(reply)).await;
    let cluster = copy.await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let page = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        metrics.render(Timestamp::now(), cluster)
    });
    let page = page.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, tenon_metrics::CONTENT_TYPE)], page))
}
