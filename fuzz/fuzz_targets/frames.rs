//! TCP's framing, DPDK's Ethernet frames, DTLS's records, and SCTP's chunks.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| transports::fuzzing::parse(bytes));
