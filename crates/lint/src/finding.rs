//! What can be found, and how much it matters.

use std::fmt;

use serde::Serialize;

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It cannot work as written.
    Error,
    /// It works, though probably not as meant.
    Warning,
}

macro_rules! rules {
    ($($rule:ident $name:literal $severity:ident $meaning:literal)+) => {
        /// A kind of finding.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        pub enum Rule {
            $(#[doc = $meaning] #[serde(rename = $name)] $rule,)+
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$rule),+];

            /// What output, flags and annotations call it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)+ }
            }

            /// The severity of its findings.
            pub fn severity(self) -> Severity {
                match self { $(Self::$rule => Severity::$severity,)+ }
            }
        }
    };
}

rules! {
    Syntax "syntax" Error "The file is not JSON or YAML, or is beyond a limit."
    Schema "schema" Error "The API server or the controller would refuse the object."
    Placeholder "placeholder" Error "A value has yet to be filled in."
    Conversion "conversion" Error "An object of an older API cannot be converted as it is."
    LaunchesNothing "launches-nothing" Error "No offering satisfies a pool."
    BudgetNeverApplies "budget-never-applies" Error "A budget's window never opens."
    Template "template" Warning "The file must be rendered before it can be checked."
    OldVersion "old-version" Warning "Current releases do not serve the object's version."
    Ignored "ignored" Warning "Tenon ignores a value, or cannot read a built-in object."
    Duplicate "duplicate" Warning "One file defines an object twice."
    MissingReference "missing-reference" Warning "The input lacks an object that another names."
    UnmatchedValue "unmatched-value" Warning "A required value matches no instance type, or none that is allowed."
    UnknownLabel "unknown-label" Warning "A required label looks like a well-known one, but is not."
    FewSpotPools "few-spot-pools" Warning "Spot launches have too little to choose from."
    LimitBelowUse "limit-below-use" Warning "A pool's limit allows no further node."
    ShortLifetime "short-lifetime" Warning "Nodes expire within an hour, or before they may be consolidated."
    BudgetAlwaysApplies "budget-always-applies" Warning "A budget's windows leave no gap, or budgets never allow a disruption."
    BudgetOverruled "budget-overruled" Warning "A stricter budget applies whenever this one does."
    BudgetWindow "budget-window" Warning "A schedule and its duration probably mean something else."
    BudgetGap "budget-gap" Warning "At times no budget applies."
    PdbBlocks "pdb-blocks" Warning "A PodDisruptionBudget can never allow an eviction."
    LatestAmi "latest-ami" Warning "Each release of an AMI replaces the nodes."
    OldKey "old-key" Warning "A workload uses a key that v1 dropped."
    MisplacedAnnotation "misplaced-annotation" Warning "An annotation stands where it has no effect."
}

/// Something wrong, and where.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    /// The file.
    pub file: String,
    /// The line, from 1; none in a live cluster.
    pub line: Option<usize>,
    /// The severity of its rule.
    pub severity: Severity,
    /// Its kind.
    pub rule: Rule,
    /// The object's kind and name; empty for the file as a whole.
    pub object: String,
    /// The path to the field; empty for the object as a whole.
    pub field: String,
    /// What is wrong.
    pub message: String,
}

impl Finding {
    pub(crate) fn in_file(file: &str, line: usize, rule: Rule, message: impl fmt::Display) -> Self {
        let (object, field, message) = (String::new(), String::new(), message.to_string());
        Self { file: file.into(), line: Some(line), severity: rule.severity(), rule, object, field, message }
    }

    /// The file and line, as editors read them.
    pub fn place(&self) -> String {
        self.line.map_or_else(|| self.file.clone(), |line| format!("{}:{line}", self.file))
    }

    /// The object, field and message, without the parts that do not apply.
    pub fn detail(&self) -> String {
        let parts = [&self.object, &self.field, &self.message].into_iter().filter(|part| !part.is_empty());
        parts.map(String::as_str).collect::<Vec<_>>().join(": ")
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let severity = if self.severity == Severity::Error { "error" } else { "warning" };
        write!(f, "{}: {severity}[{}]: {}", self.place(), self.rule.name(), self.detail())
    }
}

/// Copies of a node class repeat its findings.
pub(crate) fn sort(findings: &mut Vec<Finding>) {
    findings.sort();
    findings.dedup();
}
