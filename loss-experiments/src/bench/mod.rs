//! Measures one part of the lab by itself.

pub mod link;
pub mod signatures;
pub mod transport;
