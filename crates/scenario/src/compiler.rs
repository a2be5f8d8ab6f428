//! From a timeline's entries to incidents.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::rc::Rc;

use tenon_api::{CronJob, InputError};
use tenon_model::{Catalog, Cluster, Name, SignedDuration, Timestamp};
use tenon_sim::{Incident, Timeline};

use crate::entry::Entry;
use crate::fault::Fault;
use crate::limits::MAX_INCIDENTS;
use crate::series::Series;
use crate::table::Spelling;
use crate::workloads::{self, Directory, Scalable};
use crate::{entries, kinds};

/// What a timeline plays on.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    /// The cluster at the start.
    pub cluster: &'a Cluster,
    /// What the cloud sells.
    pub catalog: &'a Catalog,
    /// The CronJobs among the inputs.
    pub cron_jobs: &'a [CronJob],
    /// When the run starts.
    pub start: Timestamp,
    /// How long it lasts. Later incidents are checked, and left out.
    pub length: SignedDuration,
}

/// A timeline that has been read.
#[derive(Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// What happens.
    pub timeline: Timeline,
    /// What was ignored or assumed.
    pub warnings: Vec<String>,
}

/// Compiles a timeline that messages call `source`. `open` gives the text of a series by its name, or else the cause.
pub fn compile(
    source: &str,
    text: &str,
    context: &Context,
    open: &dyn Fn(&str) -> Result<String, String>,
) -> Result<Compiled, InputError> {
    let mut compiler = Compiler {
        context,
        workloads: workloads::scalable(context.cluster),
        cron_jobs: Directory::new("CronJob", context.cron_jobs.iter().map(|job| (job.key.clone(), job))),
        autoscaled: BTreeMap::new(),
        scaled: BTreeMap::new(),
        open,
        series: BTreeMap::new(),
        incidents: Vec::new(),
        warnings: Vec::new(),
    };
    entries::parse(source, text)
        .and_then(|entries| kinds::add_all(&entries, &mut compiler))
        .map_err(|fault| fault.in_file(source))?;
    let warnings = compiler.warnings.into_iter().map(|warning| format!("{source}: {warning}")).collect();
    Ok(Compiled { timeline: compiler.incidents.into_iter().collect(), warnings })
}

/// What the kinds of entry read and write.
pub(crate) struct Compiler<'a> {
    pub(crate) context: &'a Context<'a>,
    pub(crate) workloads: Directory<Scalable<'a>>,
    pub(crate) cron_jobs: Directory<&'a CronJob>,
    /// The line of each workload's autoscaler.
    pub(crate) autoscaled: BTreeMap<Name, u64>,
    /// The replicas that each workload was last scaled to by hand.
    pub(crate) scaled: BTreeMap<Name, u32>,
    open: &'a dyn Fn(&str) -> Result<String, String>,
    series: BTreeMap<(String, Option<String>, Spelling), Rc<Series>>,
    incidents: Vec<(SignedDuration, Incident)>,
    warnings: Vec<Fault>,
}

impl Compiler<'_> {
    pub(crate) fn add(&mut self, entry: &Entry, at: SignedDuration, incident: Incident) -> Result<(), Fault> {
        if at >= self.context.length {
            return Ok(());
        }
        if self.incidents.len() == MAX_INCIDENTS {
            return Err(Fault::on_line(
                entry.line,
                format_args!("brings the run beyond the limit of {MAX_INCIDENTS} events"),
            ));
        }
        self.incidents.push((at, incident));
        Ok(())
    }

    pub(crate) fn warn(&mut self, entry: &Entry, field: &str, message: impl Display) {
        self.warnings.push(entry.fault(field, message));
    }

    /// Reads a series, once however many entries name it.
    pub(crate) fn series(
        &mut self,
        name: &str,
        column: Option<&str>,
        spelling: Spelling,
    ) -> Result<Rc<Series>, InputError> {
        let id = (name.to_owned(), column.map(str::to_owned), spelling);
        if let Some(series) = self.series.get(&id) {
            return Ok(series.clone());
        }
        let text = (self.open)(name).map_err(|cause| InputError::in_file(name, cause))?;
        let series = Rc::new(Series::parse(&text, column, spelling).map_err(|fault| fault.in_file(name))?);
        self.series.insert(id, series.clone());
        Ok(series)
    }
}
