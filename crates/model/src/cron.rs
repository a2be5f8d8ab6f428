//! Five-field cron expressions, in UTC, as Karpenter's parser (robfig/cron) reads them.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

use crate::Name;

const SEARCH_YEARS: i16 = 5;
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

/// A parsed cron expression.
#[derive(Clone, Debug, PartialEq)]
pub struct Cron {
    /// The schedule as it was written.
    text: Name,
    minutes: Field,
    hours: Field,
    days: Field,
    months: Field,
    weekdays: Field,
}

impl std::str::FromStr for Cron {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fields = match text.trim() {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            other => other,
        };
        let [minutes, hours, days, months, weekdays] = fields.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err("expected five fields (minute, hour, day, month, weekday) or a word such as @daily".to_owned());
        };
        let field = |text, name, first, last, names| Scale { name, first, last, names }.field(text);
        Ok(Self {
            text: text.trim().into(),
            minutes: field(minutes, "minute", 0, 59, &[])?,
            hours: field(hours, "hour", 0, 23, &[])?,
            days: field(days, "day", 1, 31, &[])?,
            months: field(months, "month", 1, 12, &MONTHS)?,
            weekdays: field(weekdays, "weekday", 0, 6, &WEEKDAYS)?,
        })
    }
}

impl std::fmt::Display for Cron {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl Cron {
    /// The first firing strictly after `moment`, if there is one within five years.
    pub fn next_after(&self, moment: Timestamp) -> Option<Timestamp> {
        let start = Offset::UTC.to_datetime(moment);
        let dates = std::iter::successors(Some(start.date()), |date| date.tomorrow().ok());
        let mut dates = dates.take_while(|date| date.year() <= start.year() + SEARCH_YEARS);
        let firing = dates.find_map(|date| self.firings_on(date).find(|firing| *firing > start))?;
        Offset::UTC.to_timestamp(firing).ok()
    }

    fn firings_on(&self, date: Date) -> impl Iterator<Item = DateTime> {
        let (day, weekday) = (self.days.has(date.day()), self.weekdays.has(date.weekday().to_sunday_zero_offset()));
        let is_day = if self.days.is_star || self.weekdays.is_star { day && weekday } else { day || weekday };
        let fires = is_day && self.months.has(date.month());
        (0..24).filter(move |hour| fires && self.hours.has(*hour)).flat_map(move |hour| {
            (0..60).filter(|minute| self.minutes.has(*minute)).map(move |minute| date.at(hour, minute, 0, 0))
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Field {
    values: u64,
    /// Written as `*` or `?`, with no step above 1.
    is_star: bool,
}

impl Field {
    fn has(self, value: i8) -> bool {
        self.values >> value & 1 == 1
    }
}

/// The values that a field may hold. `names` count up from `first`.
struct Scale {
    name: &'static str,
    first: usize,
    last: usize,
    names: &'static [&'static str],
}

impl Scale {
    fn field(&self, text: &str) -> Result<Field, String> {
        let mut field = Field::default();
        for part in text.split(',').filter(|part| !part.is_empty()) {
            let (range, step) = match part.split_once('/') {
                Some((range, step)) => (range, Some(self.step(step)?)),
                None => (part, None),
            };
            let is_star = matches!(range, "*" | "?");
            let (from, to) = match range.split_once('-') {
                _ if is_star => (self.first, self.last),
                Some((from, to)) => (self.value(from)?, self.value(to)?),
                None if step.is_some() => (self.value(range)?, self.last),
                None => (self.value(range)?, self.value(range)?),
            };
            if from > to {
                return Err(format!("the {} range {range:?} ends before it starts", self.name));
            }
            let step = step.unwrap_or(1);
            (from..=to).step_by(step).for_each(|value| field.values |= 1 << value);
            field.is_star |= is_star && step == 1;
        }
        if field.values == 0 { Err(format!("the {} field lists nothing", self.name)) } else { Ok(field) }
    }

    fn step(&self, text: &str) -> Result<usize, String> {
        let step = text.parse().ok().filter(|step| *step > 0);
        step.ok_or_else(|| format!("the {} step {text:?} is not a positive number", self.name))
    }

    fn value(&self, text: &str) -> Result<usize, String> {
        let named = self.names.iter().position(|name| name.eq_ignore_ascii_case(text)).map(|at| self.first + at);
        let value = named.or_else(|| text.parse().ok()).filter(|value| (self.first..=self.last).contains(value));
        value.ok_or_else(|| format!("the {} {text:?} is not between {} and {}", self.name, self.first, self.last))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(cron: &str, after: &str) -> Option<String> {
        cron.parse::<Cron>().unwrap().next_after(after.parse().unwrap()).map(|firing| firing.to_string())
    }

    #[test]
    fn finds_the_next_firing() {
        // A Friday.
        let now = "2026-01-02T09:30:00Z";
        for (cron, expected) in [
            ("* * * * *", "2026-01-02T09:31"),
            ("30 9 * * *", "2026-01-03T09:30"),
            (" 0  9 * * MON-fri ", "2026-01-05T09:00"),
            ("5/20 * * * *", "2026-01-02T09:45"),
            ("10-20/7,50 10 ? * *", "2026-01-02T10:10"),
            ("0 0 29 feb *", "2028-02-29T00:00"),
            ("@hourly", "2026-01-02T10:00"),
            ("@midnight", "2026-01-03T00:00"),
            ("@weekly", "2026-01-04T00:00"),
            ("@monthly", "2026-02-01T00:00"),
            ("@annually", "2027-01-01T00:00"),
        ] {
            assert_eq!(next(cron, now), Some(format!("{expected}:00Z")), "{cron}");
        }
        assert_eq!(next("30 9 * * *", "2026-01-02T09:29:59.5Z").as_deref(), Some(now));
    }

    #[test]
    fn either_day_field_may_match_unless_one_is_a_star() {
        let now = "2026-01-02T09:30:00Z";
        assert_eq!(next("0 0 15 * mon", now).unwrap(), "2026-01-05T00:00:00Z");
        assert_eq!(next("0 0 3 * mon", now).unwrap(), "2026-01-03T00:00:00Z");
        assert_eq!(next("0 0 */1 * mon", now).unwrap(), "2026-01-05T00:00:00Z");
        assert_eq!(next("0 0 */2 * mon", now).unwrap(), "2026-01-03T00:00:00Z");
    }

    #[test]
    fn the_search_ends() {
        assert_eq!(next("0 0 30 2 *", "2026-01-02T09:30:00Z"), None);
        assert_eq!("@daily".parse::<Cron>().unwrap().next_after(Timestamp::MAX), None);
    }

    #[test]
    fn errors_name_the_field() {
        for (cron, cause) in [
            ("* * * *", "five fields"),
            ("0 * * * * *", "five fields"),
            ("@every 5m", "five fields"),
            ("60 * * * *", "minute \"60\""),
            ("* * 0 * *", "day \"0\""),
            ("* * * * 7", "weekday \"7\""),
            ("* 17-9 * * *", "hour range"),
            ("*/0 * * * *", "minute step"),
            ("* * * june *", "month \"june\""),
            ("* , * * *", "hour field"),
        ] {
            let error = cron.parse::<Cron>().unwrap_err();
            assert!(error.contains(cause), "{cron}: {error}");
        }
    }
}
