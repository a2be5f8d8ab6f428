use tenon_api::Input;
use tenon_model::{Amount, Deployment, Key, Protection, SignedDuration, Strategy};

use crate::{EVERYTHING, cluster, load};

const TEMPLATE: &str = "{metadata: {labels: {app: web}}, spec: {containers: [{resources: {limits: {cpu: 2}}}]}}";

fn manifest(metadata: &str, spec: &str) -> String {
    format!("---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{{metadata}}}\nspec: {{{spec}}}\n")
}

fn applied(spec: &str) -> (Deployment, Vec<String>) {
    let loaded = load(&manifest("name: w, uid: u", spec));
    (Deployment::clone(&loaded.cluster.deployments[&Key::new("default", "w")]), loaded.warnings)
}

#[test]
fn a_deployment_has_its_strategy_and_template() {
    let web = &cluster(EVERYTHING).deployments[&Key::new("shop", "web")];
    assert_eq!((web.replicas, web.surge(), web.min_ready), (2, 4, SignedDuration::from_secs(15)));
    assert_eq!(
        web.strategy,
        Strategy::RollingUpdate { max_surge: Amount::Percent(200), max_unavailable: Amount::Pods(0) }
    );
    let template = web.template.as_ref().unwrap();
    assert_eq!((&template.key, template.shape.requests.cpu), (&Key::new("shop", ""), 250));
    assert_eq!(template.protection, Protection::DoNotDisrupt);
}

#[test]
fn a_deployment_gets_the_defaults_and_needs_no_template() {
    let expected = Deployment { key: Key::new("default", "w"), replicas: 1, ..Deployment::default() };
    assert_eq!(applied(""), (expected, vec![]));
    assert_eq!(applied("strategy: {type: Recreate}").0.surge(), 0);
}

#[test]
fn a_strategy_that_cannot_be_read_allows_no_surge() {
    let (deployment, warnings) = applied("strategy: {rollingUpdate: {maxSurge: lots}}");
    assert_eq!(deployment.surge(), 0);
    let cause = "\"lots\" is not a whole number or percentage; it counts as Recreate, which allows no extra pod";
    assert_eq!(warnings, [format!("in: Deployment default/w: spec.strategy.rollingUpdate.maxSurge: {cause}")]);
}

#[test]
fn a_manifest_is_a_deployment_with_pods_unless_it_runs_in_another_namespace() {
    let text = manifest("name: w", &format!("template: {TEMPLATE}"));
    let alone = cluster(&text);
    assert_eq!(alone.pods().next().unwrap().workload().to_string(), "Deployment default/w");
    assert_eq!(alone.deployments.len(), 1);
    assert_eq!(load(&format!("{EVERYTHING}{text}")).cluster.deployments, cluster(EVERYTHING).deployments);
    assert_eq!(load(&text.repeat(2)).warnings, ["in: Deployment default/w replaces the earlier one in in"]);
}

#[test]
fn cron_jobs_are_read_only_on_request() {
    let cron_job =
        |name, spec| format!("---\napiVersion: batch/v1\nkind: CronJob\nmetadata: {{name: {name}}}\nspec: {spec}\n");
    let job = format!("jobTemplate: {{spec: {{parallelism: 3, template: {TEMPLATE}}}}}");
    let text = cron_job("good", format!("{{schedule: '@daily', {job}}}")) + &cron_job("bad", format!("{{{job}}}"));
    assert_eq!(cluster(&text).pods().count(), 0);

    let mut input = Input::default();
    input.add_text("in", &text).unwrap();
    let [job] = &input.cron_jobs()[..] else { panic!("expected one CronJob") };
    assert_eq!((&*job.schedule, job.pods, job.template.shape.requests.cpu), ("@daily", 3, 2000));
    assert_eq!(input.finish().unwrap().warnings, ["in: CronJob default/bad: spec.schedule: missing; it is ignored"]);
}
