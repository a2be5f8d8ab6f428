//! The order in which a pod that must get a node gives up its preferences.

/// How much of its preferences a pod gives up. By default, none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Concession {
    pub neighbours: Neighbours,
    /// How many of the best likings that some host has it does without.
    pub likings: usize,
}

/// Which of its preferences about other pods a pod keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Neighbours {
    #[default]
    All,
    /// Only that replicas be on different hosts.
    Hosts,
    None,
}

impl Concession {
    pub const EVERYTHING: Concession = Concession { neighbours: Neighbours::None, likings: usize::MAX };

    /// The next thing to give up, for a pod whose hosts have so many different likings, and which has preferences about
    /// other pods by host and otherwise.
    pub fn next(self, likings: usize, by_host: bool, otherwise: bool) -> Option<Concession> {
        let neighbours = match self.neighbours {
            _ if self.likings.saturating_add(1) < likings => return Some(Self { likings: self.likings + 1, ..self }),
            Neighbours::All if otherwise => Neighbours::Hosts,
            Neighbours::All | Neighbours::Hosts if by_host => Neighbours::None,
            _ => return None,
        };
        Some(Self { neighbours, likings: 0 })
    }
}
