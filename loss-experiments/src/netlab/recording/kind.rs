//! The kinds of recording, and which of them a run asks for.

use std::path::PathBuf;

use profiles::{ByteSize, named_enum};
use serde::{Deserialize, Serialize};

use crate::WarningCode;

/// The size limit of a trace or of samples, as spooled.
const OTHER_LIMIT: ByteSize = ByteSize(2 << 30);

named_enum! {
    /// Each by the name of its file.
    pub(crate) enum Kind("recording") {
        Capture = "capture.pcapng",
        Trace = "trace.csv",
        Samples = "samples.csv",
    }
}

impl Kind {
    pub fn incomplete(self) -> WarningCode {
        match self {
            Self::Capture => WarningCode::CaptureIncomplete,
            Self::Trace => WarningCode::TraceIncomplete,
            Self::Samples => WarningCode::SamplesIncomplete,
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct RecordingSpec {
    /// Where the files go. Only the runner reads it.
    #[serde(skip)]
    pub folder: PathBuf,
    pub kinds: Vec<Kind>,
    pub capture_limit: ByteSize,
}

impl RecordingSpec {
    pub fn has(&self, kind: Kind) -> bool {
        self.kinds.contains(&kind)
    }

    pub fn has_packets(&self) -> bool {
        self.has(Kind::Capture) || self.has(Kind::Trace)
    }

    pub fn limit(&self, kind: Kind) -> ByteSize {
        match kind {
            Kind::Capture => self.capture_limit,
            Kind::Trace | Kind::Samples => OTHER_LIMIT,
        }
    }
}
