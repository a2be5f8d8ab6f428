//! Selector terms as the filters of EC2's `Describe` calls.

use std::fmt;

use crate::Tags;
use crate::spec::{PlacementSelector, Spec};

/// A filter's name, and the values of which one must match.
pub type Filter = (String, Vec<String>);

/// One call that looks for what a term selects.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    /// Where the term is in `spec`.
    pub field: String,
    /// All must match.
    pub filters: Vec<Filter>,
    /// For images: the accounts that may own them.
    pub owners: Vec<String>,
    /// A reservation's ID, for which EC2 has no filter.
    pub id: Option<String>,
}

impl Query {
    /// The query for images with these IDs.
    pub fn images(ids: Vec<String>) -> Self {
        Self { filters: vec![("image-id".into(), ids)], ..Self::default() }
    }

    /// Says that none of these queries found anything.
    pub fn nothing_matches(what: &str, queries: &[impl fmt::Display]) -> String {
        format!("no {what} matches {}", queries.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or "))
    }

    fn new(field: String, fields: &[(&str, &String)], tags: &Tags) -> Self {
        let given = fields.iter().filter(|(_, value)| !value.is_empty());
        // Karpenter ignores whatever stands beside one of these.
        let is_exact = |name: &str| ["subnet-id", "group-id", "group-name", "image-id"].contains(&name);
        if let Some((name, value)) = given.clone().find(|(name, _)| is_exact(name)) {
            return Self { field, filters: vec![((*name).to_owned(), vec![(*value).clone()])], ..Self::default() };
        }
        let given = given.map(|(name, value)| ((*name).to_owned(), vec![(*value).clone()]));
        // `tag:key=*` also says that any value will do, and unlike `tag-key` it can be asked of several keys at once.
        let tagged = tags.iter().map(|(key, value)| (format!("tag:{key}"), vec![value.clone()]));
        Self { field, filters: given.chain(tagged).collect(), ..Self::default() }
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let filters = self.filters.iter().map(|(name, values)| format!("{name}={}", values.join("|")));
        let owners = Some(format!("owner={}", self.owners.join("|"))).filter(|_| !self.owners.is_empty());
        let parts: Vec<String> = self.id.iter().cloned().chain(filters).chain(owners).collect();
        write!(f, "spec.{} ({})", self.field, parts.join(", "))
    }
}

impl Spec {
    /// A query for each subnet term.
    pub fn subnet_queries(&self) -> Vec<Query> {
        let terms = self.subnet_selector_terms.iter().enumerate();
        terms
            .map(|(at, t)| Query::new(format!("subnetSelectorTerms[{at}]"), &[("subnet-id", &t.id)], &t.tags))
            .collect()
    }

    /// A query for each security group term.
    pub fn group_queries(&self) -> Vec<Query> {
        let terms = self.security_group_selector_terms.iter().enumerate();
        let field = |at| format!("securityGroupSelectorTerms[{at}]");
        terms.map(|(at, t)| Query::new(field(at), &[("group-id", &t.id), ("group-name", &t.name)], &t.tags)).collect()
    }

    /// A query for each reservation term.
    pub fn reservation_queries(&self) -> Vec<Query> {
        let terms = self.capacity_reservation_selector_terms.iter().enumerate();
        let queries = terms.map(|(at, term)| {
            let fields = [("owner-id", &term.owner_id), ("instance-match-criteria", &term.instance_match_criteria)];
            let query = Query::new(format!("capacityReservationSelectorTerms[{at}]"), &fields, &term.tags);
            Query { id: Some(term.id.clone()).filter(|id| !id.is_empty()), ..query }
        });
        queries.collect()
    }

    /// A query for each image term that needs no SSM parameter.
    pub fn image_queries(&self) -> Vec<Query> {
        let terms = self.ami_selector_terms.iter().enumerate();
        let direct = terms.filter(|(_, term)| term.alias.is_empty() && term.ssm_parameter.is_empty());
        let queries = direct.map(|(at, term)| {
            let owners = match (term.owner.as_str(), term.name.as_str()) {
                ("", "") => vec![],
                // Anyone can publish an image under any name.
                ("", _) => vec!["self".to_owned(), "amazon".to_owned()],
                (owner, _) => vec![owner.to_owned()],
            };
            let fields = [("image-id", &term.id), ("name", &term.name)];
            Query { owners, ..Query::new(format!("amiSelectorTerms[{at}]"), &fields, &term.tags) }
        });
        queries.collect()
    }
}

impl PlacementSelector {
    /// The query for its group.
    pub fn query(&self) -> Query {
        let query = Query::new("placementGroupSelector".into(), &[("group-name", &self.name)], &Tags::new());
        Query { id: Some(self.id.clone()).filter(|id| !id.is_empty()), ..query }
    }
}
