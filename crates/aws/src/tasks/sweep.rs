//! Deletes the cluster's launch templates and instance profiles once nothing needs them.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_ec2::{CallError, Class, ErrorKind, keys};
use tokio::time::{Instant, sleep};

use super::until_current;
use crate::shared::Shared;

/// Something goes when two sweeps in a row find it unused, which outlasts any launch that is under way.
pub(super) async fn run(shared: Arc<Shared>) {
    shared.context.leadership.acquired().await;
    until_current(&shared).await;
    let (mut templates, mut profiles, mut last) = (BTreeSet::new(), BTreeSet::new(), Instant::now());
    loop {
        sleep(shared.options.sweep_interval).await;
        let since = std::mem::replace(&mut last, Instant::now());
        templates = sweep_templates(&shared, &templates, since).await.unwrap_or_else(warn);
        profiles = sweep_profiles(&shared, &profiles).await.unwrap_or_else(warn);
    }
}

fn warn(error: CallError) -> BTreeSet<String> {
    tracing::warn!(%error, "cannot sweep");
    BTreeSet::new()
}

async fn sweep_templates(
    shared: &Shared,
    earlier: &BTreeSet<String>,
    since: Instant,
) -> Result<BTreeSet<String>, CallError> {
    let templates = &shared.machines.templates;
    let names = shared.sdk.own_templates(&shared.cluster_info()).await?.into_iter().map(|(name, _)| name);
    let unused: BTreeSet<String> = names.filter(|name| !templates.is_needed_since(name, since)).collect();
    for name in unused.intersection(earlier) {
        templates.delete(name).await?;
    }
    Ok(&unused - earlier)
}

async fn sweep_profiles(shared: &Shared, earlier: &BTreeSet<String>) -> Result<BTreeSet<String>, CallError> {
    let names = profiles_under(shared, &shared.cluster_info().profile_root()).await?;
    let used = profiles_in_use(shared, None).await?;
    let unused: BTreeSet<String> = names.into_iter().filter(|name| !used.contains(name)).collect();
    for name in unused.intersection(earlier) {
        delete_profile(shared, name, None).await?;
    }
    Ok(&unused - earlier)
}

/// Deletes what was made for a class that has no claims left.
pub(super) async fn clear_class(shared: &Shared, class: &Class) -> Result<(), CallError> {
    let cluster_info = shared.cluster_info();
    for (name, _) in shared.sdk.own_templates(&cluster_info).await?.iter().filter(|(_, owner)| **owner == *class.name) {
        shared.machines.templates.delete(name).await?;
    }
    // Those of a role that it once had are left to the sweep, since IAM may be out of reach for such a class.
    if class.spec.role.is_none() {
        return Ok(());
    }
    let mut names: BTreeSet<String> =
        profiles_under(shared, &cluster_info.profile_path(class)).await?.into_iter().collect();
    // Older releases of Karpenter made it at IAM's root.
    names.extend(class.status.instance_profile.clone());
    for name in names.difference(&profiles_in_use(shared, Some(class)).await?) {
        delete_profile(shared, name, Some(class)).await?;
    }
    Ok(())
}

/// Empty where IAM is out of reach, or the policy is too old to list profiles.
async fn profiles_under(shared: &Shared, path: &str) -> Result<Vec<String>, CallError> {
    if shared.options.isolated_vpc {
        return Ok(Vec::new());
    }
    shared
        .sdk
        .profiles_under(path)
        .await
        .or_else(|error| if error.kind == ErrorKind::Denied { Ok(Vec::new()) } else { Err(error) })
}

/// The profiles of instances, claims and classes, other than `leaving`.
async fn profiles_in_use(shared: &Shared, leaving: Option<&Class>) -> Result<BTreeSet<String>, CallError> {
    let inventory = shared.machines.inventory(Instant::now()).await?;
    let view = shared.view();
    let mut used: BTreeSet<String> = inventory.values().filter_map(|instance| instance.profile.clone()).collect();
    used.extend(view.claims.values().filter_map(|claim| claim.annotations.get(keys::PROFILE)).map(ToString::to_string));
    let classes = view.stored.values().map(|class| &**class).chain(view.resolved.values().map(|it| &it.class));
    for class in classes.filter(|class| leaving.is_none_or(|leaving| leaving.name != class.name)) {
        used.extend([&class.status.instance_profile, &class.spec.instance_profile].into_iter().flatten().cloned());
    }
    Ok(used)
}

/// Deletes the profile if its tags say that it is this cluster's, and this class's if one is given.
async fn delete_profile(shared: &Shared, name: &str, class: Option<&Class>) -> Result<(), CallError> {
    let Some(profile) = shared.sdk.profile(name).await? else { return Ok(()) };
    if shared
        .cluster_info()
        .owner_of_profile(&profile.tags)
        .is_some_and(|owner| class.is_none_or(|it| *it.name == *owner))
    {
        shared.sdk.delete_profile(&profile).await?;
        tracing::info!(profile = name, "deleted an instance profile");
    }
    Ok(())
}
