//! What a timeline may ask for.

pub(crate) const MAX_FILE_MIB: u64 = 32;
/// The rows of one CSV file.
pub(crate) const MAX_ROWS: usize = 1_000_000;
pub(crate) const MAX_COLUMNS: usize = 1_000;
/// The incidents of a timeline, after autoscalers and CronJobs have been worked out.
pub(crate) const MAX_INCIDENTS: usize = 1_000_000;
pub(crate) const MAX_AUTOSCALERS: usize = 1_000;
pub(crate) const MAX_REPLICAS: u32 = 100_000;
/// The length of a run, and of any duration in a timeline.
pub(crate) const MAX_DAYS: i64 = 90;
