use tenon_aws::fetch_listing;
use tenon_ec2::Listing;
use tenon_fake_aws::{FakeAws, Fault};
use tenon_live::Leadership;

use crate::sdk;

fn m5_large(listing: &Listing) -> (Option<f64>, Vec<f64>) {
    let listed = listing.types.iter().find(|it| it.shape.name == "m5.large").unwrap();
    (listed.on_demand, listed.spot.values().copied().collect())
}

#[tokio::test]
async fn every_page_of_types_and_prices_is_read() {
    let aws = FakeAws::start();
    aws.account().page_size = 2;
    aws.account().fail("ec2:DescribeInstanceTypes", [Fault::None, Fault::Refuse(503, "RequestLimitExceeded")]);
    let (listing, warnings) = fetch_listing(&sdk(&aws, Leadership::never())).await.unwrap();
    assert_eq!((listing.types.len(), warnings.len()), (5, 0));
    assert!(listing.types.iter().all(|it| it.zones.len() == 2 && it.spot.len() == 2 && !it.estimated));
    assert_eq!(m5_large(&listing), (Some(0.1), vec![0.03, 0.035]));
    assert_eq!(listing.zones[1].id.as_deref(), Some("use1-az2"));
}

#[tokio::test]
async fn prices_that_are_out_of_reach_come_from_the_embedded_catalog() {
    let aws = FakeAws::start();
    aws.account().denied.extend(["pricing:GetProducts".into(), "ec2:DescribeSpotPriceHistory".into()]);
    let (listing, warnings) = fetch_listing(&sdk(&aws, Leadership::never())).await.unwrap();
    assert_eq!(m5_large(&listing), (Some(0.096), vec![]));
    assert!(warnings[0].contains("pricing:GetProducts") && warnings[1].contains("ec2:DescribeSpotPriceHistory"));
}

#[tokio::test]
async fn spot_without_a_quote_is_not_offered_once_others_have_theirs() {
    let aws = FakeAws::start();
    aws.account().unquoted.extend(["c5.large us-east-1a", "c5.large us-east-1b"].map(String::from));
    let (listing, _) = fetch_listing(&sdk(&aws, Leadership::never())).await.unwrap();
    let catalog = listing.catalog([], &Default::default());
    let spot = |kind: &str| {
        catalog.types[kind].offerings.iter().filter(|it| it.available && &*it.capacity_type == "spot").count()
    };
    assert_eq!([spot("c5.large"), spot("m5.large")], [0, 2]);
}
