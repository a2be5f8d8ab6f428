//! How an action ends.

use tenon_model::{Labels, Name, Object, Plan, Resources, Timestamp, Uid};

/// How an action ended. `T` is the answer that the [`Action`](crate::Action) names.
#[derive(Clone, Debug)]
pub enum Outcome<T = ()> {
    /// It took effect, now or earlier.
    Done(T),
    /// The object or instance does not exist, or another has taken its name.
    Gone,
    /// Not now: a PodDisruptionBudget forbids the eviction, or the provider has no capacity for the claim.
    Blocked(String),
    /// The request was rejected, and would be again.
    Refused(String),
    /// A passing fault. The action may or may not have taken effect.
    Failed(String),
}

impl<T> Outcome<T> {
    /// Why the action did not take effect, if it did not.
    pub fn fault(&self) -> Option<&str> {
        match self {
            Self::Blocked(why) | Self::Refused(why) | Self::Failed(why) => Some(why),
            Self::Done(_) | Self::Gone => None,
        }
    }

    /// Goes on from the answer, if there is one.
    pub fn and_then<U>(self, next: impl FnOnce(T) -> Outcome<U>) -> Outcome<U> {
        match self {
            Self::Done(answer) => next(answer),
            Self::Gone => Outcome::Gone,
            Self::Blocked(why) => Outcome::Blocked(why),
            Self::Refused(why) => Outcome::Refused(why),
            Self::Failed(why) => Outcome::Failed(why),
        }
    }

    /// The outcome as [`Event::Finished`](crate::Event::Finished) carries it.
    pub fn packed(self) -> Outcome<Answer>
    where
        T: Into<Answer>,
    {
        self.and_then(|answer| Outcome::Done(answer.into()))
    }
}

impl Outcome<Answer> {
    pub(crate) fn unpacked<T: TryFrom<Answer>>(self) -> Outcome<T> {
        let mistyped = |_| Outcome::Failed("the driver gave the answer of another action".to_owned());
        self.and_then(|answer| answer.try_into().map_or_else(mistyped, Outcome::Done))
    }
}

macro_rules! answers {
    ($($(#[$doc:meta])* $variant:ident($type:ty),)*) => {
        /// Any action's answer, on its way from the driver to the loop.
        #[derive(Clone, Debug)]
        pub enum Answer {
            $($(#[$doc])* $variant($type),)*
        }
        $(
            impl From<$type> for Answer {
                fn from(answer: $type) -> Self {
                    Self::$variant(answer)
                }
            }
            impl TryFrom<Answer> for $type {
                type Error = ();
                fn try_from(answer: Answer) -> Result<Self, ()> {
                    if let Answer::$variant(answer) = answer { Ok(answer) } else { Err(()) }
                }
            }
        )*
    };
}

answers! {
    /// Most actions have no more to say.
    Nothing(()),
    /// The Node or NodeClaim as the API server now holds it.
    Stored(Object),
    /// The instance that the provider runs for a claim.
    Launched(Instance),
    /// The provider IDs of the instances, and when each was launched.
    Instances(Vec<(Name, Timestamp)>),
    /// The pods of a node.
    Pods(Vec<Uid>),
    /// The planner's answer.
    Plan(Box<Plan>),
}

/// A machine that a provider has started.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    /// What its Node will have as `spec.providerID`.
    pub provider_id: Name,
    /// The labels of its type and offering.
    pub labels: Labels,
    /// Annotations for its claim.
    pub annotations: Labels,
    /// The image that it runs.
    pub image_id: Option<Name>,
    /// Its predicted capacity.
    pub capacity: Resources,
    /// Its predicted allocatable.
    pub allocatable: Resources,
}
