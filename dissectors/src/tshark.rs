//! Runs tshark with the dissectors, and reads its fields packet by packet.

use std::{
    env,
    ffi::OsString,
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, ErrorKind, Read, Seek},
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    path::Path,
    process::{Child, Command, Stdio},
};

use flate2::read::MultiGzDecoder;
use tempfile::TempDir;
use tracing::info;

use crate::{DissectorError, script};

macro_rules! fields {
    ($($field:ident = $name:literal,)+) => {
        /// One line of tshark's output. Each field has its values separated by commas, or is empty.
        pub(crate) struct Packet<'a> {
            $(pub $field: &'a str,)+
        }

        const FIELDS: &[&str] = &[$($name,)+];

        impl<'a> Packet<'a> {
            pub fn parse(line: &'a str) -> Self {
                let mut cells = line.split('\t');
                Self { $($field: cells.next().unwrap_or_default(),)+ }
            }
        }
    };
}

fields! {
    time = "frame.time_relative",
    bytes = "frame.len",
    layers = "frame.protocols",
    link_type = "frame.encap_type",
    captured_bytes = "frame.cap_len",
    section = "frame.section_number",
    interface = "frame.interface_id",
    interface_name = "frame.interface_name",
    interface_description = "frame.interface_description",
    direction = "frame.packet_flags_direction",
    cooked_interface = "sll.ifindex",
    cooked_direction = "sll.pkttype",
    cooked_from = "sll.src.eth",
    ethernet_from = "eth.src",
    ethernet_to = "eth.dst",
    vlan = "vlan.id",
    arp_from = "arp.src.proto_ipv4",
    arp_to = "arp.dst.proto_ipv4",
    ip_from = "ip.src_host",
    ip_to = "ip.dst_host",
    ip_bytes = "ip.len",
    ip_id = "ip.id",
    ip_ttl = "ip.ttl",
    ip_more_fragments = "ip.flags.mf",
    ip_fragment_offset = "ip.frag_offset",
    ipv6_from = "ipv6.src",
    ipv6_to = "ipv6.dst",
    ipv6_payload = "ipv6.plen",
    ipv6_hop_limit = "ipv6.hlim",
    ipv6_fragment_id = "ipv6.fraghdr.ident",
    ipv6_fragment_offset = "ipv6.fraghdr.offset",
    icmp_checksum = "icmp.checksum",
    icmpv6_checksum = "icmpv6.checksum",
    esp_sequence = "esp.sequence",
    tcp_from = "tcp.srcport",
    tcp_to = "tcp.dstport",
    tcp_stream = "tcp.stream",
    tcp_sequence = "tcp.seq_raw",
    tcp_ack = "tcp.ack_raw",
    tcp_flags = "tcp.flags",
    tcp_window = "tcp.window_size_value",
    tcp_header_bytes = "tcp.hdr_len",
    tcp_options = "tcp.options",
    tcp_mss = "tcp.options.mss_val",
    tcp_timestamp = "tcp.options.timestamp.tsval",
    tcp_payload = "tcp.len",
    tcp_handshake_rtt = "tcp.analysis.initial_rtt",
    udp_from = "udp.srcport",
    udp_to = "udp.dstport",
    udp_bytes = "udp.length",
    udp_payload = "udp.payload",
    sctp_from = "sctp.srcport",
    sctp_to = "sctp.dstport",
    sctp_tag = "sctp.verification_tag",
    sctp_checksum = "sctp.checksum",
    sctp_chunks = "sctp.chunk_type",
    sctp_chunk_bytes = "sctp.chunk_length",
    sctp_tsns = "sctp.data_tsn_raw",
    sctp_ack = "sctp.sack_cumulative_tsn_ack_raw",
    tls_alpn = "tls.handshake.extensions_alpn_str",
    dtls_alpn = "dtls.handshake.extensions_alpn_str",
    quic_header_forms = "quic.header_form",
    quic_frames = "quic.frame_type",
    quic_gap = "hotstuff.stream.resent_after",
    rudp_number = "rudp.number",
    rudp_ping = "rudp.ping",
    rudp_resent = "rudp.retransmission",
    rudp_gap = "rudp.retransmission_time",
    rudp_headers_cut = "rudp.headers_cut",
    rudp_conflict = "rudp.conflict",
    rudp_repair = "rudp.repair",
    rudp_repairable = "rudp.repairable",
    kinds = "hotstuff.type",
    lengths = "hotstuff.length",
    views = "hotstuff.view",
    qc_views = "hotstuff.certificate.view",
    malformed = "hotstuff.malformed",
    traffic_kinds = "traffic.type",
    traffic_lengths = "traffic.length",
    traffic_steps = "traffic.step",
    lua_error = "_ws.lua.error",
    comment = "frame.comment",
}

const NOBODY: u32 = 65_534;

/// An empty home folder, so that a user's preferences and plugins change no figure. `NOBODY` must
/// be able to reach it, which a private `TMPDIR` would prevent.
fn new_home() -> io::Result<TempDir> {
    let is_searchable = |folder: &Path| folder.metadata().is_ok_and(|it| it.mode() & 0o001 != 0);
    match env::temp_dir().canonicalize() {
        Ok(folder) if folder.ancestors().all(is_searchable) => tempfile::tempdir_in(folder),
        _ => tempfile::tempdir_in("/tmp").or_else(|_| tempfile::tempdir()),
    }
}

fn start(capture: &File, home: &Path, stderr: &File) -> Result<Child, DissectorError> {
    let script = script::write_into(home)?;
    for path in [home, &script] {
        fs::set_permissions(path, Permissions::from_mode(0o755))?;
    }
    let mut lua = OsString::from("lua_script:");
    lua.push(script);
    let command = || {
        let mut command = Command::new("tshark");
        command
            .current_dir(home)
            .env("WIRESHARK_CONFIG_DIR", home)
            .env("HOME", home)
            .env("LC_ALL", "C");
        // Names come from the capture alone, and never from DNS.
        command
            .args(["-r", "-", "-N", "n", "-T", "fields", "-X"])
            .arg(&lua);
        command.args(["-o", "hotstuff.client_details:FALSE"]);
        // Otherwise the messages in a segment that fills a hole would be lost.
        command.args(["-o", "tcp.reassemble_out_of_order:TRUE"]);
        command.args(FIELDS.iter().flat_map(|field| ["-e", field]));
        command
            .stdin(capture.try_clone()?)
            .stdout(Stdio::piped())
            .stderr(stderr.try_clone()?);
        io::Result::Ok(command)
    };
    // Wireshark 4.4 loads no Lua script for root, and reading a capture needs no privileges.
    let as_nobody = command()?.uid(NOBODY).gid(NOBODY).spawn();
    as_nobody
        .or_else(|_| command()?.spawn())
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => unavailable("tshark is missing"),
            _ => error.into(),
        })
}

/// Passes each packet of `capture` to `on_packet`. Returns tshark's error if it stopped early.
pub(crate) fn read(
    capture: &Path,
    mut on_packet: impl FnMut(&Packet<'_>),
) -> Result<Option<String>, DissectorError> {
    let name = capture.display();
    let file = open(capture)?;
    info!(capture = %name, "running tshark");
    let home = new_home()?;
    let mut stderr = tempfile::tempfile_in(&home)?;
    let mut tshark = start(&file, home.path(), &stderr)?;

    let mut line = Vec::new();
    let mut has_packets = false;
    let mut is_other_file = false;
    let mut output = BufReader::new(tshark.stdout.take().expect("stdout is piped"));
    while output.read_until(b'\n', &mut line)? > 0 {
        let text = String::from_utf8_lossy(&line);
        let packet = Packet::parse(text.trim_end_matches('\n'));
        // From a pipe, tshark shows many other kinds of file as one packet.
        is_other_file |= packet.layers.starts_with("mime_dlt");
        has_packets = true;
        on_packet(&packet);
        line.clear();
    }
    let status = tshark.wait()?;
    if is_other_file {
        return Err(DissectorError::BadCapture(format!("{name} is no capture")));
    }
    if status.success() {
        return Ok(None);
    }

    let mut bytes = Vec::new();
    stderr.rewind()?;
    stderr.take(1 << 16).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes).replace("The standard input", "The file");
    let Some((_, error)) = text.split_once("tshark: ") else {
        let error = format!("tshark ended with {status}");
        return Err(DissectorError::Failed(error));
    };
    let error = error.split_whitespace().collect::<Vec<_>>().join(" ");
    // tshark has the same exit status for all of these, so only its text tells them apart.
    let signs_of_no_lua = ["fields aren't valid", "unknown preference", "Lua"];
    if signs_of_no_lua.iter().any(|sign| error.contains(sign)) {
        let cause = format!("this tshark cannot run the dissectors ({error})");
        Err(unavailable(&cause))
    } else if has_packets || error.contains("cut short") {
        Ok(Some(error))
    } else {
        let cause = format!("{name} is no capture: {error}");
        Err(DissectorError::BadCapture(cause))
    }
}

/// Checks the magic number, since tshark accepts nearly any file. A pipe cannot be checked ahead.
fn open(capture: &Path) -> Result<File, DissectorError> {
    let name = capture.display();
    let unreadable = |error| DissectorError::BadCapture(format!("cannot read {name}: {error}"));
    let mut file = File::open(capture).map_err(unreadable)?;
    if !file.metadata()?.is_file() {
        return Ok(file);
    }
    let mut magic = read_magic(&file).map_err(unreadable)?;
    if magic.starts_with(&[0x1f, 0x8b]) {
        file.rewind()?;
        magic = read_magic(MultiGzDecoder::new(&file)).map_err(unreadable)?;
    }
    file.rewind()?;
    let why = match magic[..] {
        // pcapng, and pcap in either byte order.
        [10, 13, 13, 10] | [0xa1, 0xb2, _, _] | [_, _, 0xb2, 0xa1] => return Ok(file),
        [] => "it is empty",
        _ => "it is neither pcap nor pcapng, gzipped or not",
    };
    let why = format!("{name} is no capture: {why}");
    Err(DissectorError::BadCapture(why))
}

fn read_magic(file: impl Read) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    file.take(4).read_to_end(&mut magic)?;
    Ok(magic)
}

fn unavailable(why: &str) -> DissectorError {
    DissectorError::Unavailable(format!(
        "{why}; version 4.0 or later is needed, with Lua; on Debian: sudo apt-get install tshark"
    ))
}

pub(crate) fn numbers<T: std::str::FromStr>(cell: &str) -> impl Iterator<Item = T> {
    cell.split(',').filter_map(|value| value.parse().ok())
}

/// The values of a field that counts bytes, limited to 32 bits so that no sum overflows.
pub(crate) fn lengths(cell: &str) -> impl Iterator<Item = u64> {
    numbers::<u32>(cell).map(u64::from)
}

/// The value of a field at `index`, or "". A field has one for each layer of its protocol.
pub(crate) fn nth(cell: &str, index: usize) -> &str {
    cell.split(',').nth(index).unwrap_or_default()
}

pub(crate) fn hexadecimal(value: &str) -> Option<u16> {
    u16::from_str_radix(value.strip_prefix("0x")?, 16).ok()
}

/// Wireshark 4.0 prints a flag as a digit, and later versions as a word.
pub(crate) fn is_set(value: &str) -> bool {
    matches!(value, "1" | "True")
}
