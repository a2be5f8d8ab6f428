//! The mutating webhook that aims new pods at their nodes. It fails open: a pod is admitted whatever happens here.

mod authority;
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
use tenon_model::{Name, Timestamp};
use tokio::sync::Mutex;

pub use self::registration::WEBHOOK_REGISTRATION;
use self::review::Reviewer;
pub use self::service::LEADER_LABEL;
use self::service::Service;
use crate::client::{Client, Patch};
use crate::feeds::Feeder;
use crate::run::{RunOptions, listen};

/// The API server takes a moment to load a new registration.
const PROBE_ATTEMPTS: u32 = 10;
const PROBE_PAUSE: Duration = Duration::from_millis(300);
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
        Ok(Arc::new(Self { client, namespace, address, service, tls, bundle, is_closed, probes_seen }))
    }

    /// Has the API server call this process. If that fails, each probe tries again.
    pub(crate) async fn open(&self) {
        if let Err(error) = self.register().await {
            tracing::warn!(error = format!("{error:#}"), "cannot register the webhook");
        }
    }

    /// Keeps a probe that is under way from registering the webhook again.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    /// Replaces the certificate long before it ends. Only a new authority takes a write.
    pub(crate) async fn keep_certified(&self) -> Infallible {
        loop {
            tokio::time::sleep(RENEWAL_INTERVAL).await;
            match self.certify().await {
                Ok(true) => self.open().await,
                Ok(false) => {}
                Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot renew the webhook's certificate"),
            }
        }
    }

    /// Proves that the API server reaches the webhook, registering it again if it does not.
    pub(crate) async fn probe(&self) -> Outcome {
        let Err(mut cause) = self.send_probe().await else { return Outcome::Done };
        if let Err(error) = self.register().await {
            return Outcome::Failed(format!("cannot register the webhook: {error:#}"));
        }
        for _ in 0..PROBE_ATTEMPTS {
            tokio::time::sleep(PROBE_PAUSE).await;
            match self.send_probe().await {
                Ok(()) => return Outcome::Done,
                Err(latest) => cause = latest,
            }
        }
        let hint =
            if self.service.is_some() { "on an overlay network, use hostNetwork" } else { "see --webhook-address" };
        Outcome::Failed(format!("{cause} ({hint})"))
    }

    async fn send_probe(&self) -> Result<(), String> {
        let before = self.probes_seen.load(Ordering::Relaxed);
        let answer = probe_webhook(&self.client, &self.namespace).await;
        // Policies judge the pod after the webhook has seen it, so a rejection alone means nothing.
        if self.probes_seen.load(Ordering::Relaxed) > before {
            return Ok(());
        }
        // Another replica may have answered.
        answer.and(Err(UNREACHED.into()))
    }

    async fn register(&self) -> anyhow::Result<()> {
        self.client.ensure_namespace(&self.namespace).await?;
        self.certify().await?;
        if let Some(service) = &self.service {
            service.join(&self.client).await?;
        }
        let bundle = self.bundle.lock().await.clone();
        let registration = registration::configuration(self.address, self.service.as_ref(), &bundle, &self.namespace);
        anyhow::ensure!(!self.is_closed.load(Ordering::Relaxed), "shutting down");
        self.client.patch(WEBHOOK_REGISTRATION, Patch::Apply, &registration).await?;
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

/// Creates a pod in Tenon's namespace as a dry run, and succeeds if a running Tenon's webhook has marked it.
pub async fn probe_webhook(client: &Client, namespace: &str) -> Result<(), String> {
    let reply =
        client.post(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), &registration::probe_pod()).await;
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
