//! A pool, as text.

use std::io::{self, Write};

use tenon_explain::{BudgetState, Limit, Permit, PoolExplanation, Share, Window, WorkloadSetting};

use super::{Page, escape};
use crate::text::words::{Escaped, count, hourly, monthly};
use crate::text::{ASIDE, WARNING};

impl<W: Write> Page<'_, W> {
    pub(super) fn pool(&mut self, pool: &PoolExplanation) -> io::Result<()> {
        self.title(&format!("NodePool {}", Escaped(&pool.name)))?;
        self.field("Now", &share(pool.before))?;
        self.field("After plan", &share(pool.after))?;
        self.fields(
            "Blocked",
            pool.blocked.iter().map(|(reason, nodes)| format!("{reason}: {}", count(*nodes, "node"))),
        )?;
        let (types, offerings) = (count(pool.instance_types, "instance type"), count(pool.offerings, "offering"));
        self.field("May launch", &format!("{types}, in {offerings}"))?;
        self.fields("Requires", pool.requirements.iter().map(escape))?;
        self.fields("Taints", pool.taints.iter().map(escape))?;
        let limit = |Limit { resource, limit, used }: &Limit| format!("{}: {used} of {limit}", Escaped(resource));
        self.fields("Limits", pool.limits.iter().map(limit))?;

        if let Some(learned) = &pool.learned {
            self.heading("Learned from its demand")?;
            self.line(&format!("It keeps room for its peak of the last {}.", learned.window))?;
            self.line(&format!("A saving beyond that room is expected to last {}.", learned.saving_lifetime))?;
            self.line("What each window would have cost in idle room, launches and waiting pods:")?;
            for (at, it) in learned.windows.iter().enumerate() {
                let is_chosen = it.window == learned.window;
                if is_chosen || at == 0 || learned.windows[at - 1].dollars_per_day != it.dollars_per_day {
                    let mark = if is_chosen { "  in force" } else { "" };
                    writeln!(self.out, "    {:10} ${:.2} a day{mark}", it.window, it.dollars_per_day)?;
                }
            }
        }

        self.heading("Settings in force")?;
        for setting in &pool.settings {
            let (value, source) = (escape(&setting.value), Escaped(&setting.source));
            writeln!(self.out, "  {:26} {value:26} {ASIDE}{source}{ASIDE:#}", setting.name)?;
        }
        if !pool.workload_rules.is_empty() {
            self.heading("Rules for workloads")?;
        }
        for WorkloadSetting { source, sets, pods } in &pool.workload_rules {
            self.line(&format!("{} selects {}, and sets {sets}", Escaped(source), count(*pods, "pod")))?;
        }

        self.heading("Disruption budgets")?;
        pool.budgets.iter().try_for_each(|budget| self.budget(budget))?;
        let permits: Vec<String> = pool.allowed.iter().map(|permit| self.permit(permit)).collect();
        self.fields("Allowed now", permits.into_iter())?;
        if pool.disrupting > 0 {
            self.field("Used up", &format!("by {} leaving or not ready", count(pool.disrupting as usize, "node")))?;
        }
        self.decisions(&pool.decisions)?;
        self.notes(&pool.notes)
    }

    fn budget(&mut self, budget: &BudgetState) -> io::Result<()> {
        let cap = count(budget.cap as usize, "node");
        let cap = if budget.nodes.ends_with('%') { format!("{} ({cap})", budget.nodes) } else { cap };
        write!(self.out, "  At most {cap} for {}", budget.reasons.join(", "))?;
        let Some((schedule, duration)) = budget.schedule.as_ref().zip(budget.duration.as_ref()) else {
            return writeln!(self.out, ", always");
        };
        let state = if budget.active { format!("{WARNING}in force now{WARNING:#}") } else { "not in force".to_owned() };
        writeln!(self.out, ", for {duration} from \"{}\": {state}", Escaped(schedule))?;
        let mut windows: Vec<String> = budget.windows.iter().map(|window| self.window(window)).collect();
        if windows.is_empty() {
            windows.push("none within five years".to_owned());
        }
        self.fields("  Windows", windows.into_iter())
    }

    fn window(&self, &Window { from, until }: &Window) -> String {
        match until {
            None if from <= self.now => "now, and each reaches the next".to_owned(),
            None => format!("from {}, and each reaches the next", self.clock(from)),
            Some(until) if from <= self.now => format!("now, until {}", self.moment(until)),
            Some(until) => {
                let local = self.local(from).zip(self.local(until));
                let local = local.map_or_else(String::new, |(from, until)| format!(" ({from} to {until})"));
                format!("{} to {}{local}", from.strftime("%a %F %R"), until.strftime("%a %F %R UTC"))
            }
        }
    }

    fn permit(&self, permit: &Permit) -> String {
        let allowed = match (permit.nodes, permit.opens) {
            (None, _) => "any number".to_owned(),
            (Some(_), Some(opening)) => format!("none until {}", self.moment(opening)),
            (Some(nodes), None) => count(nodes as usize, "node"),
        };
        format!("{}: {allowed}", permit.reason)
    }
}

fn share(Share { nodes, hourly_cost, estimated }: Share) -> String {
    let [per_hour, per_month] = [hourly, monthly].map(|spell| spell(hourly_cost, estimated));
    format!("{}: {per_hour}, {per_month} a month", count(nodes, "node"))
}
