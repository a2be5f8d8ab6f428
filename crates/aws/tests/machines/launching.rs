use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_control::{Event, Instance, Outcome};
use tenon_ec2::keys;
use tenon_fake_aws::Fault;
use tenon_live::Leadership;
use tenon_model::Claim;

use crate::{ATTEMPTS, FLEET, World, assert_is, claim, instance, offering, spot_claims};

const LOST: [Fault; ATTEMPTS] = [Fault::LoseReply; ATTEMPTS];

/// Each outcome is a launch of another instance, and no further one runs.
#[track_caller]
fn assert_one_each(world: &World, outcomes: Vec<Outcome<Instance>>) {
    let count = outcomes.len();
    let ids: BTreeSet<_> = outcomes.into_iter().map(|outcome| instance(outcome).provider_id).collect();
    assert_eq!((ids.len(), world.running(), world.aws.account().instances.len()), (count, count, count));
}

fn sell_out(world: &World, capacity_type: &str) {
    for place in ["m5.large us-east-1a", "m5.large us-east-1b", "m5.xlarge us-east-1a", "m5.xlarge us-east-1b"] {
        world.aws.account().sold_out.insert(format!("{place} {capacity_type}"));
    }
}

#[tokio::test]
async fn a_claim_gets_one_instance_however_often_it_is_launched() {
    let (world, claim) = (World::new().await, claim(0, &["spot", "on-demand"]));
    let launched = instance(world.launch(&claim).await);
    assert_eq!(instance(world.launch(&claim).await), launched);
    let [running] = &world.aws.account().running()[..] else { panic!("not one instance") };
    assert_eq!(*launched.provider_id, format!("aws:///us-east-1a/{}", running.id));
    assert_eq!((&*offering(&launched), launched.image_id.as_deref()), ("m5.large us-east-1a spot", Some("ami-1")));
    assert_eq!(
        (launched.allocatable.cpu, launched.allocatable.memory >> 20, launched.allocatable.pods),
        (1930, 6903, 29)
    );
    assert!(launched.annotations.has(keys::PROFILE, "nodes") && launched.annotations.get(keys::HASH).is_some());
    assert_eq!(
        (&*running.tags["team"], &*running.profile, &running.groups[..]),
        ("a&b=<c> é", "nodes", &["sg-1".to_owned()][..])
    );
    assert!(running.is_spot && running.user_data.contains("\"maxPods\": 29"));
}

#[tokio::test]
async fn errors_beside_an_instance_are_reported_as_out_of_stock() {
    let mut world = World::new().await;
    world.aws.account().sold_out.insert("m5.large us-east-1a spot".into());
    world.aws.account().subnets[1].free = 0;
    assert_eq!(offering(&instance(world.launch(&claim(0, &["spot"])).await)), "m5.xlarge us-east-1a spot");
    let Ok(Event::OutOfStock(out)) = world.events.try_recv() else { panic!("nothing is reported") };
    let out: Vec<_> = out.iter().map(|id| format!("{} {}", id.instance_type, id.zone)).collect();
    assert_eq!(out, ["m5.large us-east-1a", "m5.large us-east-1b", "m5.xlarge us-east-1b"]);
    instance(world.launch(&claim(1, &["spot"])).await);
    let asked = world.aws.account().calls_of(FLEET)[1].items("LaunchTemplateConfigs");
    assert_eq!((asked.len(), asked[0].items("Overrides").len()), (1, 1));
}

#[tokio::test]
async fn without_spot_a_claim_falls_back_or_is_blocked() {
    let world = World::new().await;
    sell_out(&world, "spot");
    let fallen_back = instance(world.launch(&claim(0, &["spot", "on-demand"])).await);
    assert_eq!(offering(&fallen_back), "m5.large us-east-1a on-demand");
    assert_is(&world.launch(&claim(1, &["spot"])).await, "Blocked", "");
    sell_out(&world, "on-demand");
    assert_is(&world.launch(&claim(2, &["on-demand"])).await, "Blocked", "InsufficientInstanceCapacity");
    assert_eq!((world.running(), world.aws.account().calls_of(FLEET).len()), (1, 3));
}

#[tokio::test]
async fn a_fleet_that_is_filled_in_part_blocks_only_the_rest() {
    let world = World::new().await;
    world.aws.account().subnets.iter_mut().for_each(|subnet| subnet.free = 2);
    let outcomes = world.launch_all(&spot_claims(6)).await;
    let (launched, blocked): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(|it| matches!(it, Outcome::Done(_)));
    assert_eq!(blocked.len(), 2);
    blocked.iter().for_each(|outcome| assert_is(outcome, "Blocked", "InsufficientFreeAddressesInSubnet"));
    assert_one_each(&world, launched);
}

#[tokio::test]
async fn a_lost_reply_never_yields_two_instances() {
    let throttled = Fault::Refuse(503, "RequestLimitExceeded");
    let failing = Fault::Refuse(500, "InternalError");
    let scripts =
        [vec![Fault::LoseReply], LOST.into(), vec![Fault::LoseReply, throttled, throttled], vec![failing; ATTEMPTS]];
    for (faults, count) in scripts.iter().flat_map(|faults| [(faults, 1), (faults, 5)]) {
        let (world, claims) = (World::new().await, spot_claims(count));
        world.aws.account().fail(FLEET, faults.clone());
        world.aws.account().hides_new_instances = true;
        world.launch_all(&claims).await;
        // The loop retries each claim on its own, and the market has moved meanwhile.
        world.machines.stock.lock().unwrap().hold_addresses("subnet-a", 1 << 20);
        let mut outcomes = Vec::new();
        for claim in claims.iter().rev() {
            outcomes.push(world.launch(claim).await);
        }
        assert_one_each(&world, outcomes);
    }
}

#[tokio::test]
async fn a_new_process_finds_the_instances_whose_reply_the_old_one_lost() {
    let (mut world, claims) = (World::new().await, spot_claims(5));
    let recorded = world.launched(claims[0].clone()).await;
    world.aws.account().fail(FLEET, LOST);
    world.launch_all(&claims[1..4]).await.iter().for_each(|outcome| assert_is(outcome, "Failed", FLEET));
    world.restart(Leadership::always());
    world.machines.observe(&recorded);
    let outcomes = world.launch_all(&claims[1..]).await;
    let ids: BTreeSet<_> =
        outcomes.into_iter().map(|it| instance(it).provider_id).chain(recorded.provider_id.clone()).collect();
    assert_eq!((ids.len(), world.running()), (5, 5));
}

#[tokio::test]
async fn a_new_process_waits_for_an_instance_that_ec2_does_not_list_yet() {
    for is_request_the_same in [true, false] {
        let (mut world, claim) = (World::new().await, claim(0, &["spot"]));
        world.aws.account().fail(FLEET, LOST);
        world.aws.account().hides_new_instances = true;
        assert_is(&world.launch(&claim).await, "Failed", FLEET);
        world.restart(Leadership::always());
        if !is_request_the_same {
            world.types.remove("m5.xlarge");
            assert_is(&world.launch(&claim).await, "Failed", "IdempotentParameterMismatch");
            assert_is(&world.launch(&claim).await, "Failed", "does not list yet");
            world.aws.account().instances[0].is_hidden = false;
        }
        let outcome = world.launch(&claim).await;
        assert_one_each(&world, vec![outcome]);
    }
}

#[tokio::test]
async fn a_template_that_someone_deleted_is_made_again() {
    let world = World::new().await;
    instance(world.launch(&claim(0, &["spot"])).await);
    world.aws.account().templates.clear();
    assert_is(&world.launch(&claim(1, &["spot"])).await, "Failed", "InvalidLaunchTemplateName");
    instance(world.launch(&claim(1, &["spot"])).await);
    assert_eq!(world.running(), 2);
}

#[tokio::test]
async fn a_denial_names_the_action() {
    for action in ["ec2:CreateLaunchTemplate", FLEET] {
        let world = World::new().await;
        world.aws.account().denied.insert(action.into());
        assert_is(
            &world.launch(&claim(0, &["spot"])).await,
            "Refused",
            &format!("{action} failed: UnauthorizedOperation"),
        );
    }
}

#[tokio::test]
async fn only_the_leader_launches() {
    let mut world = World::new().await;
    world.restart(Leadership::never());
    assert_is(&world.launch(&claim(0, &["spot"])).await, "Failed", "NotLeading");
    assert!(
        world.aws.account().calls.iter().all(|call| call.action.contains(":Describe") || call.action.contains(":Get"))
    );
}

/// EC2 allows 50 fleets at once and then 5 a second, so the count of calls bounds the time.
#[tokio::test]
async fn five_hundred_launches_stay_within_the_first_burst() {
    let world = World::new().await;
    world.aws.account().throttles = true;
    let in_pool = |claim: Arc<Claim>, number: usize| {
        let mut claim = Claim::clone(&claim);
        claim.labels.insert("karpenter.sh/nodepool", format!("pool-{}", number % 20));
        Arc::new(claim)
    };
    let claims: Vec<_> = spot_claims(500).into_iter().zip(0..).map(|(claim, number)| in_pool(claim, number)).collect();
    let start = std::time::Instant::now();
    let outcomes = world.launch_all(&claims).await;
    println!("500 launches in 20 pools: {:?}", start.elapsed());
    assert_one_each(&world, outcomes);
    let account = world.aws.account();
    assert_eq!([FLEET, "ec2:CreateLaunchTemplate"].map(|action| account.calls_of(action).len()), [20, 40]);
    assert_eq!(account.throttled, 0);
}

#[tokio::test]
async fn launches_that_share_nothing_all_succeed_under_throttling() {
    let world = World::new().await;
    world.aws.account().throttles = true;
    let distinct = |number: usize| {
        let mut claim = Claim::clone(&claim(number, &["spot"]));
        claim.requirements[0].requirement.values.truncate(1);
        claim.labels.insert("team", number.to_string());
        Arc::new(claim)
    };
    let mut outcomes = Vec::new();
    let mut waiting: Vec<_> = (0..60).map(distinct).collect();
    // As the loop does, should a slow machine bunch the calls up.
    while !waiting.is_empty() {
        let results = world.launch_all(&waiting).await.into_iter().zip(std::mem::take(&mut waiting));
        for (outcome, claim) in results {
            if matches!(outcome, Outcome::Failed(_)) { waiting.push(claim) } else { outcomes.push(outcome) }
        }
    }
    assert_one_each(&world, outcomes);
}

#[tokio::test]
async fn an_offering_that_ec2_refuses_gives_way_to_the_next() {
    let mut world = World::new().await;
    world.aws.account().unquoted.extend(["m5.large us-east-1a", "m5.large us-east-1b"].map(String::from));
    world.aws.account().forbidden.insert("m5.xlarge".into());
    assert_eq!(
        offering(&instance(world.launch(&claim(0, &["spot", "on-demand"])).await)),
        "m5.large us-east-1a on-demand"
    );
    let Ok(Event::OutOfStock(out)) = world.events.try_recv() else { panic!("nothing is reported") };
    assert!(out.iter().all(|id| &*id.instance_type == "m5.large"), "a denial to one class is no shortage: {out:?}");
    assert_is(&world.launch(&claim(1, &["spot"])).await, "Refused", "UnauthorizedOperation");
}
