//! A plain checker for plans and their steps.
