//! The mutating webhook that aims new pods at their nodes. It fails open: a pod is admitted whatever happens here.

mod registration;
mod review;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Context;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::RustlsConfig;
use serde_json::Value;
use tenon_control::Outcome;
use tenon_model::Name;

use self::review::Reviewer;
use crate::client::{ApiError, Client, Patch};
use crate::decode::SharedDecoder;
use crate::driver::Inbox;

/// The API server takes a moment to load a new registration.
const PROBE_ATTEMPTS: u32 = 10;
const PROBE_PAUSE: Duration = Duration::from_millis(300);

pub(crate) struct Webhook {
    client: Client,
    namespace: Name,
    registration: Value,
    /// How many probe pods the API server has shown the webhook.
    probes_seen: Arc<AtomicU64>,
}

impl Webhook {
    /// Serves the webhook with a fresh certificate, and registers it.
    pub(crate) async fn start(
        address: SocketAddr,
        namespace: &Name,
        client: &Client,
        decoder: &SharedDecoder,
        inbox: &Inbox,
    ) -> anyhow::Result<Self> {
        let listener = TcpListener::bind(address);
        let listener =
            listener.with_context(|| format!("cannot serve the webhook on {address} (--webhook-address)"))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let pair = rcgen::generate_simple_self_signed([address.ip().to_string()])?;
        let tls = RustlsConfig::from_der(vec![pair.cert.der().to_vec()], pair.signing_key.serialize_der()).await?;

        let probes_seen = Arc::<AtomicU64>::default();
        let reviewer = Reviewer { decoder: decoder.clone(), inbox: inbox.clone(), probes_seen: probes_seen.clone() };
        let server = axum_server::from_tcp_rustls(listener, tls)?.map(|tls| tls.acceptor(NoDelayAcceptor::new()));
        tokio::spawn(server.serve(reviewer.routes().into_make_service()));

        let registration = registration::configuration(address, &pair.cert.pem(), namespace);
        let webhook = Self { client: client.clone(), namespace: namespace.clone(), registration, probes_seen };
        if let Err(error) = webhook.register().await {
            tracing::warn!(%error, "cannot register the webhook");
        }
        Ok(webhook)
    }

    /// Proves that the API server reaches the webhook, registering it again if it does not.
    pub(crate) async fn probe(&self) -> Outcome {
        let Err(mut cause) = self.send_probe().await else { return Outcome::Done };
        if let Err(error) = self.register().await {
            return Outcome::Failed(format!("cannot register the webhook: {error}"));
        }
        for _ in 0..PROBE_ATTEMPTS {
            tokio::time::sleep(PROBE_PAUSE).await;
            match self.send_probe().await {
                Ok(()) => return Outcome::Done,
                Err(latest) => cause = latest,
            }
        }
        Outcome::Failed(cause)
    }

    async fn send_probe(&self) -> Result<(), String> {
        let before = self.probes_seen.load(Ordering::Relaxed);
        let path = format!("/api/v1/namespaces/{}/pods?dryRun=All", self.namespace);
        let reply = self.client.post(&path, &registration::probe_pod()).await;
        // Policies judge the pod after the webhook has seen it, so a rejection alone means nothing.
        if self.probes_seen.load(Ordering::Relaxed) > before {
            return Ok(());
        }
        Err(match reply {
            Ok(_) => "the API server did not reach the webhook (see --webhook-address)".into(),
            Err(error) => format!("cannot create a dry-run pod: {error}"),
        })
    }

    async fn register(&self) -> Result<(), ApiError> {
        if self.client.find(&format!("/api/v1/namespaces/{}", self.namespace)).await?.is_none() {
            self.client.post("/api/v1/namespaces", &registration::namespace(&self.namespace)).await?;
        }
        self.client.patch(registration::PATH, Patch::Apply, &self.registration).await.map(drop)
    }
}

/// Removes the registration, if there is one.
pub(crate) async fn unregister(client: &Client) {
    let removed = match client.find(registration::PATH).await {
        Ok(Some(_)) => client.delete(registration::PATH, None).await.map(drop),
        absent => absent.map(drop),
    };
    if let Err(error) = removed {
        tracing::warn!(%error, "cannot remove the webhook's registration");
    }
}
