//! A small revised simplex that takes new columns between solves. Its answers only guide: certificates prove.

const TOLERANCE: f64 = 1e-9;

/// Minimises cost × x subject to columns × x = demand, x ≥ 0.
pub struct Simplex {
    rows: usize,
    columns: Vec<Column>,
    /// The column in each place of the basis.
    basis: Vec<usize>,
    inverse: Vec<f64>,
    amounts: Vec<f64>,
    duals: Vec<f64>,
}

struct Column {
    cost: f64,
    entries: Vec<(usize, f64)>,
}

impl Simplex {
    /// Starts from one unit column per row, at the given cost. These are columns `0..rows`.
    pub fn new(demand: Vec<f64>, unit_costs: Vec<f64>) -> Self {
        let rows = demand.len();
        let columns = unit_costs.iter().enumerate().map(|(row, &cost)| Column { cost, entries: vec![(row, 1.0)] });
        let inverse = (0..rows * rows).map(|at| f64::from(at / rows == at % rows)).collect();
        Self {
            rows,
            columns: columns.collect(),
            basis: (0..rows).collect(),
            inverse,
            amounts: demand,
            duals: unit_costs,
        }
    }

    /// As [`Simplex::new`], but the demand may be exceeded.
    pub fn covering(demand: Vec<f64>, unit_costs: Vec<f64>) -> Self {
        let mut simplex = Self::new(demand, unit_costs);
        (0..simplex.rows).for_each(|row| simplex.add(0.0, vec![(row, -1.0)]));
        simplex
    }

    /// Adds a column, which takes the next number.
    pub fn add(&mut self, cost: f64, entries: Vec<(usize, f64)>) {
        self.columns.push(Column { cost, entries });
    }

    /// Pivots until nothing improves, or `most` times. Returns the work done.
    pub fn solve(&mut self, most: usize) -> u64 {
        let mut work = 0;
        for _ in 0..most {
            work += (self.rows * self.rows / 8 + self.columns.len()) as u64;
            let reduced = self.columns.iter().map(|column| {
                column.cost - column.entries.iter().map(|&(row, amount)| self.duals[row] * amount).sum::<f64>()
            });
            let best = reduced.enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
            if !best.is_some_and(|(entering, reduced)| reduced < -TOLERANCE && self.pivot(entering, reduced)) {
                break;
            }
        }
        work
    }

    /// What one more unit of each row's demand would cost.
    pub fn duals(&self) -> &[f64] {
        &self.duals
    }

    /// The columns in use, and how much of each.
    pub fn solution(&self) -> impl Iterator<Item = (usize, f64)> {
        self.basis.iter().copied().zip(self.amounts.iter().copied())
    }

    pub fn cost(&self) -> f64 {
        self.solution().map(|(column, amount)| self.columns[column].cost * amount).sum()
    }

    fn pivot(&mut self, entering: usize, reduced: f64) -> bool {
        let entries = &self.columns[entering].entries;
        let along = |line: &[f64]| entries.iter().map(|&(row, amount)| line[row] * amount).sum();
        let direction: Vec<f64> = self.inverse.chunks(self.rows).map(along).collect();
        let limits = (0..self.rows).filter(|&at| direction[at] > 1e-7);
        let step = |at: usize| (self.amounts[at].max(0.0) + TOLERANCE) / direction[at];
        let Some(leaving) = limits.min_by(|&a, &b| step(a).total_cmp(&step(b))) else { return false };

        let line: Vec<f64> =
            self.inverse[leaving * self.rows..][..self.rows].iter().map(|entry| entry / direction[leaving]).collect();
        let amount = self.amounts[leaving].max(0.0) / direction[leaving];
        for (at, other) in self.inverse.chunks_mut(self.rows).enumerate() {
            if at == leaving {
                other.copy_from_slice(&line);
                self.amounts[at] = amount;
            } else if direction[at] != 0.0 {
                other.iter_mut().zip(&line).for_each(|(entry, pivot)| *entry -= direction[at] * pivot);
                self.amounts[at] -= direction[at] * amount;
            }
        }
        self.duals.iter_mut().zip(&line).for_each(|(dual, pivot)| *dual += reduced * pivot);
        self.basis[leaving] = entering;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_cheapest_mix_and_its_prices() {
        let mut simplex = Simplex::covering(vec![4.0, 6.0], vec![100.0, 100.0]);
        simplex.add(3.0, vec![(0, 1.0), (1, 1.0)]);
        simplex.add(4.0, vec![(0, 1.0), (1, 2.0)]);
        simplex.solve(20);
        assert!((simplex.cost() - 14.0).abs() < 1e-6);
        assert!((simplex.duals()[0] - 2.0).abs() < 1e-6 && (simplex.duals()[1] - 1.0).abs() < 1e-6);
    }
}
