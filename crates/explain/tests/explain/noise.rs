//! In a large cluster many plans are of nearly one worth. Which of them the search finds must not show.

use tenon_explain::{Case, Study};
use tenon_fixtures::{Fixture, GIB, cluster, for_each_seed, instance_type, node, pod, pool, spread};
use tenon_model::{Catalog, Money, keys};

use crate::{case, dollars};

/// 200 small nodes, on average 60% full, whose pool uses a quarter of its limit. Large nodes lose less to the daemon.
fn sparse_fleet(seed: u64) -> Case {
    let families = [("c", 2, 0.038), ("m", 4, 0.043), ("r", 8, 0.057)];
    let sized = |(family, gib, price): (&str, i64, f64)| {
        [4, 8, 16, 32, 48].map(|cpus| instance_type(&format!("{family}{cpus}"), cpus, cpus * gib, cpus as f64 * price))
    };
    let catalog: Catalog = families.into_iter().flat_map(sized).collect();
    let mut state = seed;
    let mut below = |end: i64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as i64 % end
    };
    let sizes: Vec<(i64, i64)> = (0..300).map(|_| (100 + 100 * below(8), 1 << below(3))).collect();
    let mut cluster = cluster![pool("default").limit("cpu", 7_500_000), pod("agent").cpu(400).daemon_set()];
    for name in (0..200).map(|number| format!("n{number}")) {
        let kind = &catalog.types[&*format!("{}{}", ["c", "m"][below(2) as usize], 4 << below(3))];
        node(&name, kind).zone(["a", "b", "c"][below(3) as usize]).add_to(&mut cluster);
        let share = 35 + below(50);
        let (mut cpu, mut memory) = (kind.capacity.cpu * share / 100, kind.capacity.memory * 9 / 10);
        for number in 0.. {
            let app = below(300) as usize;
            let (millicores, bytes) = (sizes[app].0, sizes[app].0 * sizes[app].1 * GIB / 1000);
            (cpu, memory) = (cpu - millicores, memory - bytes);
            if cpu < 0 || memory < 0 {
                break;
            }
            let keys =
                [(3, keys::ZONE), (2, keys::HOSTNAME)].into_iter().filter(|(one_in, _)| app.is_multiple_of(*one_in));
            let spreads = keys.map(|(_, key)| spread(&format!("app{app}"), key, 1));
            let replica = pod(&format!("app{app}-{name}x{number}")).cpu(millicores).request("memory", bytes);
            replica.shape(|shape| shape.preferences.spreads.extend(spreads)).on(&name).add_to(&mut cluster);
        }
    }
    Case { catalog: catalog.into(), ..case(cluster) }
}

#[test]
fn a_small_change_of_the_eviction_cost_changes_the_restarts_little() {
    for_each_seed(5, |seed| {
        let restarts = [0.048, 0.05, 0.052].map(|cost| {
            let mut case = sparse_fleet(seed);
            case.request.overrides.eviction_cost = Some(dollars(cost));
            case.plan().evictions()
        });
        let (least, most) = (restarts.iter().min().unwrap(), restarts.iter().max().unwrap());
        assert!(*least > 0 && most * 100 <= least * 115, "{restarts:?}");
    });
}

#[test]
fn a_distant_limit_is_no_obstacle() {
    let ranking = Study::new(sparse_fleet(0)).rank(9, &|_, _| ());
    let limits = ranking.obstacles.iter().find(|it| it.name == "limits").unwrap();
    assert_eq!((limits.hourly_saving, limits.effect), (Money::ZERO, Default::default()));
}
