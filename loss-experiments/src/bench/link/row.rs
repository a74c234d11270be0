//! One measured quantity, compared with its setting.

use serde::{Deserialize, Serialize};

use crate::{Warning, WarningCode, numbers::round, result::NetworkTotals};

/// One quantity, as configured and as measured.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// `loss`, `rtt` or `bandwidth`.
    pub quantity: String,
    /// The unit of the next three fields: `%`, `ms` or `Mbit/s`.
    pub unit: String,
    /// `None` for a bandwidth without a limit.
    pub configured: Option<f64>,
    /// `None` if nothing got through.
    pub measured: Option<f64>,
    /// The maximum difference between the two.
    pub tolerance: Option<f64>,
    /// Whether they are within the tolerance.
    pub agrees: Option<bool>,
    /// The tool, and what it sent.
    pub method: String,
    /// What the lab itself counted meanwhile.
    pub network: NetworkTotals,
}

impl Row {
    /// Rounds the figures and compares them. Returns a warning unless they agree.
    pub(super) fn compare(&mut self) -> Option<Warning> {
        self.configured = self.configured.map(round);
        self.measured = self.measured.map(round);
        self.tolerance = self.tolerance.map(round);
        let Self { quantity, unit, .. } = self;
        let Some(measured) = self.measured else {
            let text = format!("{quantity} could not be measured: {}", self.method);
            return Some(Warning::new(WarningCode::NotMeasured, text));
        };
        let configured = self.configured?;
        let agrees = (measured - configured).abs() <= self.tolerance?;
        self.agrees = Some(agrees);
        if agrees {
            return None;
        }
        let text = format!("{quantity} is {measured} {unit}, not {configured} {unit}");
        Some(Warning::new(WarningCode::Distorted, text))
    }
}
