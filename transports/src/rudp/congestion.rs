//! The congestion controller that a profile has chosen.

use std::time::Instant;

use profiles::rto::RudpCongestion;

use super::{
    cubic::Cubic,
    model::{Loss, Model},
    path::Path,
};

#[derive(Debug, Default)]
pub enum Congestion {
    #[default]
    None,
    Cubic(Cubic),
    Model(Model),
}

impl Congestion {
    pub fn new(controller: RudpCongestion, initial_window: u16) -> Self {
        match controller {
            RudpCongestion::None => Self::None,
            RudpCongestion::Cubic => Self::Cubic(Cubic::new(initial_window)),
            RudpCongestion::Model => Self::Model(Model::new(initial_window)),
        }
    }

    /// In full packets.
    pub fn cwnd(&self) -> f64 {
        match self {
            Self::None => f64::INFINITY,
            Self::Cubic(cubic) => cubic.cwnd(),
            Self::Model(model) => model.cwnd(),
        }
    }

    /// Returns whether the loss is a new congestion event.
    pub fn on_loss(&mut self, loss: Loss, path: &mut Path, now: Instant) -> bool {
        match self {
            Self::None => false,
            Self::Cubic(cubic) => cubic.on_loss(loss.sent, now),
            Self::Model(model) => model.on_loss(loss, path, now),
        }
    }

    pub fn on_timeout(&mut self, now: Instant) {
        match self {
            Self::None => {}
            Self::Cubic(cubic) => cubic.on_timeout(now),
            Self::Model(model) => model.on_timeout(now),
        }
    }

    pub fn restart_after_idle(&mut self) {
        match self {
            Self::None => {}
            Self::Cubic(cubic) => cubic.restart_after_idle(),
            Self::Model(model) => model.restart_after_idle(),
        }
    }
}
