//! Serves the page, to this machine's own browser alone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{RawQuery, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use serde_json::json;
use tenon_explain::{LEDGER_DAYS, Status};
use tenon_model::SignedDuration;
use tenon_report::live::{self, Scene};
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::sync::watch::{self, Receiver};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::{Sight, search};

/// A request for the next view waits so long for a change.
const LONGEST_POLL: Duration = Duration::from_secs(20);
const HEADERS: [(&str, &str); 4] = [
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cross-origin-resource-policy", "same-origin"),
];

#[derive(Clone)]
struct Site {
    sights: Receiver<Arc<Sight>>,
    /// The version of the latest view, and its JSON.
    views: Receiver<(String, Arc<str>)>,
    /// An explanation plans again, so they take turns.
    turn: Arc<Mutex<()>>,
}

/// Serves the page for the cluster at the URL `server` until the process ends. The listener is on loopback.
pub async fn serve(listener: TcpListener, server: &str, sights: Receiver<Arc<Sight>>) -> anyhow::Result<()> {
    let ((renderer, views), mut fresh) = (watch::channel(Default::default()), sights.clone());
    tokio::spawn(async move {
        loop {
            let sight = fresh.borrow_and_update().clone();
            renderer.send_replace(spawn_blocking(move || render(&sight)).await.expect("rendering does not panic"));
            if fresh.changed().await.is_err() {
                return;
            }
        }
    });
    let frame = live::frame(server);
    let routes = Router::new()
        .route("/", get(async move || Html(frame)))
        .route("/favicon.ico", get(StatusCode::NO_CONTENT))
        .route("/view", get(view))
        .route("/find", get(find))
        .route("/explain", get(explain))
        .layer(from_fn_with_state(listener.local_addr()?.port(), guard))
        .with_state(Site { sights, views, turn: Arc::default() });
    Ok(axum::serve(listener, routes).await?)
}

fn render(Sight { case, planned, fault }: &Sight) -> (String, Arc<str>) {
    let study = planned.as_deref().map(|(study, _)| study);
    let (fleet, since) = (case.fleet(study), SignedDuration::from_hours(24 * LEDGER_DAYS as i64));
    let (status, spending) = (Status::of(case, &fleet, study, Some(since)), case.spending());
    let plan = planned.as_deref().map(|(study, risks)| (study.plan(), risks));
    let parts = live::parts(Scene { status: &status, fleet: &fleet, spending: &spending, plan });
    let version = case.request.now.as_nanosecond().to_string();
    let view = json!({"version": version, "fault": fault.as_deref().unwrap_or_default(), "parts": parts});
    (version, view.to_string().into())
}

async fn guard(State(port): State<u16>, request: Request, next: Next) -> Response {
    if !is_own(request.headers(), port) {
        return (StatusCode::FORBIDDEN, "tenon ui answers only its own page, at 127.0.0.1 or localhost\n")
            .into_response();
    }
    let mut response = next.run(request).await;
    HEADERS
        .into_iter()
        .for_each(|(name, value)| drop(response.headers_mut().insert(name, HeaderValue::from_static(value))));
    response
}

/// Any site can make a browser send a request here, and one whose name resolves to loopback could read the answer too.
fn is_own(headers: &HeaderMap, port: u16) -> bool {
    let text = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    let host = text(header::HOST.as_str()).unwrap_or_default();
    let (name, given) = host.rsplit_once(':').unwrap_or((host, "80"));
    (["127.0.0.1", "localhost"].contains(&name) && given.parse() == Ok(port))
        && text(header::ORIGIN.as_str()).is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
        && text("sec-fetch-site").is_none_or(|site| ["none", "same-origin"].contains(&site))
}

async fn view(State(mut site): State<Site>, query: RawQuery) -> Response {
    let [after] = fields(query, ["after"]);
    let _ = timeout(LONGEST_POLL, site.views.wait_for(|(version, _)| !version.is_empty() && *version != after)).await;
    ([(header::CONTENT_TYPE, "application/json")], site.views.borrow().1.to_string()).into_response()
}

async fn find(State(site): State<Site>, query: RawQuery) -> String {
    let ([words], sight) = (fields(query, ["words"]), site.sights.borrow().clone());
    spawn_blocking(move || search::find(&sight.case.cluster, &words)).await.unwrap_or_default()
}

async fn explain(State(mut site): State<Site>, query: RawQuery) -> String {
    let ([kind, name], turn) = (fields(query, ["kind", "name"]), site.turn.clone().lock_owned().await);
    let planned = site.sights.wait_for(|sight| sight.planned.is_some()).await.ok().and_then(|it| it.planned.clone());
    let work = move || {
        let (_turn, planned) = (turn, planned?);
        Some(search::explain(&planned.0, &kind, &name).unwrap_or_else(|error| format!("In the latest plan, {error}.")))
    };
    spawn_blocking(work).await.ok().flatten().unwrap_or_else(|| "There is no plan to ask.".to_owned())
}

fn fields<const N: usize>(RawQuery(query): RawQuery, names: [&str; N]) -> [String; N] {
    let mut all: BTreeMap<_, _> = form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect();
    names.map(|name| all.remove(name).unwrap_or_default())
}
