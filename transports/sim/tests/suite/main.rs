//! The simulator, as someone with a protocol of their own uses it.

#![allow(clippy::unwrap_used)]

mod broadcast;
mod scheduler;
