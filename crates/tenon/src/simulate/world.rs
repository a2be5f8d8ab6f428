//! The flags that describe the simulated control plane and cloud.

use tenon_api::setting;
use tenon_model::SignedDuration;
use tenon_sim::Options;

const MAX_RATE: f64 = 1e6;

#[derive(Debug, clap::Args)]
#[group(id = "world")]
#[command(next_help_heading = "The simulated world")]
pub struct Args {
    /// From a node's launch until it is ready [default: 30s]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true, value_parser = setting::duration)]
    node_boot: Option<SignedDuration>,
    /// From a pod's binding until it is ready [default: 5s]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true, value_parser = setting::duration)]
    pod_start: Option<SignedDuration>,
    /// From a pod's deletion until it is gone [default: 3s]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true, value_parser = setting::duration)]
    pod_stop: Option<SignedDuration>,
    /// How many pods the control plane creates in a second [default: 9]
    #[arg(long, value_name = "RATE", allow_hyphen_values = true, value_parser = rate)]
    pods_per_second: Option<f64>,
    /// The share of spot nodes that the cloud takes back in a day, such as 5% [default: 0]
    #[arg(long, value_name = "PERCENT", allow_hyphen_values = true, value_parser = setting::share)]
    spot_interruptions: Option<f64>,
    /// How far spot prices wander from the catalog's, such as 10% [default: 0]
    #[arg(long, value_name = "PERCENT", allow_hyphen_values = true, value_parser = setting::share)]
    spot_price_wander: Option<f64>,
}

impl Args {
    pub fn apply(&self, options: &mut Options) {
        fn set<T>(field: &mut T, flag: Option<T>) {
            flag.into_iter().for_each(|value| *field = value);
        }
        set(&mut options.delays.node_boot, self.node_boot);
        set(&mut options.delays.pod_start, self.pod_start);
        set(&mut options.delays.pod_stop, self.pod_stop);
        set(&mut options.throughput.pods_per_second, self.pods_per_second);
        set(&mut options.interruptions_per_day, self.spot_interruptions);
        set(&mut options.price_wander, self.spot_price_wander);
    }
}

fn rate(text: &str) -> Result<f64, String> {
    let rate = text.parse().ok().filter(|rate| *rate > 0.0 && *rate <= MAX_RATE);
    rate.ok_or_else(|| format!("{text:?} is not a number above 0 and at most {MAX_RATE}"))
}
