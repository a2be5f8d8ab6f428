//! Finds the cluster to talk to.

use std::error::Error;
use std::path::PathBuf;
use std::{env, io};

use anyhow::anyhow;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

/// Which cluster to talk to. With neither field set: `KUBECONFIG`, `~/.kube/config`, or the pod's service account.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// The kubeconfig file.
    pub kubeconfig: Option<PathBuf>,
    /// The context within it, in place of its current one.
    pub context: Option<String>,
}

impl Connection {
    pub(crate) async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let plain = |error| in_plain_words(&error);
        match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                let file = Kubeconfig::read_from(path).map_err(plain)?;
                Config::from_custom_kubeconfig(file, &options).await.map_err(plain)
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await.map_err(plain),
            (None, None) => Config::infer().await.map_err(|error| {
                // Outside a pod, nobody expected a service account.
                let is_in_pod = env::var_os("KUBERNETES_SERVICE_HOST").is_some();
                let of_kubeconfig = error.source().and_then(|cause| cause.downcast_ref()).filter(|_| !is_in_pod);
                of_kubeconfig.map_or_else(|| anyhow!("{error}"), in_plain_words)
            }),
        }
    }
}

/// kube's messages already hold their causes, so none is chained.
fn in_plain_words(error: &KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::ReadConfig(cause, path) if cause.kind() == io::ErrorKind::NotFound => {
            anyhow!("there is no kubeconfig at {}", path.display())
        }
        KubeconfigError::ReadConfig(cause, path) => anyhow!("the kubeconfig {}: {cause}", path.display()),
        KubeconfigError::CurrentContextNotSet => anyhow!("the kubeconfig has no current context; pass --context"),
        KubeconfigError::LoadContext(name) => anyhow!("the kubeconfig has no context {name:?}"),
        other => anyhow!("{other}"),
    }
}
