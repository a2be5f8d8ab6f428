//! `tenon explain`: why a node, pod or pool is as it is.

use std::path::Path;
use std::{io, mem};

use clap::ValueEnum;
use jiff::tz::TimeZone;
use tenon_api::InputError;
use tenon_explain::{NotFound, Study};
use tenon_report::explanation::{self, Explanation};

use crate::{Output, question};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to explain. KIND/NAME in one word will do too
    #[arg(ignore_case = true)]
    kind: Kind,
    /// Its name. A node's may be its NodeClaim's, and a pod's may be NAMESPACE/NAME
    name: String,
    /// The pod's namespace [default: the only one that has such a pod]
    #[arg(long, short)]
    namespace: Option<String>,
    /// The form of the answer
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Output,
    #[command(flatten)]
    question: question::Args,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Kind {
    #[value(aliases = ["nodes", "no", "nodeclaim", "nodeclaims"])]
    Node,
    #[value(aliases = ["pods", "po"])]
    Pod,
    #[value(aliases = ["nodepools", "pool"])]
    Nodepool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.question.source.files.is_empty() && is_manifest(Path::new(&args.name)) {
        return Err(InputError::in_file(&args.name, "is a file; the name comes first: explain KIND NAME FILE").into());
    }
    let (case, notes) = args.question.case(args.question.source.finish(args.question.read()?)?);
    let (now, status) = (case.request.now, args.question.status("Planning"));
    let study = Study::new(case).with_notes(notes);
    let explanation = args.explain(&study)?;
    drop(status);
    match args.output {
        Output::Text => explanation::write_text(&explanation, now, &TimeZone::system(), anstream::stdout())?,
        Output::Json => explanation::write_json(&explanation, now, io::stdout())?,
    }
    // The process is about to end, which frees a large cluster much faster.
    mem::forget(study);
    Ok(())
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ["json", "yaml", "yml"].iter().any(|known| ending == *known))
        && path.is_file()
}

impl Args {
    fn explain(&self, study: &Study) -> Result<Explanation, NotFound> {
        let name = &self.name;
        Ok(match (self.kind, &self.namespace) {
            (Kind::Node, _) => Explanation::Node(study.node(name)?.into()),
            (Kind::Pod, Some(namespace)) if !name.contains('/') => {
                Explanation::Pod(study.pod(&format!("{namespace}/{name}"))?.into())
            }
            (Kind::Pod, _) => Explanation::Pod(study.pod(name)?.into()),
            (Kind::Nodepool, _) => Explanation::NodePool(study.pool(name)?.into()),
        })
    }
}
