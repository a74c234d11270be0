//! A list of timers for each socket, where usrsctp has one for the process.
//!
//! usrsctp does not say when its next timer is due, nor whose it is. So a socket's timers are in the
//! library's list only during a call on that socket. The library's tick count stays at 0, which
//! makes the `time` of a timer that was just started its length. The deadlines are kept here.
#![allow(unsafe_code)]

use std::{
    ptr,
    time::{Duration, Instant},
};

use libc::c_void;

use super::ffi::{self, calloutlist, sctp_callout};

/// The `time` of a timer whose deadline is known. The library takes it for far in the future.
const SEEN: u32 = i32::MAX as u32;
const DUE: u32 = 0;
/// A timeout resends only the chunks that are more than an RTO old, by a clock of this resolution.
const MARGIN: Duration = Duration::from_micros(1);

/// The head of the library's list, which is empty between calls.
pub struct TimerList(*mut calloutlist);

// SAFETY: it points at a static of the library, and is used only under the library's lock.
unsafe impl Send for TimerList {}

impl TimerList {
    /// Finds the list by starting a timer. `None` if this usrsctp lays its timers out otherwise.
    ///
    /// # Safety
    ///
    /// The library must be initialised, and have no socket yet.
    pub unsafe fn find() -> Option<Self> {
        const LENGTH: u32 = 12_345;
        extern "C" fn ignore(_: *mut c_void) {}
        // With room to spare, in case the library's is larger.
        let mut probes = [const { sctp_callout::UNUSED }; 4];
        let probe = probes.as_mut_ptr();
        // SAFETY: the timer is stopped before it is gone, and `previous` is read only once the other
        // fields are found in their places.
        unsafe {
            ffi::sctp_os_timer_start(probe, LENGTH, ignore, probe.cast());
            let head = (*probe).previous.cast::<calloutlist>();
            let is_alone = (*probe).time == LENGTH
                && (*probe).argument == probe.cast()
                && (*head).first == probe
                && (*head).last == &raw mut (*probe).next;
            ffi::sctp_os_timer_stop(probe);
            is_alone.then_some(Self(head))
        }
    }
}

/// The pending timers of one socket, in the order of their list.
#[derive(Default)]
pub struct Timers {
    pending: Vec<(*mut sctp_callout, Instant)>,
    /// Kept for its allocation.
    earlier: Vec<(*mut sctp_callout, Instant)>,
}

impl Timers {
    pub fn deadline(&self) -> Option<Instant> {
        self.pending.iter().map(|(_, deadline)| *deadline).min()
    }

    /// Has the next `usrsctp_handle_timers` fire the timers that are due by `now`.
    pub fn mark_due(&mut self, now: Instant) {
        for &(timer, deadline) in &self.pending {
            if deadline <= now {
                // SAFETY: the timer was pending after the last call, and only a call frees one.
                unsafe { (*timer).time = DUE };
            }
        }
    }

    /// Runs `call` with these timers in the library's list. Those that it starts count from `now`.
    pub fn lend<T>(&mut self, list: &mut TimerList, now: Instant, call: impl FnOnce() -> T) -> T {
        let head = list.0;
        if let (Some(&(first, _)), Some(&(last, _))) = (self.pending.first(), self.pending.last()) {
            // SAFETY: the timers are still linked to each other, and the first to this head.
            unsafe {
                (*head).first = first;
                (*head).last = &raw mut (*last).next;
            }
        }
        let result = call();
        std::mem::swap(&mut self.pending, &mut self.earlier);
        self.pending.clear();
        // SAFETY: the list has only pending timers, and is left as an empty `TAILQ`.
        unsafe {
            let mut timer = ptr::replace(&raw mut (*head).first, ptr::null_mut());
            (*head).last = &raw mut (*head).first;
            while !timer.is_null() {
                let time = ptr::replace(&raw mut (*timer).time, SEEN);
                self.pending.push((timer, self.due(timer, time, now)));
                timer = (*timer).next;
            }
        }
        result
    }

    fn due(&self, timer: *mut sctp_callout, time: u32, now: Instant) -> Instant {
        match self.earlier.iter().find(|(known, _)| *known == timer) {
            Some((_, deadline)) if time == SEEN => *deadline,
            _ => now + Duration::from_millis(time.into()) + MARGIN,
        }
    }
}
