//! Whether a capture shows all of the messages that were sent, and if not, why.

use super::frame::Frame;
use crate::tshark::lengths;

const ALPN: &str = "transport-lab/1";

#[derive(Default)]
pub(super) struct Visibility {
    truncated: u64,
    snap_length: u64,
    /// For QUIC, DTLS and TLS, whether the lab's handshake was seen.
    has_handshake: [bool; 3],
    /// For each of them, whether any packet was decrypted.
    is_decrypted: [bool; 3],
    has_mixed_sessions: bool,
    has_repaired_message: bool,
    lua_errors: u64,
}

impl Visibility {
    pub fn add(&mut self, frame: &Frame<'_>) {
        let packet = frame.packet;
        if frame.is_truncated {
            self.truncated += 1;
            let captured = lengths(packet.captured_bytes).next().unwrap_or(0);
            self.snap_length = self.snap_length.max(captured);
        }
        let carrier = ["quic", "dtls", "tls"].iter().position(|it| frame.has(it));
        if let Some(carrier) = carrier {
            self.has_handshake[carrier] |= [packet.tls_alpn, packet.dtls_alpn].contains(&ALPN);
            self.is_decrypted[carrier] |= frame.is_decrypted();
        }
        self.lua_errors += u64::from(!packet.lua_error.is_empty());
        self.has_mixed_sessions |= !packet.rudp_conflict.is_empty();
        self.has_repaired_message |= !packet.rudp_repairable.is_empty();
    }

    pub fn has_lab_handshake(&self) -> bool {
        self.has_handshake.contains(&true)
    }

    /// A warning, with its code, for each reason why the messages cannot be counted.
    pub fn obstacles(&self, has_hole: bool) -> Vec<(&'static str, String)> {
        if self.truncated > 0 {
            let text = format!(
                "{} packets are truncated by a snap length of {} bytes, so messages cannot be \
                 counted, nor retransmissions whose headers are cut; capture with -s 0 for those",
                self.truncated, self.snap_length
            );
            return vec![("snap-length", text)];
        }
        let mut obstacles = Vec::new();
        let mut carriers = self.has_handshake.iter().zip(self.is_decrypted);
        if carriers.any(|(has_handshake, is_decrypted)| *has_handshake && !is_decrypted) {
            let text = "messages cannot be counted, since the capture lacks their TLS secrets; \
                        editcap --inject-secrets adds a key log to a pcapng file";
            obstacles.push(("no-secrets", text.to_owned()));
        }
        if has_hole {
            let text = "messages cannot be counted, since the capture missed a part of their TCP \
                        streams; a larger buffer, dumpcap -B, helps it keep up";
            obstacles.push(("capture-partial", text.to_owned()));
        }
        if self.has_repaired_message {
            let text = "messages cannot be counted, since some are here only by their RUDP repair \
                        packets, which the dissectors do not decode; capture before the loss";
            obstacles.push(("capture-partial", text.to_owned()));
        }
        if self.has_mixed_sessions {
            let text = "messages cannot be counted, since several runs here have the same RUDP \
                        sessions; analyse each by itself, or merge them as pcapng";
            obstacles.push(("mixed-runs", text.to_owned()));
        }
        if self.lua_errors > 0 {
            let text = format!(
                "messages cannot be counted, since the dissectors failed on {} packets; the \
                 filter _ws.lua.error shows them",
                self.lua_errors
            );
            obstacles.push(("dissector-failed", text));
        }
        obstacles
    }
}
