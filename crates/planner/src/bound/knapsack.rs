//! The most value that one node can carry.

use super::simplex::Simplex;
use crate::problem::ProfileId;

/// Pods of one profile that could go on the node.
pub struct Item<'a> {
    pub profile: ProfileId,
    pub request: &'a [i64],
    pub value: f64,
    /// At most so many.
    pub most: i64,
}

/// The best load found, and what no load exceeds.
pub struct Load {
    pub pods: Vec<(ProfileId, i64)>,
    pub value: f64,
    pub ceiling: f64,
    /// If the search did not finish, the load of divisible pods that the ceiling rests on.
    pub relaxed: Vec<(ProfileId, f64)>,
    pub work: u64,
}

/// Searches at most `effort` branches for a load of `room` that is worth more than `enough`. Every item fits alone.
pub fn best_load(room: &[i64], mut items: Vec<Item>, enough: f64, effort: u64) -> Load {
    let Relaxation { prices, load: relaxed, work } = relax(room, &items);
    let priced =
        |amounts: &[i64]| amounts.iter().zip(&prices).map(|(&amount, price)| amount as f64 * price).sum::<f64>();
    let everything: f64 = items.iter().map(|item| item.most as f64 * item.value).sum();
    let excess = |item: &Item| item.most as f64 * (item.value - priced(item.request)).max(0.0);
    let ceiling = everything.min(priced(room) + items.iter().map(excess).sum::<f64>());
    if ceiling <= enough || effort == 0 {
        return Load { pods: Vec::new(), value: 0.0, ceiling, relaxed, work };
    }

    // Items that waste the least of the priced room come first; among equals, the largest.
    let loss = |item: &Item| ((priced(item.request) / item.value - 1.0) * 1e4).round() as i64;
    items.sort_by(|a, b| loss(a).cmp(&loss(b)).then(b.value.total_cmp(&a.value)));
    let mut remainders =
        vec![Remainder { value: 0.0, per_price: 0.0, per_unit: vec![0.0; room.len()] }; items.len() + 1];
    for (at, item) in items.iter().enumerate().rev() {
        let later = &remainders[at + 1];
        let per_unit = later.per_unit.iter().zip(item.request).map(|(best, &size)| best.max(item.value / size as f64));
        remainders[at] = Remainder {
            value: later.value + item.most as f64 * item.value,
            per_price: later.per_price.max(item.value / priced(item.request)),
            per_unit: per_unit.collect(),
        };
    }
    let mut search = Search {
        items: &items,
        remainders: &remainders,
        prices: &prices,
        room: room.to_vec(),
        taken: Vec::new(),
        best: Vec::new(),
        best_value: 0.0,
        enough,
        effort,
    };
    let finished = search.extend(0, 0.0);
    let (ceiling, relaxed) =
        if finished { (ceiling.min(search.best_value.max(enough)), Vec::new()) } else { (ceiling, relaxed) };
    Load { pods: search.best, value: search.best_value, ceiling, relaxed, work: work + effort - search.effort }
}

/// The best load were pods divisible and plentiful.
struct Relaxation {
    /// Dollars per unit of room.
    prices: Vec<f64>,
    load: Vec<(ProfileId, f64)>,
    work: u64,
}

fn relax(room: &[i64], items: &[Item]) -> Relaxation {
    let mut simplex = Simplex::new(vec![1.0; room.len()], vec![0.0; room.len()]);
    for item in items {
        let shares = item.request.iter().zip(room).enumerate().filter(|(_, (size, _))| **size > 0);
        simplex.add(-item.value, shares.map(|(at, (&size, &room))| (at, size as f64 / room as f64)).collect());
    }
    let work = simplex.solve(8 * room.len());
    let prices = simplex.duals().iter().zip(room).map(|(dual, &room)| (-dual).max(0.0) / room.max(1) as f64);
    let load =
        simplex.solution().filter_map(|(column, pods)| Some((items[column.checked_sub(room.len())?].profile, pods)));
    Relaxation { prices: prices.collect(), load: load.collect(), work }
}

/// The best that the items from some position on can add. A rate is infinite where an item takes nothing.
#[derive(Clone)]
struct Remainder {
    value: f64,
    per_price: f64,
    per_unit: Vec<f64>,
}

struct Search<'s> {
    items: &'s [Item<'s>],
    remainders: &'s [Remainder],
    prices: &'s [f64],
    room: Vec<i64>,
    taken: Vec<(ProfileId, i64)>,
    best: Vec<(ProfileId, i64)>,
    best_value: f64,
    enough: f64,
    effort: u64,
}

impl Search<'_> {
    /// Tries every way to add items from position `first` on. False if the effort ran out.
    fn extend(&mut self, first: usize, value: f64) -> bool {
        if value > self.best_value {
            (self.best_value, self.best) = (value, self.taken.clone());
        }
        let priced: f64 = self.room.iter().zip(self.prices).map(|(&room, price)| room as f64 * price).sum();
        for (at, item) in self.items.iter().enumerate().skip(first) {
            if self.effort == 0 {
                return false;
            }
            self.effort -= 1;
            let remainder = &self.remainders[at];
            // `min` passes over the NaN of no room times an infinite rate.
            let by_unit = self.room.iter().zip(&remainder.per_unit).map(|(&room, rate)| room as f64 * rate);
            let gain = by_unit.fold(remainder.value.min(priced * remainder.per_price), f64::min);
            if value + gain <= self.best_value.max(self.enough) {
                break;
            }
            for count in (1..=item.most.min(how_many_fit(item.request, &self.room))).rev() {
                self.take(item, count);
                self.taken.push((item.profile, count));
                let finished = self.extend(at + 1, value + count as f64 * item.value);
                self.taken.pop();
                self.take(item, -count);
                if !finished {
                    return false;
                }
            }
        }
        true
    }

    fn take(&mut self, item: &Item, count: i64) {
        self.room.iter_mut().zip(item.request).for_each(|(room, size)| *room -= size * count);
    }
}

/// How many of `request` fit into `room`.
pub fn how_many_fit(request: &[i64], room: &[i64]) -> i64 {
    if !crate::problem::fits(request, room) {
        return 0;
    }
    request.iter().zip(room).filter(|(size, _)| **size > 0).map(|(size, room)| room / size).min().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items() -> Vec<Item<'static>> {
        vec![
            Item { profile: 0, request: &[6, 1], value: 7.0, most: 1 },
            Item { profile: 1, request: &[5, 1], value: 5.0, most: 2 },
        ]
    }

    #[test]
    fn proves_a_load_that_greed_misses() {
        let load = best_load(&[10, 5], items(), 0.0, 100);
        assert_eq!((load.pods, load.value, load.ceiling), (vec![(1, 2)], 10.0, 10.0));
    }

    #[test]
    fn an_unfinished_search_keeps_the_relaxed_ceiling() {
        let load = best_load(&[10, 5], items(), 0.0, 1);
        assert!(load.value < 10.0 && load.ceiling > 11.6);
    }
}
