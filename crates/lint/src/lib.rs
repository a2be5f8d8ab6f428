//! Checks and converts manifests.
//!
//! [`check`] finds what the API server would refuse, and what it would accept though it cannot be what was meant.
//! [`rewrite`] turns files of Karpenter's older APIs into v1.

mod finding;
mod pdb;
mod placeholder;
mod pool;
mod references;
mod rewrite;
mod schema;
mod spelling;
mod subject;
mod validity;
mod workload;

use tenon_api::convert::Identity;
use tenon_api::{File, Typing};

pub use crate::finding::{Finding, Rule, Severity};
pub use crate::pool::Market;
pub use crate::rewrite::{Manifest, Rewritten, rewrite};
pub use crate::schema::Schemas;
pub use crate::spelling::counted;
use crate::subject::Subjects;

/// What a check found.
#[derive(Debug)]
pub struct Report {
    /// How many objects it read.
    pub objects: usize,
    /// The findings, by file and line.
    pub findings: Vec<Finding>,
    /// What could not be checked.
    pub notes: Vec<String>,
}

/// Checks the files together, since their objects refer to each other.
pub fn check(files: &[File], schemas: &Schemas, market: &Market) -> Report {
    let parsed: Vec<_> = files.iter().map(|file| file.parse(Typing::AsKubectl)).collect();
    // What nodes run as is a question for `convert` alone.
    let Subjects { all, mut findings, count } = Subjects::read(files, &parsed, &Identity::Role("unknown".into()));
    findings.extend(all.iter().flat_map(|subject| validity::check(subject, schemas)));
    findings.extend(pool::check(&all, market));
    findings.extend(references::check(&all));
    findings.extend(pdb::check(&all));
    findings.extend(workload::check(&all));
    finding::sort(&mut findings);
    Report { objects: count, findings, notes: pool::unchecked(&all, market) }
}
