//! The pages to look at.

use tenon_explain::{Case, Change, Fate, Fill, NodeSummary, Study};
use tenon_fixtures::{NOW, catalog, cluster, node, pdb, pod, pool};
use tenon_model::{BudgetSize, Cost, Money, Plan, Request, keys};
use tenon_report::simulation::{self, Outcome, Report};
use tenon_report::{PlanReport, write_html};
use tenon_sim::{Point, Summary};

/// It would end an attribute, a title, a style or a script, and then run.
pub const ODD: &str = "\"'></title></style></script><img src=x onerror=window.hacked=1>";

fn case(odd: &str) -> Case {
    let (catalog, own) = (catalog(), format!("general{odd}"));
    let large = |name: &str| node(name, &catalog.types["large"]).pool(&own);
    let (held, job) = (format!("held{odd}"), format!("job{odd}-0").replace('/', ""));
    let idle = |number: usize| {
        let name = format!("idle-{number}");
        (large(&name), pod(&format!("web-{number}")).cpu(3000).host_port(80).on(&name))
    };
    let (nodes, pods): (Vec<_>, Vec<_>) = (0..4).map(idle).unzip();
    let cluster = cluster![
        pool(&own).require(keys::INSTANCE_TYPE, &["medium", "large"]).budget(BudgetSize::Nodes(1)),
        nodes,
        pods,
        large(&held).label(keys::INSTANCE_TYPE, &format!("large{odd}")).taint("own"),
        pod(&job).cpu(1500).do_not_disrupt().on(&held),
        large("guarded").taint("own"),
        pod("db-0").cpu(7000).on("guarded"),
        pdb("db", 0),
        pod("lost-0").select("team", &format!("nobody{odd}")),
    ];
    Case { cluster, catalog: catalog.into(), request: Request::new(NOW) }
}

fn page(report: PlanReport, fleet: &[NodeSummary]) -> Vec<u8> {
    let mut out = Vec::new();
    write_html(report, fleet, NOW, &mut out).unwrap();
    out
}

/// With `odd` in the names of a node, a pod, a pool and a type, in a selector and in a note.
pub fn plan(odd: &str) -> Vec<u8> {
    let study = Study::new(case(odd)).with_notes(vec![format!("A note{odd}.")]);
    let (ranking, risks) = (study.rank(9, &|_, _| ()), study.risks());
    page(PlanReport { ranking: Some(&ranking), risks: Some(&risks), ..study.plan().into() }, &study.fleet())
}

pub fn what_if(odd: &str) -> Vec<u8> {
    let (study, what_if) =
        tenon_explain::what_if(&case(odd), case(odd), &[Change::RemoveNode(format!("held{odd}"))]).unwrap();
    page(PlanReport { what_if: Some(&what_if), risks: Some(&study.risks()), ..study.plan().into() }, &study.fleet())
}

pub fn empty() -> Vec<u8> {
    page((&Plan::default()).into(), &[])
}

/// A fleet of 5,000, half of which gives way to 1,250 new nodes.
pub fn large() -> Vec<u8> {
    let model = Study::new(case("")).fleet().remove(0);
    let node = |number: usize| {
        let fate = [Fate::Removed, Fate::Kept, Fate::Removed, Fate::Blocked, Fate::Launched][number % 5];
        let fill = |cpu| Fill { pods: 50, cpu, memory: 0.3 };
        NodeSummary {
            name: format!("node-{number:04}").into(),
            fate,
            hourly_cost: Money::from_dollars(0.4 * (1 + number % 7) as f64),
            before: (fate != Fate::Launched).then(|| fill(0.3 + (number % 11) as f64 / 20.0)),
            after: (fate != Fate::Removed).then(|| fill(0.97)),
            ..model.clone()
        }
    };
    let [before, after, lower_bound] = [8000.0, 6000.0, 5900.0].map(Money::from_dollars);
    let plan = Plan { cost: Cost { before, after, lower_bound, estimated: false }, ..Plan::default() };
    page((&plan).into(), &Vec::from_iter((0..6250).map(node)))
}

/// Two policies over a day. The second costs a dollar an hour more.
pub fn simulation(odd: &str) -> Vec<u8> {
    let outcome = |name: String, extra: u64| {
        let point = |hour: u64| {
            let mut point = Point::default();
            (point.at, point.nodes, point.restarts) = (hour * 3600, 2 + extra + hour % 5, 1 + extra);
            point.cost = point.nodes as f64;
            point
        };
        let mut summary = Summary::default();
        (summary.seconds, summary.cost_mean, summary.pod_restarts) = (86_400, 4.0 + extra as f64, 24 * (1 + extra));
        summary.series = (1..=24).map(point).collect();
        Outcome { name, summary }
    };
    let (outcomes, mut out) = ([outcome("defaults".to_owned(), 0), outcome(format!("careful{odd}"), 1)], Vec::new());
    simulation::write_html(&Report { start: NOW, seed: 1, outcomes: &outcomes, notes: &[odd.to_owned()] }, &mut out)
        .unwrap();
    out
}
