//! A way to the API server on which a test can hold back chosen requests and replies.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::Response;
use futures::StreamExt;
use http::{StatusCode, header};
use tokio::net::TcpListener;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// It serves on loopback for as long as its testbed lives.
pub struct Proxy {
    pub(crate) kubeconfig: PathBuf,
    pub(crate) traffic: Traffic,
}

/// What it catches waits until it is dropped.
pub struct Hold(Arc<Rule>);

struct Rule {
    leg: Leg,
    matches: Box<dyn Fn(&str) -> bool + Send + Sync>,
    caught: AtomicUsize,
}

#[derive(Clone, Copy, PartialEq)]
enum Leg {
    Request,
    Reply,
}

#[derive(Clone, Default)]
pub(crate) struct Traffic(Arc<Mutex<Ledger>>);

#[derive(Default)]
struct Ledger {
    requests: Vec<String>,
    rules: Vec<Weak<Rule>>,
}

impl Proxy {
    /// A kubeconfig that leads through it.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig.clone()
    }

    /// Every request that has come, as in `GET /api/v1/pods?limit=500`.
    pub fn requests(&self) -> Vec<String> {
        self.traffic.ledger().requests.clone()
    }

    /// Keeps such requests from the API server. One whose sender gives up meanwhile never gets there.
    pub fn hold_requests(&self, matches: impl Fn(&str) -> bool + Send + Sync + 'static) -> Hold {
        self.hold(Leg::Request, Box::new(matches))
    }

    /// Lets such requests take effect and keeps their replies, also the rest of a watch that is already open.
    pub fn hold_replies(&self, matches: impl Fn(&str) -> bool + Send + Sync + 'static) -> Hold {
        self.hold(Leg::Reply, Box::new(matches))
    }

    fn hold(&self, leg: Leg, matches: Box<dyn Fn(&str) -> bool + Send + Sync>) -> Hold {
        let rule = Arc::new(Rule { leg, matches, caught: AtomicUsize::new(0) });
        self.traffic.ledger().rules.push(Arc::downgrade(&rule));
        Hold(rule)
    }
}

impl Hold {
    /// Whether anything has had to wait.
    pub fn has_caught(&self) -> bool {
        self.0.caught.load(Ordering::Relaxed) > 0
    }
}

impl Traffic {
    /// Forwards to `upstream`, and gives the port.
    pub(crate) async fn serve(&self, upstream: kube::Client) -> u16 {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a loopback port");
        let port = listener.local_addr().expect("a bound address").port();
        let routes = Router::new().fallback(forward).with_state((self.clone(), upstream));
        tokio::spawn(axum::serve(listener, routes).into_future());
        port
    }

    async fn pass(&self, leg: Leg, request: &str) {
        while self.is_held(leg, request) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn is_held(&self, leg: Leg, request: &str) -> bool {
        let ledger = self.ledger();
        let rule = ledger.rules.iter().filter_map(Weak::upgrade).find(|it| it.leg == leg && (it.matches)(request));
        rule.map(|rule| rule.caught.fetch_add(1, Ordering::Relaxed)).is_some()
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn forward(
    State((traffic, upstream)): State<(Traffic, kube::Client)>,
    request: Request,
) -> Result<Response, StatusCode> {
    let (mut head, body) = request.into_parts();
    let line: Arc<str> = format!("{} {}", head.method, head.uri).into();
    head.headers.remove(header::HOST);
    let body = to_bytes(body, usize::MAX).await.map_err(|_| StatusCode::BAD_REQUEST)?;
    traffic.ledger().requests.push(line.to_string());
    traffic.pass(Leg::Request, &line).await;
    let reply = upstream.send(Request::from_parts(head, body.into())).await.map_err(|_| StatusCode::BAD_GATEWAY)?;
    traffic.pass(Leg::Reply, &line).await;
    let delay = move |chunk| {
        let (traffic, line) = (traffic.clone(), line.clone());
        async move {
            traffic.pass(Leg::Reply, &line).await;
            chunk
        }
    };
    Ok(reply.map(|body| Body::from_stream(Body::new(body).into_data_stream().then(delay))))
}
