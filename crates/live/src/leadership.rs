//! Whether this process may write.

use tokio::sync::watch;
use tokio::time::Instant;

/// The right to change the cluster and the cloud. It lapses by the clock, also in a process that was frozen.
#[derive(Clone)]
pub struct Leadership(watch::Receiver<Tenure>);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tenure {
    Vacant,
    Until(Instant),
    Unlimited,
}

impl Leadership {
    /// The leadership of a dry run, which may never write.
    pub fn never() -> Self {
        Self::with(Tenure::Vacant).1
    }

    /// The leadership of a process that holds no election.
    pub fn always() -> Self {
        Self::with(Tenure::Unlimited).1
    }

    pub(crate) fn with(tenure: Tenure) -> (watch::Sender<Tenure>, Self) {
        let (sender, receiver) = watch::channel(tenure);
        (sender, Self(receiver))
    }

    /// Whether a write may be sent now.
    pub fn is_held(&self) -> bool {
        match *self.0.borrow() {
            Tenure::Vacant => false,
            Tenure::Until(end) => Instant::now() < end,
            Tenure::Unlimited => true,
        }
    }

    /// Waits until this process leads, which may be never.
    pub async fn acquired(&self) {
        if self.0.clone().wait_for(|tenure| *tenure != Tenure::Vacant).await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}
