//! Runs tshark on captures that are built here byte by byte.
#![allow(clippy::unwrap_used)]

mod analysis;
mod dissection;
