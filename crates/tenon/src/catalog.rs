//! `tenon catalog`: a region's instance types and prices from AWS, as a file for `--instance-types`.

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The region [default: that of AWS_REGION or the AWS profile]
    #[arg(long)]
    region: Option<String>,
}

#[cfg(feature = "aws")]
pub fn run(args: Args) -> anyhow::Result<()> {
    use std::io::Write;

    let (listing, warnings) = tenon_live::block_on(async {
        let config = tenon_aws::load_config(args.region).await?;
        tenon_aws::fetch_listing(&tenon_aws::Sdk::new(&config, tenon_live::Leadership::never(), None)?).await
    })?;
    crate::terminal::warnings(&warnings);
    Ok(writeln!(std::io::stdout(), "{}", listing.to_json().trim_end())?)
}

#[cfg(not(feature = "aws"))]
pub fn run(_: Args) -> anyhow::Result<()> {
    Err(crate::aws::absent())
}
