//! Whether the API server reaches Tenon's webhook, or would.

use tenon_live::{Client, WEBHOOK_REGISTRATION, paths, probe_webhook};
use tenon_model::{Cluster, Key, Kind};

use super::{Finding, Level};
use crate::json::{find, gather, items, key, probed_namespace};

const CHECK: &str = "webhook";
const REACHED: &str = "that the API server reaches Tenon's webhook";
const RUNNING_TENONS: &str = "labelSelector=app.kubernetes.io/name%3Dtenon&fieldSelector=status.phase%3DRunning";
const REMEDY: &str = "set hostNetwork=true in the chart, and let the control plane reach webhook.port. Until then \
                      Tenon works without steering, and saves less";

/// The best evidence that there is.
pub(super) enum Evidence {
    /// A Tenon has registered its webhook, and a dry-run pod was sent through it.
    Probed(Result<(), String>),
    /// A dry run or a standby has no webhook, but the API server was asked to call its health port.
    Called(Key, Result<(), String>),
    /// No Tenon runs. The cluster is on EKS, whose control plane reaches only pods that have addresses of the VPC.
    EksWithoutVpcNetwork,
    None,
}

pub(super) async fn test(client: &Client, cluster: &Cluster) -> anyhow::Result<Evidence> {
    let registration = find(client, WEBHOOK_REGISTRATION).await?;
    if let Some(namespace) = registration.as_ref().and_then(probed_namespace) {
        return Ok(Evidence::Probed(probe_webhook(client, namespace).await));
    }
    if let Some((pod, proxy)) = proxies(client, "http").await?.into_iter().next() {
        let answer = client.get(&format!("{proxy}/healthz")).await;
        // Lacking the right to ask says nothing about the network.
        if !answer.as_ref().is_err_and(|error| error.code() == Some(403)) {
            return Ok(Evidence::Called(pod, answer.map(drop).map_err(|error| error.to_string())));
        }
    }
    let has_vpc_network = cluster.daemon_sets.contains_key(&Key::new("kube-system", "aws-node"));
    let is_eks = client.server().contains(".eks.amazonaws.com");
    Ok(if is_eks && !has_vpc_network { Evidence::EksWithoutVpcNetwork } else { Evidence::None })
}

/// Tenon's running pods, each with the path by which the API server calls its port of this name.
pub(super) async fn proxies(client: &Client, port: &str) -> anyhow::Result<Vec<(Key, String)>> {
    let proxy = |pod: serde_json::Value| {
        let port = items(&pod["spec"]["containers"][0]["ports"]).iter().find(|it| it["name"] == port)?;
        Some((key(&pod), format!("{}:{}/proxy", paths::object(Kind::Pod, &key(&pod)), port["containerPort"].as_u64()?)))
    };
    gather(client, &format!("{}?{RUNNING_TENONS}", paths::collection(Kind::Pod)), proxy).await
}

pub(super) fn judge(evidence: Evidence) -> Finding {
    let warning = |message: String| Finding::new(CHECK, Level::Warning, message).without_proof(REACHED);
    match evidence {
        Evidence::Probed(Ok(())) => Finding::new(CHECK, Level::Ok, "the API server reaches Tenon's webhook"),
        Evidence::Probed(Err(cause)) => warning(format!("the test of Tenon's webhook failed: {cause}")).advise(REMEDY),
        Evidence::Called(pod, Ok(())) => {
            Finding::new(CHECK, Level::Ok, format!("the API server reaches the health port of Tenon's pod {pod}"))
                .advise("a firewall between them must allow webhook.port too")
                .without_proof(REACHED)
        }
        Evidence::Called(pod, Err(cause)) => {
            warning(format!("the API server does not reach Tenon's pod {pod}: {cause}")).advise(REMEDY)
        }
        Evidence::EksWithoutVpcNetwork => {
            warning("this is EKS without the DaemonSet aws-node, and cannot reach pods on an overlay network".into())
                .advise(REMEDY)
        }
        Evidence::None => warning("not tested, since no pod of Tenon's could be called".into())
            .advise("install the chart with dryRun=true, and run this again"),
    }
}
