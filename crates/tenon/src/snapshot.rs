//! `tenon snapshot`: what planning needs from a live cluster, as one List.

use std::io::{self, Write};

use crate::cluster;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: cluster::Args,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // Nothing is written until all is read: a part of a cluster would give a wrong plan.
    let mut list = String::from(r#"{"apiVersion":"v1","kind":"List","items":["#);
    let mut separator = "\n";
    cluster::list(args.cluster, |resource, json| {
        list.extend([separator, &tenon_api::redact(resource, json)?]);
        separator = ",\n";
        Ok(())
    })?;
    Ok(writeln!(io::stdout(), "{list}\n]}}")?)
}
