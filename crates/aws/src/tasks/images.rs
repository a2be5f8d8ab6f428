//! Looks up a class's AMIs, and holds new ones back for their waiting time.

use serde_json::json;
use tenon_ec2::{Ami, CheckError, Class, ErrorKind, Image, Problem, Query, Variant, Waiting, choose_images, keys};
use tenon_model::Timestamp;

use crate::shared::Shared;

/// A request takes 200 filter values, and one is for the state.
const MOST_IDS: usize = 199;

pub(super) async fn resolve(shared: &Shared, class: &mut Class, may_write: bool) -> Result<(), CheckError> {
    let (parameters, queries) =
        (class.spec.image_parameters(&shared.cluster_info().version)?, class.spec.image_queries());
    let mut found: Vec<(Image, Variant)> = Vec::new();
    let (mut named, mut denial) = (Vec::new(), None);
    for parameter in &parameters {
        let is_in_use = class.status.has_image_of(parameter);
        match shared.sdk.parameter(&parameter.name).await {
            Ok(id) => named.extend(id.filter(|id| id.starts_with("ami-")).map(|id| (id, parameter))),
            // A grant may cover only some variants. With one lost that is in use, its nodes would count as drifted.
            Err(error) if error.kind == ErrorKind::Denied && !is_in_use && class.spec.alias().is_some() => {
                denial = Some(error)
            }
            Err(error) => return Err(error.into()),
        }
    }
    if let Some(error) = denial.filter(|_| named.is_empty()) {
        return Err(error.into());
    }
    let images = by_id(shared, named.iter().map(|(id, _)| id.clone()).collect()).await?;
    for (id, parameter) in &named {
        match images.iter().find(|image| image.id == *id) {
            Some(image) => found.extend(parameter.variants.iter().map(|variant| (image.clone(), *variant))),
            None if class.status.has_image_of(parameter) && class.status.amis.iter().all(|ami| ami.id != *id) => {
                return Err(CheckError::Passing(format!("{parameter} names {id}, which EC2 does not show yet")));
            }
            None => {}
        }
    }
    for query in &queries {
        found.extend(shared.sdk.images(query).await?.into_iter().map(|image| (image, Variant::Any)));
    }
    let latest = choose_images(&found, Timestamp::now());
    if latest.is_empty() {
        let terms: Vec<String> =
            parameters.iter().map(ToString::to_string).chain(queries.iter().map(Query::to_string)).collect();
        class.status.amis.clear();
        return Err(Problem::new("AMINotFound", Query::nothing_matches("AMI", &terms)).into());
    }
    let amis = apply_wait(shared, class, latest, may_write).await?;
    for (new, old) in amis.iter().filter_map(|new| Some((new, new.predecessor(&class.status.amis)?))) {
        let (old, new) = (describe(old), describe(new));
        tracing::info!(class = &*class.name, old, new, "an EC2NodeClass moves to another AMI");
    }
    class.status.amis = amis;
    Ok(())
}

async fn apply_wait(
    shared: &Shared,
    class: &mut Class,
    latest: Vec<Ami>,
    may_write: bool,
) -> Result<Vec<Ami>, CheckError> {
    let wait = class.ami_wait()?.unwrap_or(shared.options.ami_wait);
    let (amis, annotation) = if wait.is_positive() || Waiting::inherited_until(class, Timestamp::now()).is_some() {
        let (existing, now) = (by_id(shared, Waiting::candidates(class)).await?, Timestamp::now());
        let usable = |id: &str| existing.iter().any(|it| it.id == id && it.deprecated_at.is_none_or(|at| at > now));
        let (amis, waiting) = Waiting::advance(class, &shared.cluster_info(), latest, usable, wait, now);
        for new in waiting.newcomers(&Waiting::of(class).unwrap_or_default()).filter(|_| may_write) {
            let until = format!("{:.0}", Waiting::inherited_until(class, now).unwrap_or(now).max(now + wait));
            let (old, new) = (new.predecessor(&amis).map(describe), describe(new));
            tracing::info!(class = &*class.name, old, new, until, "a new AMI waits");
        }
        (amis, Some(waiting.annotation()))
    } else {
        (latest, None)
    };
    if may_write && annotation.as_deref() != class.annotations.get(keys::WAITING_AMIS).map(|text| &**text) {
        let stored = shared.view().stored.get(&class.name).cloned();
        let patch = json!({"metadata": {"annotations": {keys::WAITING_AMIS: annotation}}});
        let written = shared.patch_class(stored.as_deref().unwrap_or(class), "", patch).await;
        written.map_err(|error| CheckError::Passing(format!("cannot store which AMIs wait: {error}")))?;
    }
    Ok(amis)
}

async fn by_id(shared: &Shared, ids: Vec<String>) -> Result<Vec<Image>, CheckError> {
    let mut images = Vec::new();
    for ids in ids.chunks(MOST_IDS) {
        images.extend(shared.sdk.images(&Query::images(ids.to_vec())).await?);
    }
    Ok(images)
}

fn describe(ami: &Ami) -> String {
    format!("{} ({})", ami.id, ami.name)
}
