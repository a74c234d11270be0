//! What a channel needs of an association, in either stack.

/// The payload protocol identifier of a message: "TLAB".
pub const MESSAGE_PPID: u32 = 0x544c_4142;
/// That of TLS records: "TLAS".
pub const TLS_PPID: u32 = 0x544c_4153;
/// SCTP has no empty messages, so one travels as a single byte with this identifier: "TLA0".
pub const EMPTY_MESSAGE_PPID: u32 = 0x544c_4130;
/// A long message may travel in parts, in order: "TLA+".
pub const PART_PPID: u32 = 0x544c_412b;
/// The last of them: "TLA.".
pub const LAST_PART_PPID: u32 = 0x544c_412e;

/// The most that one write queues. Filling a large buffer would leave SACKs unread until the RTO.
pub const WRITE_BYTES: usize = 256 << 10;
pub const READ_BYTES: usize = 64 << 10;

pub trait Association {
    /// Queues a prefix of `data`, which is all that is left of an SCTP message.
    fn send(&mut self, data: &[u8], info: SendInfo) -> Sent;

    /// `None` if there is nothing to read.
    fn receive(&mut self, buffer: &mut [u8]) -> Option<Received>;

    /// The longest SCTP message that the stack takes.
    fn max_message_bytes(&self) -> usize;

    /// Has the other streams go before stream 0, and returns how much data a full packet holds.
    fn put_first_stream_last(&mut self) -> Option<usize>;
}

#[derive(Clone, Copy)]
pub struct SendInfo {
    pub stream: u16,
    pub ppid: u32,
    pub is_ordered: bool,
    /// If not, it is abandoned in place of its first retransmission, as in RFC 7496.
    pub is_reliable: bool,
    /// Whether another message follows at once.
    pub has_more: bool,
}

pub struct Sent {
    pub bytes: usize,
    /// Whether the buffer is full, or the association has ended, which `receive` reports.
    pub is_full: bool,
}

/// A piece of an SCTP message, at the start of the buffer.
#[derive(Clone, Copy)]
pub struct Piece {
    pub length: usize,
    pub stream: u16,
    pub ppid: u32,
    pub ends_message: bool,
}

pub enum Received {
    /// The handshake is done.
    Up,
    /// So is one with a peer that has restarted.
    Restarted,
    Data(Piece),
    Ended,
}

/// The `sac_state` of a `struct sctp_assoc_change`, the only notification that is subscribed to.
pub fn association_state(notification: &[u8]) -> Option<u16> {
    let state = notification.get(8..)?.first_chunk()?;
    Some(u16::from_ne_bytes(*state))
}
