//! Instance types and their prices.
