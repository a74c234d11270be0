//! Deals the replicas' keys, in a way that Ctrl-C can interrupt.

use std::{
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use consensus_shim::{KeyPlan, Keys};

use crate::LabError;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// `None` once `interrupt` is set. Presignatures, or Wendy's keys for a large committee, can take
/// minutes, so a thread deals them, and is abandoned on an interrupt.
pub(crate) fn deal(plan: KeyPlan, entropy: [u8; 32], interrupt: &AtomicBool) -> Option<Vec<Keys>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(Keys::deal(plan, entropy)).is_ok());
    while !interrupt.load(Ordering::Relaxed) {
        match receiver.recv_timeout(POLL_INTERVAL) {
            Ok(keys) => return Some(keys),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => panic!("the dealer has panicked"),
        }
    }
    None
}

/// For keys that nobody can predict.
pub(crate) fn entropy() -> Result<[u8; 32], LabError> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}
