//! What a slow step is attributed to.

use profiles::named_enum;

named_enum! {
    /// What held consensus up.
    pub enum Cause("cause") {
        /// A dropped packet.
        Loss = "loss",
        /// A blackout or a partition.
        Outage = "outage",
        /// The wait for a timeout, and for another leader.
        ViewChange = "view-change",
        /// The leader's wait for a batch to fill.
        Batching = "batching",
        /// A node was busy or not running.
        Cpu = "cpu",
        /// The congestion controller held the message back, by its window or its pacer.
        CongestionWindow = "congestion-window",
        /// The receiver's window or the sender's buffer did.
        FlowWindow = "flow-window",
        /// An uplink or a downlink was busy.
        Bandwidth = "bandwidth",
        /// The message waited behind background traffic on its link.
        HeadOfLine = "head-of-line",
        /// Nothing in the trace accounts for it.
        Unknown = "unknown",
    }
}

#[derive(Debug, Clone)]
pub(super) struct Finding {
    pub cause: Cause,
    pub link: Option<(u16, u16)>,
    pub frame: Option<u64>,
    pub text: String,
}

impl Finding {
    pub fn new(cause: Cause, text: impl Into<String>) -> Self {
        Self {
            cause,
            link: None,
            frame: None,
            text: text.into(),
        }
    }

    /// Puts what this led to before it.
    pub fn leading_to(mut self, effect: &str) -> Self {
        self.text = format!("{effect}: {}", self.text);
        self
    }
}
