//! The cluster as Tenon sees it, its rules, and the plan.
