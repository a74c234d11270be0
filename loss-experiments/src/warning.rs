//! What a reader must know before trusting a figure: a sentence for people, and a code for programs.

use std::{fmt, ops::Deref};

use profiles::named_enum;
use serde::{Deserialize, Serialize};

named_enum! {
    /// The kind of a warning. Its name is stable, where the sentence may change.
    pub enum WarningCode("warning code") {
        /// The offered load was not carried, or cannot be.
        Overloaded = "overloaded",
        /// The measured time has a trend, or holds the start-up.
        Unsteady = "unsteady",
        /// The lab's own process was suspended for a while.
        Suspended = "suspended",
        /// Real processes wrote logs, which takes time.
        Logging = "logging",
        /// The CPU limited the run, not the network.
        CpuBound = "cpu-bound",
        /// The network departed from its settings.
        Distorted = "distorted",
        /// An unfinished request waited longer than any that completed, and is in no percentile.
        TailUnderstated = "tail-understated",
        /// A system's client reported requests that failed, which are in no percentile.
        FailedRequests = "failed-requests",
        /// A benchmark has too few samples to be reliable.
        FewSamples = "few-samples",
        /// The maximum RTO is below the RTT.
        SpuriousTimeouts = "spurious-timeouts",
        /// A socket dropped packets, and the kernel had granted it less buffer than was asked.
        SocketBuffer = "socket-buffer",
        /// A simulation needs over 1 GiB for its links.
        Memory = "memory",
        /// A setting or a fault had no effect.
        NoEffect = "no-effect",
        /// A setting took effect with another value.
        SettingChanged = "setting-changed",
        /// `auto` fell back to a less realistic backend.
        BackendFallback = "backend-fallback",
        /// Messages were dropped at a full send queue.
        QueueFull = "queue-full",
        /// Links between replicas broke.
        LinkReset = "link-reset",
        /// Nodes dropped packets or messages as damaged or foreign.
        Rejected = "rejected",
        /// More than f replicas were Byzantine.
        TooManyByzantine = "too-many-byzantine",
        /// A dealer made presignatures, whose cost is in no other figure.
        Presignatures = "presignatures",
        /// The backend cannot capture every link, or every packet that came too fast.
        CapturePartial = "capture-partial",
        /// The capture stops early.
        CaptureIncomplete = "capture-incomplete",
        /// The trace stops early.
        TraceIncomplete = "trace-incomplete",
        /// The file of samples stops early.
        SamplesIncomplete = "samples-incomplete",
        /// A recording is incomplete because a write failed, not because of its size limit.
        RecordingFailed = "recording-failed",
        /// The recordings' times are from several clocks.
        SeveralClocks = "several-clocks",
        /// A real host stopped answering.
        HostLost = "host-lost",
        /// The hosts of `exec` saw the machine's interfaces or host names.
        MachineVisible = "machine-visible",
        /// A transport without congestion control ran on a real network.
        NoCongestionControl = "no-congestion-control",
        /// Something that was to be measured was not.
        NotMeasured = "not-measured",
        /// A stored result could not be read, so a sweep does that run again.
        DamagedResult = "damaged-result",
        /// Stored without a code that this version knows.
        Other = "other",
    }
}

/// One warning.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    /// The stable code that programs match on.
    pub code: WarningCode,
    /// What happened, with the figures.
    pub text: String,
}

impl Warning {
    /// A warning of the kind `code`.
    pub fn new(code: WarningCode, text: impl Into<String>) -> Self {
        Self {
            code,
            text: text.into(),
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

/// Warnings without duplicates. Flattened into a document, they are its `warnings` and `warning_codes`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Columns", into = "Columns")]
pub struct Warnings(Vec<Warning>);

impl Warnings {
    /// Adds a warning, unless it is there already.
    pub fn add(&mut self, code: WarningCode, text: impl Into<String>) {
        self.extend([Warning::new(code, text)]);
    }

    /// Adds the warning of a check, if that has found something.
    pub fn add_any(&mut self, code: WarningCode, text: Option<String>) {
        if let Some(text) = text {
            self.add(code, text);
        }
    }

    /// Whether any is of the kind `code`.
    pub fn has(&self, code: WarningCode) -> bool {
        self.iter().any(|warning| warning.code == code)
    }
}

impl Deref for Warnings {
    type Target = [Warning];

    fn deref(&self) -> &[Warning] {
        &self.0
    }
}

impl Extend<Warning> for Warnings {
    fn extend<I: IntoIterator<Item = Warning>>(&mut self, warnings: I) {
        for warning in warnings {
            if !self.contains(&warning) {
                self.0.push(warning);
            }
        }
    }
}

impl IntoIterator for Warnings {
    type Item = Warning;
    type IntoIter = std::vec::IntoIter<Warning>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Columns {
    warnings: Vec<String>,
    warning_codes: Vec<String>,
}

impl From<Warnings> for Columns {
    fn from(all: Warnings) -> Self {
        Self {
            warning_codes: all.iter().map(|it| it.code.to_string()).collect(),
            warnings: all.into_iter().map(|it| it.text).collect(),
        }
    }
}

impl From<Columns> for Warnings {
    fn from(stored: Columns) -> Self {
        let mut codes = stored.warning_codes.into_iter();
        let with_code = |text: String| {
            let code = match codes.next() {
                Some(code) => code.parse().unwrap_or(WarningCode::Other),
                None => code_of_version_0_1(&text),
            };
            Warning { code, text }
        };
        Self(stored.warnings.into_iter().map(with_code).collect())
    }
}

/// Version 0.1 stored no codes. This recovers those that reports and `explain` act on.
fn code_of_version_0_1(text: &str) -> WarningCode {
    let prefixes = [
        ("capture.pcapng ", WarningCode::CaptureIncomplete),
        ("trace.csv ", WarningCode::TraceIncomplete),
        ("samples.csv ", WarningCode::SamplesIncomplete),
        ("the network was distorted", WarningCode::Distorted),
        ("the backend is loopback", WarningCode::BackendFallback),
    ];
    let known = prefixes.iter().find(|(start, _)| text.starts_with(start));
    known.map_or(WarningCode::Other, |(_, code)| *code)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_stored_warning_has_one_code() {
        let mut warnings = Warnings::default();
        warnings.add(WarningCode::Unsteady, "it drifts");
        warnings.add(WarningCode::NoEffect, "a");
        warnings.add(WarningCode::NoEffect, "a");
        let stored = serde_json::to_value(&warnings).unwrap();
        assert_eq!(
            stored,
            json!({"warnings": ["it drifts", "a"], "warning_codes": ["unsteady", "no-effect"]})
        );
        assert_eq!(
            serde_json::from_value::<Warnings>(stored).unwrap(),
            warnings
        );
    }

    #[test]
    fn warnings_of_earlier_and_later_versions_are_kept() {
        let codes = |stored| -> Vec<_> {
            let warnings: Warnings = serde_json::from_value(stored).unwrap();
            warnings.iter().map(|warning| warning.code).collect()
        };
        assert_eq!(
            codes(json!({"warnings": ["trace.csv stops early: disk full", "b"]})),
            [WarningCode::TraceIncomplete, WarningCode::Other]
        );
        assert_eq!(
            codes(json!({"warnings": ["a"], "warning_codes": ["new"]})),
            [WarningCode::Other]
        );
    }
}
