//! Carries out a plan, and turns the record of its nodes into a result with a verdict.

mod assemble;
mod bottleneck;
mod outcome;
mod runner;
mod steadiness;
mod verdict;
mod warnings;

pub(crate) use runner::failed_result;
pub use runner::{Progress, run, run_plan};
