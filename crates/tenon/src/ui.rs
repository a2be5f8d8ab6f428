//! `tenon ui`: a live page of the cluster, on loopback.

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, ensure};
use tenon_live::block_on;
use tokio::net::TcpListener;

use crate::question;

#[derive(Debug, clap::Args)]
#[command(mut_arg("inputs", |arg| arg.hide(true)), mut_arg("filename", |arg| arg.hide(true)), mut_arg("now", |arg| arg.hide(true)))]
pub struct Args {
    /// The port on 127.0.0.1, or 0 for any that is free
    #[arg(long, default_value_t = 7474)]
    port: u16,
    #[command(flatten)]
    question: question::Args,
}

pub fn run(Args { port, question }: Args) -> anyhow::Result<()> {
    ensure!(
        question.source.files.is_empty(),
        "tenon ui follows a live cluster; for a file, run `tenon plan FILE -o html`"
    );
    block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}; give another with --port"))?;
        let (client, reading) = (question.source.cluster.reader().await?, question.status("Reading the cluster"));
        let sights = tenon_ui::observe(&client, Arc::new(move |cluster| question.prepare(cluster))).await?;
        drop(reading);
        writeln!(io::stdout(), "Open http://{}/ in a browser. Ctrl-C ends this.", listener.local_addr()?)?;
        tenon_ui::serve(listener, client.server(), sights).await
    })
}
