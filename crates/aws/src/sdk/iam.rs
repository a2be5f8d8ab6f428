//! Instance profiles.

use aws_sdk_iam::types::Tag;
use tenon_ec2::Tags;

use super::{Reply, Sdk, accepting, unless_missing};

#[derive(Debug)]
pub(crate) struct Profile {
    pub name: String,
    pub roles: Vec<String>,
    pub tags: Tags,
}

impl Sdk {
    pub(crate) async fn profile(&self, name: &str) -> Reply<Option<Profile>> {
        let request = self.iam.get_instance_profile().instance_profile_name(name);
        let reply = unless_missing(self.read("iam:GetInstanceProfile", request.send()).await)?;
        Ok(reply.and_then(|reply| reply.instance_profile).map(|it| Profile {
            roles: it.roles.iter().map(|role| role.role_name.clone()).collect(),
            tags: it.tags().iter().map(|tag| (tag.key.clone(), tag.value.clone())).collect(),
            name: it.instance_profile_name,
        }))
    }

    /// The names of the profiles under a path. A listing shows no tags.
    pub(crate) async fn profiles_under(&self, path: &str) -> Reply<Vec<String>> {
        let pages = self.iam.list_instance_profiles().path_prefix(path).into_paginator().items().send();
        let found = self.read("iam:ListInstanceProfiles", pages.try_collect()).await?;
        Ok(found.into_iter().filter(|it| it.path.starts_with(path)).map(|it| it.instance_profile_name).collect())
    }

    /// Succeeds also if it exists already.
    pub(crate) async fn create_profile(&self, name: &str, path: &str, tags: &Tags) -> Reply<()> {
        let tags = tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build().expect("a whole tag"));
        let request = self.iam.create_instance_profile().instance_profile_name(name).path(path);
        let reply = self.write("iam:CreateInstanceProfile", request.set_tags(Some(tags.collect())).send()).await;
        accepting("EntityAlreadyExists", reply)
    }

    pub(crate) async fn add_role(&self, profile: &str, role: &str) -> Reply<()> {
        let request = self.iam.add_role_to_instance_profile().instance_profile_name(profile).role_name(role);
        self.write("iam:AddRoleToInstanceProfile", request.send()).await.map(drop)
    }

    pub(crate) async fn remove_roles(&self, profile: &Profile) -> Reply<()> {
        for role in &profile.roles {
            let request = self.iam.remove_role_from_instance_profile().instance_profile_name(&profile.name);
            unless_missing(self.write("iam:RemoveRoleFromInstanceProfile", request.role_name(role).send()).await)?;
        }
        Ok(())
    }

    pub(crate) async fn delete_profile(&self, profile: &Profile) -> Reply<()> {
        self.remove_roles(profile).await?;
        let request = self.iam.delete_instance_profile().instance_profile_name(&profile.name);
        unless_missing(self.write("iam:DeleteInstanceProfile", request.send()).await).map(drop)
    }
}
