//! The CPU that the price of a burstable type includes, and what more costs.

use tenon_model::{Burst, Money};

use crate::spec::Family;

const SIZES: [&str; 7] = ["nano", "micro", "small", "medium", "large", "xlarge", "2xlarge"];
/// Millicores by size: the credits that it earns in an hour, each worth a core for a minute.
const T2_BASELINES: [i64; 7] = [50, 100, 200, 400, 600, 900, 1360];
const T3_BASELINES: [i64; 7] = [100, 200, 400, 400, 600, 1600, 3200];

/// The terms of unlimited mode. Families after T4g are taken to have T3's.
pub(super) fn terms(family: &str, size: &str, image: Family) -> Option<Burst> {
    let generation = family.strip_prefix('t')?.chars().next()?.to_digit(10).filter(|generation| *generation >= 2)?;
    let baselines = if generation == 2 { T2_BASELINES } else { T3_BASELINES };
    let dollars = match family {
        _ if image.windows().is_some() => 0.096,
        "t4g" => 0.04,
        _ => 0.05,
    };
    let baseline = baselines[SIZES.iter().position(|known| *known == size)?];
    Some(Burst { baseline, per_core: Money::from_dollars(dollars) })
}
