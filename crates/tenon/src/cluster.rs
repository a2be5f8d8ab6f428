//! Reading a live cluster.

use std::path::PathBuf;

use tenon_api::{RESOURCES, Resource};
use tenon_live::{Connection, Reader};

#[derive(Debug, clap::Args)]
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
    pub fn connection(self) -> Connection {
        Connection { kubeconfig: self.kubeconfig, context: self.context }
    }
}

/// Passes every object that planning reads to `each`, until that fails.
pub fn list(args: Args, mut each: impl FnMut(&Resource, &str) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let reader = Reader::connect(&args.connection())?;
    for resource in &RESOURCES {
        let mut outcome = Ok(());
        reader.list(resource.api_version, resource.plural, |json| {
            if outcome.is_ok() {
                outcome = each(resource, json);
            }
        })?;
        outcome?;
    }
    Ok(())
}
