use tenon_check::Refusal;
use tenon_fixtures::{Fixture, PodBuilder, cluster, pod};
use tenon_model::keys::{HOSTNAME, ZONE};
use tenon_model::{Cluster, LabelSelector, Spread};

use crate::{refusal, small};

fn spreading(edit: impl FnOnce(&mut Spread)) -> PodBuilder {
    pod("web-9").spread(ZONE, 1).shape(|shape| edit(&mut shape.spreads[0]))
}

fn is_skewed(cluster: &Cluster, pod: PodBuilder) -> bool {
    refusal(cluster, pod, "a").inspect(|refusal| assert_eq!(*refusal, Refusal::Spread(ZONE.into()))).is_some()
}

#[test]
fn spread_counts_only_active_pods_of_the_namespace() {
    let mut cluster =
        cluster![small("a"), small("b").zone("b"), pod("web-1").on("a").terminating(), pod("other/web-1").on("a")];
    assert!(!is_skewed(&cluster, spreading(|_| ())));
    pod("web-2").on("a").add_to(&mut cluster);
    assert!(is_skewed(&cluster, spreading(|_| ())));
    assert!(!is_skewed(&cluster, spreading(|spread| spread.max_skew = 2)));
    assert!(!is_skewed(&cluster, spreading(|spread| spread.selector = Some(LabelSelector::default()))));
    assert!(!is_skewed(&cluster, spreading(|_| ()).label("app", "outsider")));
}

#[test]
fn the_policies_decide_which_nodes_make_domains() {
    let cluster = cluster![small("a").label("disk", "ssd"), small("b").zone("b").taint("t"), pod("web-1").on("a")];
    assert!(is_skewed(&cluster, spreading(|_| ())));
    assert!(!is_skewed(&cluster, spreading(|spread| spread.honors_taints = true)));
    assert!(!is_skewed(&cluster, spreading(|_| ()).select("disk", "ssd")));
    assert!(is_skewed(&cluster, spreading(|spread| spread.honors_affinity = false).select("disk", "ssd")));
    assert!(!is_skewed(&cluster, spreading(|_| ()).spread("disk", 5)));
}

#[test]
fn too_few_domains_count_as_an_empty_one() {
    let cluster = cluster![small("a"), small("b").zone("b"), pod("web-1").on("a"), pod("web-2").on("b")];
    assert!(!is_skewed(&cluster, spreading(|spread| spread.min_domains = 2)));
    assert!(is_skewed(&cluster, spreading(|spread| spread.min_domains = 3)));
    assert_eq!(refusal(&cluster, pod("web-3").spread("rack", 9), "a"), Some(Refusal::Spread("rack".into())));
}

#[test]
fn affinity_needs_one_pod_that_matches_every_term() {
    let cluster = cluster![small("a"), small("a2"), small("b").zone("b"), pod("db-1").on("a"), pod("cache-1").on("a")];
    let lonely = Some(Refusal::PodAffinity(ZONE.into()));
    assert_eq!(refusal(&cluster, pod("web-1").near("db", ZONE), "a2"), None);
    assert_eq!(refusal(&cluster, pod("web-1").near("db", ZONE), "b"), lonely);
    assert_eq!(refusal(&cluster, pod("web-1").near("other/db", ZONE), "a"), lonely);
    assert_eq!(refusal(&cluster, pod("web-1").near("db", ZONE).near("cache", ZONE), "a"), lonely);
}

#[test]
fn the_first_pod_of_a_group_may_go_anywhere() {
    let mut cluster = cluster![small("a"), small("b").zone("b")];
    assert_eq!(refusal(&cluster, pod("web-2").near("web", ZONE), "b"), None);
    assert_eq!(refusal(&cluster, pod("web-2").near("web", "rack"), "b"), Some(Refusal::PodAffinity("rack".into())));
    pod("web-1").on("a").terminating().add_to(&mut cluster);
    assert_eq!(refusal(&cluster, pod("web-2").near("web", ZONE), "b"), Some(Refusal::PodAffinity(ZONE.into())));
}

#[test]
fn anti_affinity_binds_both_sides() {
    let cluster = cluster![small("a"), small("a2"), small("b").zone("b"), pod("db-1").avoid("batch", ZONE).on("a")];
    let avoiding = || pod("web-1").avoid("db", HOSTNAME);
    assert_eq!(refusal(&cluster, avoiding(), "a"), Some(Refusal::PodAntiAffinity(HOSTNAME.into())));
    assert_eq!(refusal(&cluster, avoiding(), "a2"), None);
    assert_eq!(refusal(&cluster, pod("batch-1"), "a2"), Some(Refusal::Shunned(ZONE.into())));
    assert_eq!(refusal(&cluster, pod("batch-1"), "b"), None);
    assert_eq!(refusal(&cluster, pod("other/batch-1"), "a2"), None);
}
