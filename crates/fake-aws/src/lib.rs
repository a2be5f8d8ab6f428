//! An AWS account on loopback, with what moto lacks: prices, paging, throttling, shortages and lost replies.
//!
//! It serves the calls of Karpenter's stock IAM policy, for the cluster [`CLUSTER`], and checks each against that
//! policy. A test that ends with a call which the policy forbids fails when the [`FakeAws`] is dropped.

mod account;
mod describe;
mod fleet;
mod policy;
mod services;
mod wire;

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use account::{Account, Fault, Image, Instance, InstanceType, Profile, Reservation, Subnet, Tags, Template, tags};
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::request::Parts;
use axum::response::Response;
use axum_server::tls_rustls::RustlsConfig;
use tokio::sync::oneshot;
pub use wire::Call;
use wire::Refusal;

/// The cluster that the policy is for.
pub const CLUSTER: &str = "shop";
/// Its region.
pub const REGION: &str = "us-east-1";
/// The role that the policy lets nodes have.
pub const NODE_ROLE: &str = "KarpenterNodeRole-shop";
/// A poll of an empty queue ends after this long, rather than the 20 s asked for.
const EMPTY_POLL: Duration = Duration::from_millis(300);

type Shared = Arc<Mutex<Account>>;

/// A running fake. It stops on drop.
pub struct FakeAws {
    /// What `AWS_ENDPOINT_URL` should be.
    pub url: String,
    account: Shared,
    _stop: oneshot::Sender<()>,
}

impl FakeAws {
    /// Serves [`Account::default`] on a free loopback port.
    pub fn start() -> Self {
        Self::serve(None)
    }

    /// The same over TLS, with its certificate as PEM, which no system trusts.
    pub fn with_tls() -> (Self, String) {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate");
        (Self::serve(Some([made.cert.pem(), made.signing_key.serialize_pem()])), made.cert.pem())
    }

    fn serve(tls: Option<[String; 2]>) -> Self {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port");
        listener.set_nonblocking(true).expect("a socket");
        let url = format!(
            "http{}://{}",
            if tls.is_some() { "s" } else { "" },
            listener.local_addr().expect("a bound address")
        );
        let (account, (_stop, stopped)) = (Shared::default(), oneshot::channel());
        let router = axum::Router::new().fallback(answer).with_state(account.clone());
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
            runtime.block_on(async {
                if let Some([certificate, key]) = tls {
                    let config = RustlsConfig::from_pem(certificate.into(), key.into()).await.expect("a key pair");
                    let server = axum_server::from_tcp_rustls(listener, config).expect("a listener");
                    tokio::spawn(server.serve(router.into_make_service()));
                } else {
                    let listener = tokio::net::TcpListener::from_std(listener).expect("a listener");
                    tokio::spawn(axum::serve(listener, router).into_future());
                }
                stopped.await.ok();
            });
        });
        Self { url, account, _stop }
    }

    /// The account, to look at or to change. No call is answered meanwhile.
    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for FakeAws {
    fn drop(&mut self) {
        let violations = self.account().violations.clone();
        assert!(violations.is_empty() || std::thread::panicking(), "the stock policy forbids: {violations:#?}");
    }
}

async fn answer(State(account): State<Shared>, parts: Parts, body: Bytes) -> Response {
    let call = Call::read(&parts, &body);
    let (reply, is_idle) = {
        let mut account = account.lock().unwrap_or_else(PoisonError::into_inner);
        (account.serve(&call), call.action == "sqs:ReceiveMessage" && account.queue.is_empty())
    };
    if is_idle {
        tokio::time::sleep(EMPTY_POLL).await;
    }
    match reply {
        Some(reply) => call.render(reply),
        None => Response::new(Body::from_stream(futures::stream::iter([Err::<Bytes, _>("the connection breaks")]))),
    }
}

impl Account {
    fn lacks_profile_of(&self, call: &Call) -> bool {
        let template = self.templates.get(call.get("LaunchTemplate.LaunchTemplateName"));
        template.is_some_and(|it| !self.profiles.contains_key(it.data.get("IamInstanceProfile.Name")))
    }

    /// `None` if the reply is lost.
    fn serve(&mut self, call: &Call) -> Option<wire::Reply> {
        self.calls.push(call.clone());
        if let Err(rule) = policy::check(self, call) {
            self.violations.push(format!("{}: {rule}", call.action));
            return Some(Err(Refusal::denied(call)));
        }
        // A fleet reports what its launches are denied among its errors.
        let is_forbidden = call.action != "ec2:CreateFleet" && self.forbidden.iter().any(|text| call.mentions(text));
        if is_forbidden || self.denied.contains(&call.action) {
            return Some(Err(Refusal::denied(call)));
        }
        if !self.take_token(&call.action) {
            self.throttled += 1;
            return Some(Err(Refusal::new(503, "RequestLimitExceeded", "Request limit exceeded.")));
        }
        let fault = self.faults.get_mut(&call.action).and_then(|faults| faults.pop_front());
        let reply = match fault {
            Some(Fault::Refuse(status, code)) => Err(Refusal::new(status, code, "as the test wishes")),
            _ if self.lacks_profile_of(call) => {
                Err(Refusal::new(400, "InvalidParameterValue", "Invalid IAM Instance Profile name"))
            }
            _ if call.get("DryRun") == "true" => Err(Refusal::new(412, "DryRunOperation", "It would have succeeded.")),
            _ => self.ec2(call).or_else(|| self.other_service(call)).expect("the policy allows only known actions"),
        };
        (fault != Some(Fault::LoseReply)).then_some(reply)
    }
}
