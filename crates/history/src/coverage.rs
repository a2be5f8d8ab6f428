//! When kube-state-metrics was scraped.

use crate::prometheus::{STEP, Span};

/// No usual interval between scrapes is longer.
const LONGEST_INTERVAL: i64 = 3 * STEP;

/// For each step that has any sample in sight, the time of the newest.
#[derive(Debug, Default)]
pub(crate) struct Coverage(pub Vec<(i64, i64)>);

impl Coverage {
    /// From the first step that has a sample to the last.
    pub fn span(&self) -> Option<Span> {
        let (last, newest) = self.0.last()?;
        let end = if last - newest <= LONGEST_INTERVAL { *last } else { *newest };
        Some(self.0.first()?.0..end).filter(|span| !span.is_empty())
    }

    pub fn gaps(&self) -> Vec<Span> {
        let intervals = self.0.array_windows().map(|[(_, earlier), (_, later)]| *earlier..*later);
        intervals.filter(|interval| interval.end - interval.start > LONGEST_INTERVAL).collect()
    }
}

/// When something ended that was last seen at this time: halfway to the scrape that no longer showed it.
pub(crate) fn end_after(seen: i64, gaps: &[Span]) -> i64 {
    let gap = gaps.iter().find(|gap| (gap.start - STEP / 2..gap.end).contains(&seen));
    gap.map_or(seen + STEP / 2, |gap| gap.start.midpoint(gap.end))
}
