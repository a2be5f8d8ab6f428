//! Finds out what a new node must know of the cluster.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tenon_ec2::ClusterInfo;
use tenon_live::Client;

use crate::sdk::EksCluster;
use crate::{Options, Sdk};

const KUBE_DNS: &str = "/api/v1/namespaces/kube-system/services/kube-dns";

/// What cannot be found out now is taken from `earlier`.
pub(crate) async fn cluster_info(
    sdk: &Sdk,
    client: &Client,
    options: &Options,
    earlier: Option<&ClusterInfo>,
) -> anyhow::Result<ClusterInfo> {
    let eks = match sdk.cluster(&options.cluster_name).await {
        Ok(eks) => eks,
        // A cluster that is not EKS's gets by without, unless it runs AL2023, whose classes then say so.
        Err(error) if options.cluster_endpoint.is_some() && !options.eks_control_plane => {
            tracing::debug!(%error, "cannot describe the cluster");
            EksCluster::default()
        }
        Err(error) => return Err(error).context("cannot find the cluster in EKS; outside EKS, set CLUSTER_ENDPOINT"),
    };
    let version = match eks.version.filter(|_| options.eks_control_plane) {
        Some(version) => version,
        None => version(client).await.context("cannot read the API server's version")?,
    };
    let dns = match client.find(KUBE_DNS).await {
        Ok(service) => service
            .and_then(|json| serde_json::from_str::<Value>(&json).ok()?["spec"]["clusterIP"].as_str()?.parse().ok()),
        // The AMI then derives the address from the service CIDR.
        Err(error) if error.is_final() => None,
        Err(error) => return Err(error).context("cannot read the Service kube-dns"),
    };
    let trusted = Some(client.authorities()).filter(|all| !all.is_empty()).map(|all| BASE64_STANDARD.encode(pem(all)));
    Ok(ClusterInfo {
        name: options.cluster_name.clone(),
        region: sdk.region.clone(),
        endpoint: options.cluster_endpoint.clone().or(eks.endpoint).context("EKS gives no endpoint for the cluster")?,
        // It is part of every class's hash, so it must not depend on which call answered.
        authority: (earlier.map(|cluster_info| cluster_info.authority.clone()))
            .or(options.cluster_ca_bundle.clone())
            .or(trusted)
            .or(eks.authority)
            .context("the cluster's CA is not known: set CLUSTER_CA_BUNDLE")?,
        service_cidr: eks.service_cidr.or_else(|| earlier?.service_cidr.clone()),
        dns,
        version,
        targets_reservations: options.reserved_capacity,
    })
}

async fn version(client: &Client) -> anyhow::Result<String> {
    let version: Value = serde_json::from_str(&client.get("/version").await?)?;
    // EKS says `34+`.
    let number = |field: &str| version[field].as_str().map(|text| text.trim_end_matches('+')).context("no version");
    Ok(format!("{}.{}", number("major")?, number("minor")?))
}

fn pem(certificates: &[Vec<u8>]) -> String {
    let block = |der: &Vec<u8>| {
        let lines: Vec<String> = der.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
    };
    certificates.iter().map(block).collect()
}
