//! Keeps a picture of the cluster current. Plans take seconds, so the picture does not wait for them.

use std::sync::Arc;
use std::time::Duration;

use tenon_explain::{Case, Risks, Study};
use tenon_live::{Client, Mirror};
use tenon_model::{Cluster, Mode, Timestamp};
use tokio::sync::watch::{self, Receiver, Sender};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

const LEAST_BETWEEN_SIGHTS: Duration = Duration::from_millis(300);
const LEAST_BETWEEN_PLANS: Duration = Duration::from_secs(1);
/// An API server that is busy, or has only just learned a kind, refuses for a moment.
const PATIENCE: Duration = Duration::from_secs(10);
/// Budgets open and waits end while no object changes.
const LONGEST_UNCHANGED: Duration = Duration::from_secs(30);

/// Makes a case of a cluster, and says what it has assumed.
pub type Prepare = Arc<dyn Fn(Cluster) -> anyhow::Result<(Case, Vec<String>)> + Send + Sync>;

/// The cluster at one moment.
pub struct Sight {
    /// The cluster as it is.
    pub case: Case,
    /// The latest plan and its risks, once there is one.
    pub planned: Option<Arc<(Study, Risks)>>,
    /// Why it may be out of date.
    pub fault: Option<String>,
}

#[derive(Default)]
struct Planning {
    /// The latest case, for its catalog and request.
    terms: Option<Case>,
    planned: Option<Arc<(Study, Risks)>>,
    fault: Option<String>,
}

/// What the loop would do from where its running steps end, if every pool were active.
pub fn study(mut case: Case, notes: Vec<String>) -> Study {
    case.request.overrides.mode = Some(Mode::Active);
    case.finish_steps();
    Study::new(case).with_notes(notes)
}

/// Gives a new sight soon after each change. It fails if the cluster cannot be read at first.
pub async fn observe(client: &Client, prepare: Prepare) -> anyhow::Result<Receiver<Arc<Sight>>> {
    let mut mirror = Mirror::follow(client);
    while mirror.wait_for(|it| it.cluster().is_some() || it.fault().is_some()).await?.cluster().is_none() {
        let has_passed = timeout(PATIENCE, mirror.wait_for(|it| it.fault().is_none())).await.is_ok();
        anyhow::ensure!(has_passed, mirror.borrow().fault().unwrap_or_default());
    }
    let (planner, mut planning) = watch::channel(Planning::default());
    tokio::spawn(plan(mirror.clone(), prepare, planner));
    let fault = planning.wait_for(|it| it.terms.is_some() || it.fault.is_some()).await?.fault.clone();
    fault.map_or(Ok(()), |fault| Err(anyhow::Error::msg(fault)))?;

    let (sights, receiver) = watch::channel(look(&mut mirror, &mut planning));
    tokio::spawn(async move {
        loop {
            sleep(LEAST_BETWEEN_SIGHTS).await;
            let changed = tokio::select! { it = mirror.changed() => it, it = planning.changed() => it };
            if changed.is_err() || sights.send(look(&mut mirror, &mut planning)).is_err() {
                return;
            }
        }
    });
    Ok(receiver)
}

fn look(mirror: &mut Receiver<Mirror>, planning: &mut Receiver<Planning>) -> Arc<Sight> {
    let (mirror, planning) = (mirror.borrow_and_update(), planning.borrow_and_update());
    let (cluster, terms) = mirror.cluster().zip(planning.terms.as_ref()).expect("both have been waited for");
    let mut case = Case { cluster: cluster.clone(), catalog: terms.catalog.clone(), request: terms.request.clone() };
    case.request.now = Timestamp::now();
    Arc::new(Sight { case, planned: planning.planned.clone(), fault: mirror.fault().or(planning.fault.clone()) })
}

async fn plan(mut mirror: Receiver<Mirror>, prepare: Prepare, planning: Sender<Planning>) {
    loop {
        let (began, mut cluster) = (Instant::now(), mirror.borrow_and_update().cluster().cloned().unwrap_or_default());
        let (prepare, planning) = (prepare.clone(), planning.clone());
        let work = move || {
            cluster.resolve_buffers();
            let (case, notes) = match prepare(cluster) {
                Ok(prepared) => prepared,
                Err(error) => return planning.send_modify(|it| it.fault = Some(format!("{error:#}"))),
            };
            let terms =
                Case { cluster: Cluster::default(), catalog: case.catalog.clone(), request: case.request.clone() };
            planning.send_modify(|it| (it.terms, it.fault) = (Some(terms), None));
            let study = study(case, notes);
            let risks = study.risks();
            // Rendering must not wait for this plan.
            study.outlook();
            planning.send_modify(|it| it.planned = Some(Arc::new((study, risks))));
        };
        spawn_blocking(work).await.expect("planning does not panic");
        // Planning gets at most half the time.
        sleep(began.elapsed().max(LEAST_BETWEEN_PLANS)).await;
        let _ = timeout(LONGEST_UNCHANGED, mirror.changed()).await;
    }
}
