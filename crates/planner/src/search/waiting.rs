//! The pods that have no place yet.

use crate::bound::Values;
use crate::problem::{ClassId, Problem, ProfileId};

/// Waiting pods, counted by class and by profile.
pub struct Waiting {
    by_class: Vec<u32>,
    by_profile: Vec<u32>,
    /// The waiting classes of each profile, and each one's position there.
    classes: Vec<Vec<ClassId>>,
    position: Vec<usize>,
    /// The profiles that wait, in the order of their numbers.
    profiles: Vec<ProfileId>,
    /// Summed requests.
    pub demand: Vec<f64>,
    pub value: f64,
    pub pods: i32,
}

impl Waiting {
    pub fn new(problem: &Problem) -> Self {
        Self {
            by_class: vec![0; problem.classes.len()],
            by_profile: vec![0; problem.profiles.len()],
            classes: vec![Vec::new(); problem.profiles.len()],
            position: vec![0; problem.classes.len()],
            profiles: Vec::new(),
            demand: vec![0.0; problem.dimensions.count()],
            value: 0.0,
            pods: 0,
        }
    }

    /// Adds (`sign` 1) or takes (-1) one pod.
    pub fn count(&mut self, problem: &Problem, values: &Values, class: ClassId, sign: i32) {
        let profile = problem.classes[class].profile;
        self.by_class[class] = self.by_class[class].wrapping_add_signed(sign);
        self.by_profile[profile] = self.by_profile[profile].wrapping_add_signed(sign);
        let classes = &mut self.classes[profile];
        if self.by_class[class] == 0 {
            let at = self.position[class];
            classes.swap_remove(at);
            classes.get(at).iter().for_each(|&&moved| self.position[moved] = at);
        } else if self.by_class[class] == 1 && sign > 0 {
            self.position[class] = classes.len();
            classes.push(class);
        }
        if self.by_profile[profile] == u32::from(sign > 0) {
            match self.profiles.binary_search(&profile) {
                Ok(at) => drop(self.profiles.remove(at)),
                Err(at) => self.profiles.insert(at, profile),
            }
        }
        self.pods += sign;
        let sign = f64::from(sign);
        self.demand
            .iter_mut()
            .zip(&problem.profiles[profile].request)
            .for_each(|(sum, &size)| *sum += sign * size as f64);
        self.value = if self.profiles.is_empty() { 0.0 } else { self.value + sign * values.profiles[profile] };
    }

    pub fn is_empty(&self) -> bool {
        self.profiles.is_empty()
    }

    pub fn profiles(&self) -> &[ProfileId] {
        &self.profiles
    }

    pub fn classes_of(&self, profile: ProfileId) -> &[ClassId] {
        &self.classes[profile]
    }

    pub fn classes(&self) -> impl Iterator<Item = ClassId> {
        self.profiles.iter().flat_map(|&profile| &self.classes[profile]).copied()
    }

    pub fn of_class(&self, class: ClassId) -> u32 {
        self.by_class[class]
    }

    pub fn of_profile(&self, profile: ProfileId) -> u32 {
        self.by_profile[profile]
    }
}
