//! The planner by itself, and the reconciler on a real broker.

mod claims;
mod planning;
mod reconciling;
