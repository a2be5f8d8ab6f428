//! `tenon pause` and `tenon resume`.

use std::io::{self, Write};

use tenon_admin::pause;
use tenon_live::{Client, block_on};

use crate::cluster;
use crate::terminal::{self, Escaped};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Why, for whoever finds Tenon paused
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    cluster: cluster::Args,
}

#[derive(Debug, clap::Args)]
pub struct ResumeArgs {
    #[command(flatten)]
    cluster: cluster::Args,
}

pub fn pause(args: Args) -> anyhow::Result<()> {
    block_on(async {
        let client = Client::connect(&args.cluster.connection()).await?;
        match pause::pause(&client, args.reason.as_deref()).await? {
            Some(earlier) => writeln!(io::stdout(), "Already paused {}.", Escaped(&earlier.to_string()))?,
            None => {
                writeln!(io::stdout(), "Paused. Provisioning and interruptions go on; `tenon resume` ends the pause.")?
            }
        }
        terminal::warnings(pause::caveat(&client).await.as_slice());
        Ok(())
    })
}

pub fn resume(args: ResumeArgs) -> anyhow::Result<()> {
    match block_on(async { pause::resume(&Client::connect(&args.cluster.connection()).await?).await })? {
        Some(ended) => Ok(writeln!(io::stdout(), "Resumed. Tenon had been paused {}.", Escaped(&ended.to_string()))?),
        None => Ok(writeln!(io::stdout(), "Tenon is not paused.")?),
    }
}
