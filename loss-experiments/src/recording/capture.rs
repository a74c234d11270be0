//! `capture.pcapng`: every packet as it entered its link, with node names and TLS secrets.

use std::{
    borrow::Cow,
    collections::BTreeMap,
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

use super::{spool, trace::What};
use crate::{Backend, RunConfig, lab::wiring, network::Port};

const SECRETS_BLOCK: u32 = 10;
const TLS_KEY_LOG: u32 = 0x544c_534b;
const NANOSECONDS: u8 = 9;

/// The frame number of each dropped packet, by its time, its sender and its receiver.
pub(super) type DroppedFrames = BTreeMap<(u64, u16, u16), u64>;

/// False if the limit left packets out.
pub(super) fn write(
    spool: &File,
    out: &mut dyn Write,
    config: &RunConfig,
    secrets: &[u8],
    dropped: &mut DroppedFrames,
) -> io::Result<bool> {
    let mut writer =
        PcapNgWriter::with_section_header(out, section(config)).map_err(io::Error::other)?;
    let mut put = |block: Block<'_>| writer.write_block(&block).map_err(io::Error::other);
    let (mut size, mut number, mut is_whole) = (1_024, 0, true);
    for block in [interface(), names(config)]
        .into_iter()
        .chain(secrets_block(secrets))
    {
        size += put(block)?;
    }
    spool::merge(spool, |nanos, record| {
        let Some((&[segment, from, to, what, is_bare], bytes)) = record.split_first_chunk() else {
            return Ok(false);
        };
        let [from, to] = [from, to].map(|host| Port { segment, host });
        let data = if is_bare == 1 {
            Cow::Owned(frame(config, from, to, bytes)?)
        } else {
            bytes.into()
        };
        is_whole = size + data.len() + 128 <= config.capture_limit.0;
        let cause = What::ALL
            .get(usize::from(what))
            .and_then(|what| what.cause_of_drop());
        let comment = cause.map(|cause| {
            EnhancedPacketOption::Comment(format!("{}: {cause}", dissectors::DROPPED).into())
        });
        if is_whole {
            number += 1;
            dropped.extend(cause.map(|_| ((nanos, from.host.into(), to.host.into()), number)));
            size += put(Block::EnhancedPacket(EnhancedPacketBlock {
                interface_id: 0,
                timestamp: Duration::from_nanos(nanos),
                original_len: data.len() as u32,
                data,
                options: comment.into_iter().collect(),
            }))?;
        }
        Ok(is_whole)
    })?;
    Ok(is_whole)
}

fn section(config: &RunConfig) -> SectionHeaderBlock<'static> {
    let application = concat!("transport-lab ", env!("CARGO_PKG_VERSION"));
    let mut options = vec![SectionHeaderOption::UserApplication(application.into())];
    if config.network.backend != Backend::Switch {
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

/// Its description is this capture's own, so that mergecap keeps the packets of two runs apart.
fn interface() -> Block<'static> {
    let now = humantime::format_rfc3339_nanos(SystemTime::now());
    Block::InterfaceDescription(InterfaceDescriptionBlock {
        linktype: DataLink::ETHERNET,
        snaplen: 0,
        options: vec![
            InterfaceDescriptionOption::IfName(dissectors::INTERFACE.into()),
            InterfaceDescriptionOption::IfDescription(
                format!("the run that ended at {now}").into(),
            ),
            InterfaceDescriptionOption::IfTsResol(NANOSECONDS),
        ],
    })
}

fn names(config: &RunConfig) -> Block<'static> {
    let nodes = config.nodes();
    let name = |port: Port| {
        let (ip_addr, name) = (
            port.address().octets().to_vec(),
            nodes[usize::from(port.host)].to_string(),
        );
        Record::Ipv4(Ipv4Record {
            ip_addr: ip_addr.into(),
            names: vec![name.into()],
        })
    };
    let ports = (0..)
        .zip(wiring::segments(config))
        .flat_map(|(segment, it)| (0..it.hosts).map(move |host| Port { segment, host }));
    Block::NameResolution(NameResolutionBlock {
        records: ports.map(name).collect(),
        options: Vec::new(),
    })
}

fn secrets_block(secrets: &[u8]) -> Option<Block<'static>> {
    let mut body = [
        &TLS_KEY_LOG.to_le_bytes()[..],
        &(secrets.len() as u32).to_le_bytes(),
        secrets,
    ]
    .concat();
    body.resize(body.len().next_multiple_of(4), 0);
    let block = UnknownBlock {
        type_: SECRETS_BLOCK,
        length: 12 + body.len() as u32,
        value: body.into(),
    };
    (!secrets.is_empty()).then_some(Block::Unknown(block))
}

fn frame(config: &RunConfig, from: Port, to: Port, datagram: &[u8]) -> io::Result<Vec<u8>> {
    let (port, mut frame) = (wiring::port_number(config, from.segment), Vec::new());
    PacketBuilder::ethernet2(from.mac_bytes(), to.mac_bytes())
        .ipv4(from.address().octets(), to.address().octets(), 64)
        .udp(port, port)
        .write(&mut frame, datagram)
        .map_err(io::Error::other)?;
    Ok(frame)
}
