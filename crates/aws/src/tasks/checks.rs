//! Asks AWS what one class selects, and whether it could launch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tenon_ec2::{Check, CheckError, Class, Problem, Query, Resolved, Status, keys};
use tenon_model::Timestamp;

use super::validation::Validation;
use super::{Due, images};
use crate::lock;
use crate::shared::Shared;

const PROFILE_LIFE: Duration = Duration::from_secs(15 * 60);
const VALIDATION_LIFE: Duration = Duration::from_secs(30 * 60);
/// The longest that a failed check or write waits for its next try.
const RETRY: Duration = Duration::from_secs(15);

type Checked = Result<(), CheckError>;

/// One version of a class, what is known of it, and when each check is due again.
pub(super) struct Checks {
    pub resolved: Arc<Resolved>,
    /// When the class may next be written. A failure puts that off.
    pub writes: Due,
    /// When a deleted class next says what it waits for.
    pub reminder: Due,
    /// The status that was last sent, and what the API server made of it.
    pub last_write: Option<[Status; 2]>,
    validation: Validation,
    is_resumed: bool,
    due: BTreeMap<Check, Due>,
    denied: Vec<&'static str>,
}

impl Checks {
    /// Goes on with `earlier`. For a changed class, and in a new leader, all starts again from the stored status.
    pub fn resume(earlier: Option<Self>, class: &Class, is_resumed: bool) -> Self {
        let version =
            |it: &Class| (it.uid.clone(), it.generation, it.is_deleted, it.annotations.get(keys::AMI_WAIT).cloned());
        earlier
            .filter(|it| it.is_resumed == is_resumed && version(&it.resolved.class) == version(class))
            .unwrap_or_else(|| {
                for remark in tenon_ec2::remarks(&class.spec).iter().filter(|_| is_resumed) {
                    tracing::warn!(class = &*class.name, %remark, "an EC2NodeClass may not work as it reads");
                }
                let resolved = Arc::new(Resolved { class: class.clone(), placement: None });
                Self {
                    resolved,
                    writes: Due::default(),
                    reminder: Due::default(),
                    last_write: None,
                    validation: Validation::default(),
                    is_resumed,
                    due: BTreeMap::new(),
                    denied: Vec::new(),
                }
            })
    }

    pub fn note_write(&mut self, result: anyhow::Result<()>) {
        if let Err(error) = result {
            self.writes = Due::after(RETRY);
            tracing::warn!(
                class = &*self.resolved.class.name,
                error = format!("{error:#}"),
                "cannot keep an EC2NodeClass"
            );
        }
    }

    /// Makes the checks that are due.
    pub async fn run(&mut self, shared: &Shared, stored: &Class, may_write: bool) {
        let denied = shared.sdk.denied();
        if self.validation.follow_pools(shared, stored) || denied.iter().any(|action| !self.denied.contains(action)) {
            self.due.remove(&Check::Validation);
        }
        let all = Check::LOOKUPS.into_iter().chain([Check::Validation]);
        let due: Vec<Check> = all.filter(|check| self.due.get(check).is_none_or(|due| due.is_now())).collect();
        if stored.is_deleted || (due.is_empty() && denied == self.denied) {
            return;
        }
        let mut next = Resolved::clone(&self.resolved);
        next.class.annotations = stored.annotations.clone();
        let generation = next.class.generation;
        for check in due {
            let result = match check {
                Check::Validation => self.validation.run(shared, &next, may_write).await,
                _ if next.class.fault.is_some() => Err(CheckError::Passing("the spec is not valid".into())),
                Check::Images => images::resolve(shared, &mut next.class, may_write).await,
                Check::Subnets => subnets(shared, &mut next.class).await,
                Check::Groups => groups(shared, &mut next.class).await,
                Check::Profile => profile(shared, &mut next.class, may_write).await,
                Check::Placement => placement(shared, &mut next).await,
                Check::Reservations => reservations(shared, &mut next.class).await,
            };
            let life = match check {
                Check::Images => shared.options.ami_refresh,
                Check::Profile if result.is_ok() => PROFILE_LIFE,
                Check::Groups => shared.options.group_refresh,
                Check::Validation if result.is_ok() && !self.validation.is_in_doubt() => VALIDATION_LIFE,
                _ => shared.options.subnet_refresh,
            };
            // A refused class has had all its trials, which are many calls.
            let is_settled =
                result.is_ok() || (check == Check::Validation && matches!(result, Err(CheckError::Lasting(_))));
            self.due.insert(check, Due::after(if is_settled { life } else { life.min(RETRY) }));
            next.class.status.record(check, result, generation, Timestamp::now());
        }
        self.denied = shared.sdk.denied();
        next.class.status.conclude(&self.denied, generation, Timestamp::now());
        let (class, ready_message) = (&*next.class.name, next.class.status.ready_message());
        if !next.is_ready() && self.is_resumed && ready_message != self.resolved.class.status.ready_message() {
            tracing::warn!(class, why = ready_message, "an EC2NodeClass is not ready");
        }
        if next != *self.resolved {
            self.resolved = Arc::new(next);
        }
    }
}

async fn subnets(shared: &Shared, class: &mut Class) -> Checked {
    let (queries, mut found) = (class.spec.subnet_queries(), BTreeMap::new());
    for query in &queries {
        found.extend(shared.sdk.subnets(query).await?);
    }
    lock(&shared.machines.stock).addresses.extend(found.iter().map(|(subnet, free)| (subnet.id.clone(), *free)));
    class.status.subnets = found.into_keys().collect();
    require_any(&class.status.subnets, "SubnetsNotFound", "subnet", &queries)
}

async fn groups(shared: &Shared, class: &mut Class) -> Checked {
    let (queries, mut found) = (class.spec.group_queries(), BTreeSet::new());
    for query in &queries {
        found.extend(shared.sdk.security_groups(query).await?);
    }
    class.status.security_groups = found.into_iter().collect();
    require_any(&class.status.security_groups, "SecurityGroupsNotFound", "security group", &queries)
}

async fn placement(shared: &Shared, resolved: &mut Resolved) -> Checked {
    let Some(query) = resolved.class.spec.placement_group_selector.as_ref().map(|it| it.query()) else { return Ok(()) };
    resolved.placement = shared.sdk.placement_group(&query).await?;
    require_any(resolved.placement.as_slice(), "PlacementGroupNotFound", "placement group", &[query])
}

/// Reservations come and go, so a class that has none just now launches on demand.
async fn reservations(shared: &Shared, class: &mut Class) -> Checked {
    let mut found = BTreeMap::new();
    for query in class.spec.reservation_queries().iter().filter(|_| shared.options.reserved_capacity) {
        found.extend(shared.sdk.reservations(query).await?);
    }
    lock(&shared.machines.stock).reservations.extend(found.iter().map(|(it, free)| (it.id.clone(), *free)));
    let mut view = shared.view();
    for (reservation, free) in &found {
        let own = view.claims.values().filter(|claim| claim.labels.has(keys::RESERVATION_ID, &reservation.id)).count();
        let size = free + own as i64;
        view.is_catalog_stale |= view.reservations.insert(reservation.id.as_str().into(), size) != Some(size);
    }
    class.status.capacity_reservations = found.into_keys().collect();
    let expiring = class.status.capacity_reservations.iter_mut().filter(|it| it.is_expiring(Timestamp::now()));
    expiring.for_each(|reservation| reservation.state = "expiring".into());
    Ok(())
}

/// Keeps the profile in the status while it has the role, whoever made it.
async fn profile(shared: &Shared, class: &mut Class, may_write: bool) -> Checked {
    let Some(role) = class.spec.role.as_deref().and_then(|path| path.rsplit('/').next()).filter(|it| !it.is_empty())
    else {
        class.status.instance_profile = class.spec.instance_profile.clone();
        return Ok(());
    };
    let (sdk, cluster_info) = (&shared.sdk, shared.cluster_info());
    if let Some(name) = &class.status.instance_profile
        && sdk.profile(name).await?.is_some_and(|profile| profile.roles == [role])
    {
        return Ok(());
    }
    let name = cluster_info.profile_name(class, role);
    if may_write {
        sdk.create_profile(&name, &cluster_info.profile_path(class), &cluster_info.profile_tags(class)).await?;
        let made = sdk.profile(&name).await?.ok_or(CheckError::Passing(format!("IAM does not show {name} yet")))?;
        if made.roles != [role] {
            sdk.remove_roles(&made).await?;
            sdk.add_role(&name, role).await.map_err(|error| match error.is_not_found() {
                true => Problem::new("RoleNotFound", format!("spec.role {role}: {error}")).into(),
                false => CheckError::from(error),
            })?;
        }
    } else if !shared.context.dry_run {
        return Err(CheckError::Passing("the leader has not made the instance profile yet".into()));
    }
    class.status.instance_profile = Some(name);
    Ok(())
}

fn require_any<T>(found: &[T], reason: &'static str, what: &str, queries: &[Query]) -> Checked {
    if found.is_empty() { Err(Problem::new(reason, Query::nothing_matches(what, queries)).into()) } else { Ok(()) }
}
