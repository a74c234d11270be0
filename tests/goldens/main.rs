//! Outputs that must not change by accident: each test compares the command's output with a file
//! beside it. After a deliberate change, rewrite the files and review their diff:
//!
//! ```sh
//! UPDATE_EXPECT=1 cargo test --workspace --test goldens
//! ```
#![allow(clippy::unwrap_used)]

mod released_api;
mod report;
mod runs;
mod support;
mod transcripts;
mod wire;
