//! Reading a live cluster.

use std::collections::BTreeSet;
use std::path::PathBuf;

use tenon_api::{RESOURCES, Resource};
use tenon_live::{ApiError, Client, Connection, Reader};

use crate::terminal;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "cluster")]
#[command(next_help_heading = "Live cluster")]
pub struct Args {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Args {
    pub fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub fn connection(&self) -> Connection {
        Connection { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }

    /// A client that has no means to write.
    pub async fn reader(&self) -> anyhow::Result<Client> {
        Ok(Client::connect(&self.connection()).await?.read_only())
    }
}

/// Passes every object that planning reads to `each`, until that fails.
pub fn list(args: Args, mut each: impl FnMut(&Resource, &str) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let reader = Reader::connect(&args.connection())?;
    let mut seen = BTreeSet::new();
    for resource in &RESOURCES {
        if resource.needed_by.is_some_and(|user| !seen.contains(&user)) {
            continue;
        }
        let mut outcome = Ok(());
        let listed = reader.list(resource.api_version, resource.plural, |json| {
            seen.insert(resource.kind);
            if outcome.is_ok() {
                outcome = each(resource, json);
            }
        });
        match listed {
            Err(error) if resource.supplementary && error.downcast_ref().and_then(ApiError::code) == Some(403) => {
                terminal::warnings(&[format!("you may not list {}, so any that exist are left out", resource.plural)]);
            }
            listed => listed?,
        }
        outcome?;
    }
    Ok(())
}
