//! `tenon crds`: the custom resource definitions, as YAML.

use std::io::Write;

use tenon_live::Definitions;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Leave out Karpenter's definitions, for a cluster that has them
    #[arg(long)]
    only_tenon: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut yaml = if args.only_tenon { String::new() } else { Definitions::Karpenter.to_yaml()? };
    yaml += &Definitions::Tenon.to_yaml()?;
    Ok(std::io::stdout().write_all(yaml.as_bytes())?)
}
