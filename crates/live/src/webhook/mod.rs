//! The mutating webhook that aims new pods at their nodes. It fails open: a pod is admitted whatever happens here.
//!
//! But each call that gets no answer delays a pod, so workloads are sent here only while probes arrive.

mod authority;
mod calls;
mod registration;
mod review;
mod service;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::RustlsConfig;
use serde_json::Value;
use tenon_control::Outcome;
use tenon_model::{Name, Pod, Timestamp};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use self::calls::Calls;
use self::registration::Hooks;
pub use self::registration::WEBHOOK_REGISTRATION;
use self::review::Reviewer;
pub use self::service::LEADER_LABEL;
use self::service::Service;
use crate::client::{Client, Patch};
use crate::feeds::Feeder;
use crate::run::{RunOptions, listen};

/// The API server takes a moment to load a new registration.
const PROBE_PATIENCE: Duration = Duration::from_secs(3);
const PROBE_PAUSE: Duration = Duration::from_millis(100);
const RENEWAL_INTERVAL: Duration = Duration::from_hours(12);
const UNREACHED: &str = "the API server did not reach the webhook";

pub(crate) struct Webhook {
    client: Client,
    namespace: Name,
    address: SocketAddr,
    service: Option<Service>,
    tls: RustlsConfig,
    /// The authorities that the API server is to trust, as PEM.
    bundle: Mutex<String>,
    /// What this process last registered. It is locked throughout a probe.
    registered: Mutex<Option<Hooks>>,
    calls: Calls,
    is_closed: AtomicBool,
    /// How many probe pods the API server has shown the webhook.
    probes_seen: Arc<AtomicU64>,
}

impl Webhook {
    /// Serves the webhook, which nobody calls yet. `unfenced` may write on standby.
    pub(crate) async fn start(options: &RunOptions, feeder: &Feeder, unfenced: &Client) -> anyhow::Result<Arc<Self>> {
        let (Feeder { client, decoder, inbox }, namespace) = (feeder.clone(), options.config.namespace.clone());
        let flag = if options.webhook_service.is_some() { "--webhook-port" } else { "--webhook-address" };
        let listener = listen(options.webhook_address, "the webhook", flag)?;
        let address = listener.local_addr()?;
        let pair = rcgen::generate_simple_self_signed([address.ip().to_string()])?;
        let tls = RustlsConfig::from_der(vec![pair.cert.der().to_vec()], pair.signing_key.serialize_der()).await?;

        let probes_seen = Arc::<AtomicU64>::default();
        let reviewer = Reviewer { decoder, inbox, probes_seen: probes_seen.clone() };
        let server = axum_server::from_tcp_rustls(listener, tls.clone())?;
        let server = server.map(|tls| tls.acceptor(NoDelayAcceptor::new()));
        tokio::spawn(server.serve(reviewer.routes().into_make_service()));

        let named = options.webhook_service.clone().zip(options.pod.clone());
        let service = named.map(|(name, pod)| Service { namespace: namespace.clone(), name, pod });
        if let Some(service) = &service
            && let Err(error) = service.leave(unfenced).await
        {
            tracing::warn!(%error, "cannot take this pod out of the webhook's Service");
        }
        let (bundle, is_closed) = (Mutex::new(pair.cert.pem()), AtomicBool::new(false));
        let (registered, calls) = Default::default();
        Ok(Arc::new(Self {
            client,
            namespace,
            address,
            service,
            tls,
            bundle,
            registered,
            calls,
            is_closed,
            probes_seen,
        }))
    }

    /// Replaces the last leader's registration with one for probes. If that fails, each probe tries again.
    pub(crate) async fn open(&self) {
        if let Err(error) = self.register(Hooks::Probe, &mut *self.registered.lock().await).await {
            tracing::warn!(error = format!("{error:#}"), "cannot register the webhook");
        }
    }

    /// Keeps a probe that is under way from registering the webhook again.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub(crate) fn note_call(&self) {
        self.calls.note_call(Instant::now());
    }

    /// Takes note of a pod that has just been created.
    pub(crate) fn note_pod(&self, pod: &Pod) {
        if registration::is_asked_about(pod, &self.namespace) {
            self.calls.expect_call(Instant::now());
        }
    }

    /// Keeps the certificate valid, and the steering hook registered only while it is reached.
    pub(crate) async fn maintain(&self) -> Infallible {
        tokio::select! {
            never = self.keep_certified() => never,
            never = self.follow_up_missed_calls() => never,
        }
    }

    /// Replaces the certificate long before it ends. Only a new authority takes a write.
    async fn keep_certified(&self) -> Infallible {
        loop {
            sleep(RENEWAL_INTERVAL).await;
            match self.certify().await {
                Ok(true) => self.check().await,
                Ok(false) => {}
                Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot renew the webhook's certificate"),
            }
        }
    }

    /// The loop probes only when it has something to steer, and the way may break at any time.
    async fn follow_up_missed_calls(&self) -> Infallible {
        loop {
            self.calls.missed().await;
            if *self.registered.lock().await == Some(Hooks::Steering) {
                self.check().await;
            }
            sleep(calls::SILENCE).await;
        }
    }

    async fn check(&self) {
        if let Outcome::Failed(cause) = self.probe().await {
            tracing::warn!(cause, "no pod is sent to the webhook until a probe reaches it");
        }
    }

    /// Proves that the API server reaches the webhook and sends it workloads' pods. If it fails, none are sent.
    pub(crate) async fn probe(&self) -> Outcome {
        let registered = &mut *self.registered.lock().await;
        if *registered == Some(Hooks::Steering) && self.send_probe(Hooks::Steering).await.is_ok() {
            return Outcome::Done(());
        }
        if let Err(cause) = self.establish(Hooks::Probe, registered).await {
            return Outcome::Failed(cause);
        }
        let Err(cause) = self.establish(Hooks::Steering, registered).await else { return Outcome::Done(()) };
        Outcome::Failed(self.register(Hooks::Probe, registered).await.map_or_else(unregistered, |()| cause))
    }

    /// Registers these hooks, and waits until a probe shows them at work.
    async fn establish(&self, hooks: Hooks, registered: &mut Option<Hooks>) -> Result<(), String> {
        self.register(hooks, registered).await.map_err(unregistered)?;
        let hint =
            if self.service.is_some() { "on an overlay network, use hostNetwork" } else { "see --webhook-address" };
        let deadline = Instant::now() + PROBE_PATIENCE;
        loop {
            sleep(PROBE_PAUSE).await;
            match self.send_probe(hooks).await {
                Err(_) if Instant::now() < deadline => {}
                answer => return answer.map_err(|cause| format!("{cause} ({hint})")),
            }
        }
    }

    async fn send_probe(&self, hooks: Hooks) -> Result<(), String> {
        let before = self.probes_seen.load(Ordering::Relaxed);
        let answer = create_probe(&self.client, &self.namespace, hooks).await;
        // Policies judge the pod after the webhook has seen it, so a rejection alone means nothing.
        if self.probes_seen.load(Ordering::Relaxed) > before {
            return Ok(());
        }
        // Another replica may have answered.
        answer.and(Err(UNREACHED.into()))
    }

    async fn register(&self, hooks: Hooks, registered: &mut Option<Hooks>) -> anyhow::Result<()> {
        // A steering hook that leads nowhere must go, whatever else is amiss.
        let prepared = if hooks == Hooks::Probe { self.prepare().await } else { Ok(()) };
        let bundle = self.bundle.lock().await.clone();
        let registration =
            registration::configuration(hooks, self.address, self.service.as_ref(), &bundle, &self.namespace);
        anyhow::ensure!(!self.is_closed.load(Ordering::Relaxed), "shutting down");
        self.client.patch(WEBHOOK_REGISTRATION, Patch::Apply, &registration).await?;
        *registered = Some(hooks);
        prepared
    }

    /// Has the Service lead to this process, and the process be trusted.
    async fn prepare(&self) -> anyhow::Result<()> {
        self.client.ensure_namespace(&self.namespace).await?;
        self.certify().await?;
        if let Some(service) = &self.service {
            service.join(&self.client).await?;
        }
        Ok(())
    }

    /// Behind a Service, serves a fresh certificate of the shared authority. Says whether the bundle has changed.
    async fn certify(&self) -> anyhow::Result<bool> {
        let Some(service) = &self.service else { return Ok(false) };
        let (mut bundle, now) = (self.bundle.lock().await, Timestamp::now());
        let authority = service.authority(&self.client, now).await?;
        let (certificate, key) = authority.issue(&service.host(), now)?;
        self.tls.reload_from_der(vec![certificate], key).await?;
        Ok(std::mem::replace(&mut *bundle, authority.bundle()) != *bundle)
    }
}

fn unregistered(error: anyhow::Error) -> String {
    format!("cannot register the webhook: {error:#}")
}

/// Creates a pod in Tenon's namespace as a dry run, and succeeds if a running Tenon's webhook has marked it.
pub async fn probe_webhook(client: &Client, namespace: &str) -> Result<(), String> {
    create_probe(client, namespace, Hooks::Probe).await
}

async fn create_probe(client: &Client, namespace: &str, hooks: Hooks) -> Result<(), String> {
    let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
    let reply = client.post(&path, &registration::probe_pod(hooks)).await;
    let pod = reply.map_err(|error| format!("cannot create a dry-run pod: {error}"))?;
    let is_marked = serde_json::from_str::<Value>(&pod)
        .is_ok_and(|pod| pod["metadata"]["annotations"][registration::PROBE_KEY] == registration::REACHED);
    if is_marked { Ok(()) } else { Err(UNREACHED.into()) }
}

/// Removes the registration, if there is one.
pub(crate) async fn unregister(client: &Client) {
    let removed = match client.find(WEBHOOK_REGISTRATION).await {
        Ok(Some(_)) => client.delete(WEBHOOK_REGISTRATION, None).await.map(drop),
        absent => absent.map(drop),
    };
    if let Err(error) = removed {
        tracing::warn!(%error, "cannot remove the webhook's registration");
    }
}
