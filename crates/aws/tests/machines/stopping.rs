use std::sync::Arc;

use futures::future::join_all;
use tenon_control::Outcome;
use tenon_fake_aws::{Fault, Instance, tags};
use tenon_live::Leadership;
use tenon_model::{Claim, SignedDuration, Timestamp};

use crate::{ATTEMPTS, FLEET, World, assert_is, claim, spot_claims};

#[tokio::test]
async fn instances_stop_together_and_a_protected_one_holds_back_no_other() {
    let world = World::new().await;
    let claims = join_all(spot_claims(4).into_iter().map(|claim| world.launched(claim))).await;
    let terminate = async |claims: &[Arc<Claim>]| join_all(claims.iter().map(|claim| world.terminate(claim))).await;
    terminate(&claims[..2]).await.iter().for_each(|outcome| assert_is(outcome, "Done", ""));
    assert_eq!(world.aws.account().calls_of("ec2:TerminateInstances").len(), 1);
    for state in ["Done", "Gone"] {
        terminate(&claims[..2]).await.iter().for_each(|outcome| assert_is(outcome, state, ""));
    }
    let protected = claims[2].provider_id.clone().unwrap();
    world.aws.account().instances.iter_mut().for_each(|it| it.is_protected = protected.ends_with(&it.id));
    let outcomes = terminate(&claims[2..]).await;
    assert_is(&outcomes[0], "Failed", "OperationNotPermitted");
    assert_is(&outcomes[1], "Done", "");
    assert_eq!(world.running(), 1);
}

#[tokio::test]
async fn a_new_instance_that_ec2_does_not_show_is_not_gone() {
    let world = World::new().await;
    world.aws.account().hides_new_instances = true;
    let claim = world.launched(claim(0, &["spot"])).await;
    assert_is(&world.terminate(&claim).await, "Failed", "does not show");
    let old = Claim { created_at: Some(Timestamp::now() - SignedDuration::from_hours(2)), ..Claim::clone(&claim) };
    assert_is(&world.terminate(&Arc::new(old)).await, "Gone", "");
    world.aws.account().instances[0].is_hidden = false;
    assert_is(&world.terminate(&claim).await, "Done", "");
    assert_eq!(world.running(), 0);
}

#[tokio::test]
async fn a_claim_without_a_provider_id_takes_its_instance_along() {
    for (is_lost, restarts) in [(false, false), (true, false), (true, true)] {
        let (mut world, claim) = (World::new().await, claim(0, &["spot"]));
        world.aws.account().fail(FLEET, vec![Fault::LoseReply; if is_lost { ATTEMPTS } else { 0 }]);
        world.launch(&claim).await;
        assert_eq!(world.running(), 1);
        if restarts {
            world.restart(Leadership::always());
        }
        assert_is(&world.terminate(&claim).await, "Done", "");
        assert_eq!(world.running(), 0);
        assert_is(&world.terminate(&crate::claim(1, &["spot"])).await, "Gone", "");
    }
}

#[tokio::test]
async fn a_listing_is_whole_or_fails_and_holds_only_this_clusters_instances() {
    let world = World::new().await;
    world.launch_all(&spot_claims(5)).await;
    let others = [
        tags(&[]),
        tags(&[("eks:eks-cluster-name", "shop"), ("eks:nodegroup-name", "system")]),
        tags(&[("eks:eks-cluster-name", "shop"), ("karpenter.k8s.aws/ec2nodeclass", "default")]),
        tags(&[
            ("eks:eks-cluster-name", "shop2"),
            ("karpenter.k8s.aws/ec2nodeclass", "a"),
            ("karpenter.sh/nodepool", "a"),
        ]),
    ];
    for (number, tags) in others.into_iter().enumerate() {
        let id = format!("i-other{number}");
        world.aws.account().instances.push(Instance { id: id.clone(), state: "running", tags, ..Instance::default() });
        assert_is(
            &world.machines.clone().collect(&format!("aws:///us-east-1a/{id}")).await,
            "Refused",
            "not an EC2 instance of",
        );
    }
    world.aws.account().page_size = 2;
    world.aws.account().instances[0].state = "stopped";
    assert!(matches!(world.machines.list().await, Outcome::Done(all) if all.len() == 5));
    let second_page_fails = [Fault::None].into_iter().chain([Fault::Refuse(500, "InternalError"); ATTEMPTS]);
    world.aws.account().fail("ec2:DescribeInstances", second_page_fails);
    assert_is(&world.machines.list().await, "Failed", "ec2:DescribeInstances");
    assert_eq!(world.running(), 8);
}

#[tokio::test]
async fn an_instance_is_collected_only_once_no_launch_can_be_its_own() {
    let (world, claim) = (World::new().await, claim(0, &["spot"]));
    world.aws.account().fail(FLEET, [Fault::LoseReply; ATTEMPTS]);
    world.launch(&claim).await;
    let id = format!("aws:///us-east-1a/{}", world.aws.account().instances[0].id);
    assert_is(&world.machines.clone().collect(&id).await, "Failed", "being launched");
    world.machines.forget(&claim.uid);
    assert_is(&world.machines.clone().collect(&id).await, "Done", "");
    assert_eq!(world.running(), 0);
}
