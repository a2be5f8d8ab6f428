//! The pods that have no place yet.

use crate::bound::Values;
use crate::problem::{ClassId, GoodId, Problem};

/// Waiting pods, counted by class and by good.
pub struct Waiting {
    by_class: Vec<u32>,
    by_good: Vec<u32>,
    /// The waiting classes of each good, and each one's position there.
    classes: Vec<Vec<ClassId>>,
    position: Vec<usize>,
    /// The goods that wait, in the order of their numbers.
    goods: Vec<GoodId>,
    /// Summed requests.
    pub demand: Vec<f64>,
    pub value: f64,
}

impl Waiting {
    pub fn new(problem: &Problem) -> Self {
        Self {
            by_class: vec![0; problem.classes.len()],
            by_good: vec![0; problem.goods.len()],
            classes: vec![Vec::new(); problem.goods.len()],
            position: vec![0; problem.classes.len()],
            goods: Vec::new(),
            demand: vec![0.0; problem.dimensions.count()],
            value: 0.0,
        }
    }

    /// Adds (`sign` 1) or takes (-1) one pod.
    pub fn count(&mut self, problem: &Problem, values: &Values, class: ClassId, sign: i32) {
        let good = problem.classes[class].good;
        self.by_class[class] = self.by_class[class].wrapping_add_signed(sign);
        self.by_good[good] = self.by_good[good].wrapping_add_signed(sign);
        let classes = &mut self.classes[good];
        if self.by_class[class] == 0 {
            let at = self.position[class];
            classes.swap_remove(at);
            classes.get(at).iter().for_each(|&&moved| self.position[moved] = at);
        } else if self.by_class[class] == 1 && sign > 0 {
            self.position[class] = classes.len();
            classes.push(class);
        }
        if self.by_good[good] == u32::from(sign > 0) {
            match self.goods.binary_search(&good) {
                Ok(at) => drop(self.goods.remove(at)),
                Err(at) => self.goods.insert(at, good),
            }
        }
        let sign = f64::from(sign);
        self.demand.iter_mut().zip(&problem.goods[good].request).for_each(|(sum, &size)| *sum += sign * size as f64);
        self.value = if self.goods.is_empty() { 0.0 } else { self.value + sign * values.goods[good] };
    }

    pub fn is_empty(&self) -> bool {
        self.goods.is_empty()
    }

    pub fn goods(&self) -> &[GoodId] {
        &self.goods
    }

    pub fn classes_of(&self, good: GoodId) -> &[ClassId] {
        &self.classes[good]
    }

    pub fn classes(&self) -> impl Iterator<Item = ClassId> {
        self.goods.iter().flat_map(|&good| &self.classes[good]).copied()
    }

    pub fn of_class(&self, class: ClassId) -> u32 {
        self.by_class[class]
    }

    pub fn of_good(&self, good: GoodId) -> u32 {
        self.by_good[good]
    }
}
