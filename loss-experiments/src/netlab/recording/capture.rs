//! `capture.pcapng`: every packet as it entered its link, with node names and TLS secrets.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Write},
    time::{Duration, SystemTime},
};

use etherparse::PacketBuilder;
use pcap_file::{
    DataLink, Endianness,
    pcapng::{
        Block, PcapNgWriter,
        blocks::{
            enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption},
            interface_description::{InterfaceDescriptionBlock, InterfaceDescriptionOption},
            name_resolution::{Ipv4Record, NameResolutionBlock, Record},
            section_header::{SectionHeaderBlock, SectionHeaderOption},
            unknown::UnknownBlock,
        },
    },
};
use profiles::{ByteSize, network::Node};

use super::{
    late_drops::{self, LateDrops},
    spool,
    trace::{DroppedFrames, EventKind},
};
use crate::netlab::network::Port;

/// The type of pcapng's Decryption Secrets Block.
const SECRETS_BLOCK: u32 = 10;
const TLS_KEY_LOG: u32 = 0x544c_534b;
const NANOSECONDS: u8 = 9;
/// Upper bounds on the size of the section header, and on what a block adds to its packet.
const SECTION_BYTES: usize = 1_024;
const PACKET_OVERHEAD: usize = 128;

pub(crate) struct Layout {
    /// By host number.
    pub nodes: Vec<Node>,
    /// By segment number.
    pub segments: Vec<SegmentLayout>,
    /// False if the capture's addresses and ports are not those that the packets had.
    pub has_real_headers: bool,
    /// Whether a packet may be dropped after it was recorded.
    pub has_downlinks: bool,
    /// The maximum size of the file.
    pub limit: ByteSize,
}

pub(crate) struct SegmentLayout {
    pub hosts: u8,
    /// The UDP port of each of them.
    pub port_number: u16,
}

/// Writes the packets in `spool`. Returns false if the size limit left some out.
pub(super) fn write(
    spool: &File,
    out: &mut dyn Write,
    layout: &Layout,
    secrets: &[u8],
    late_drops: &LateDrops,
    dropped: &mut DroppedFrames,
) -> io::Result<bool> {
    let mut writer =
        PcapNgWriter::with_section_header(out, section(layout)).map_err(io::Error::other)?;
    let mut put = |block: Block<'_>| writer.write_block(&block).map_err(io::Error::other);
    let mut size = SECTION_BYTES + put(interface())? + put(names(layout))?;
    if !secrets.is_empty() {
        size += put(secrets_block(secrets))?;
    }
    let mut frame_number = 0;
    let mut is_complete = true;
    spool::merge(spool, |nanos, record| {
        let Some((&[segment, from, to, kind, is_udp_payload], bytes)) = record.split_first_chunk()
        else {
            return Ok(late_drops::is_record(&record));
        };
        let [from, to] = [from, to].map(|host| Port { segment, host });
        let data = if is_udp_payload == 1 {
            Cow::Owned(udp_frame(layout, from, to, bytes)?)
        } else {
            Cow::Borrowed(bytes)
        };
        if size + data.len() + PACKET_OVERHEAD > layout.limit.0 {
            is_complete = false;
            return Ok(false);
        }
        frame_number += 1;
        let mut options = Vec::new();
        let mut kind = EventKind::ALL.get(usize::from(kind));
        if late_drops.has(nanos, from.host.into(), to.host.into()) {
            kind = Some(&EventKind::Overflowed);
        }
        if let Some(cause) = kind.and_then(|kind| kind.drop_cause()) {
            dropped.insert((nanos, from.host.into(), to.host.into()), frame_number);
            let comment = format!("{}: {cause}", dissectors::DROPPED);
            options.push(EnhancedPacketOption::Comment(comment.into()));
        }
        size += put(Block::EnhancedPacket(EnhancedPacketBlock {
            interface_id: 0,
            timestamp: Duration::from_nanos(nanos),
            original_len: data.len() as u32,
            data,
            options,
        }))?;
        Ok(true)
    })?;
    Ok(is_complete)
}

fn section(layout: &Layout) -> SectionHeaderBlock<'static> {
    let application = concat!("transport-lab ", env!("CARGO_PKG_VERSION"));
    let mut options = vec![SectionHeaderOption::UserApplication(application.into())];
    if !layout.has_real_headers {
        let comment = "The payloads are real. Addresses and ports are those that the switch backend would \
                       have, so that each node has its name.";
        options.push(SectionHeaderOption::Comment(comment.into()));
    }
    SectionHeaderBlock {
        endianness: Endianness::Little,
        options,
        ..SectionHeaderBlock::default()
    }
}

/// The description is unique to this capture, so that mergecap keeps the packets of two runs apart.
fn interface() -> Block<'static> {
    let now = humantime::format_rfc3339_nanos(SystemTime::now());
    let description = format!("the run that ended at {now}");
    Block::InterfaceDescription(InterfaceDescriptionBlock {
        linktype: DataLink::ETHERNET,
        snaplen: 0,
        options: vec![
            InterfaceDescriptionOption::IfName(dissectors::INTERFACE.into()),
            InterfaceDescriptionOption::IfDescription(description.into()),
            InterfaceDescriptionOption::IfTsResol(NANOSECONDS),
        ],
    })
}

fn names(layout: &Layout) -> Block<'static> {
    let mut records = Vec::new();
    for (segment, &SegmentLayout { hosts, .. }) in (0..).zip(&layout.segments) {
        for (host, node) in (0..hosts).zip(&layout.nodes) {
            records.push(Record::Ipv4(Ipv4Record {
                ip_addr: Port { segment, host }.address().octets().to_vec().into(),
                names: vec![node.to_string().into()],
            }));
        }
    }
    Block::NameResolution(NameResolutionBlock {
        records,
        options: Vec::new(),
    })
}

fn secrets_block(secrets: &[u8]) -> Block<'static> {
    let mut body = TLS_KEY_LOG.to_le_bytes().to_vec();
    body.extend((secrets.len() as u32).to_le_bytes());
    body.extend(secrets);
    body.resize(body.len().next_multiple_of(4), 0);
    Block::Unknown(UnknownBlock {
        type_: SECRETS_BLOCK,
        length: 12 + body.len() as u32,
        value: body.into(),
    })
}

/// Wraps `payload` in the headers that it would have on the lab network.
fn udp_frame(layout: &Layout, from: Port, to: Port, payload: &[u8]) -> io::Result<Vec<u8>> {
    let segment = layout.segments.get(usize::from(from.segment));
    let port = segment.ok_or(io::ErrorKind::InvalidData)?.port_number;
    let mut frame = Vec::new();
    PacketBuilder::ethernet2(from.mac_bytes(), to.mac_bytes())
        .ipv4(from.address().octets(), to.address().octets(), 64)
        .udp(port, port)
        .write(&mut frame, payload)
        .map_err(io::Error::other)?;
    Ok(frame)
}
