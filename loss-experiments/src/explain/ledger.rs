//! Time by cause.

use std::ops::AddAssign;

use super::{finding::Cause, time::Micros};

/// In microseconds.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Ledger {
    /// The links' delay and stated work, which the floor has too.
    pub fixed: f64,
    causes: [f64; Cause::ALL.len()],
}

impl Ledger {
    pub fn add(&mut self, cause: Cause, time: Micros) {
        *self.of(cause) += time as f64;
    }

    pub fn of(&mut self, cause: Cause) -> &mut f64 {
        &mut self.causes[cause as usize]
    }

    pub fn causes(&self) -> impl Iterator<Item = (Cause, f64)> + use<> {
        Cause::ALL.iter().copied().zip(self.causes)
    }

    /// All but the fixed time.
    pub fn excess(&self) -> f64 {
        self.causes.iter().sum()
    }

    pub fn largest(&self) -> Option<(Cause, f64)> {
        let causes = self.causes().filter(|(_, time)| *time > 0.0);
        causes.max_by(|a, b| a.1.total_cmp(&b.1))
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            fixed: self.fixed * factor,
            causes: self.causes.map(|time| time * factor),
        }
    }
}

impl AddAssign for Ledger {
    fn add_assign(&mut self, other: Self) {
        self.fixed += other.fixed;
        for (own, time) in self.causes.iter_mut().zip(other.causes) {
            *own += time;
        }
    }
}
