//! Built-in profiles, users' files and `--set`.
#![allow(clippy::unwrap_used)]

use profiles::{Override, RtoProfile, Section, Span, Timers};

const SAMPLE: &str = include_str!("samples/format-1.toml");

fn millis(timers: Timers) -> [Option<f64>; 4] {
    timers.by_key().map(|(_, span)| span.map(Span::millis))
}

fn load_bytes(bytes: &[u8]) -> Result<RtoProfile, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let mut profile = RtoProfile::load(file.path().to_str().unwrap()).map_err(|e| e.to_string())?;
    profile.name = "sample".to_owned();
    Ok(profile)
}

#[test]
fn built_in_profiles_hold_the_values_of_table_11_2() {
    for (name, values) in [
        ("default", [3_000.0, 1_000.0, 60_000.0, 200.0]),
        ("tcpMOCK", [200.0, 200.0, 120_000.0, 200.0]),
        ("S100", [100.0; 4]),
        ("s50", [50.0; 4]),
    ] {
        let profile = RtoProfile::load(name).unwrap();
        assert_eq!(millis(profile.sctp.timers), values.map(Some), "{name}");
    }
}

#[test]
fn default_leaves_tcp_alone() {
    let profile = RtoProfile::load("Default").unwrap();
    assert_eq!(profile.tcp, RtoProfile::default().tcp);
}

#[test]
fn a_file_of_format_1_opens_whole() {
    let profile = RtoProfile::parse("sample", SAMPLE).unwrap();
    assert_eq!(profile.description, "Quick timers for a café's LAN");
    assert_eq!(millis(profile.tcp.timers), [40., 30., 1500., 5.].map(Some));
    assert_eq!(millis(profile.sctp.timers), [40., 20., 1500., 5.].map(Some));
    assert_eq!(profile.tcp.congestion.as_deref(), Some("reno"));
    assert!(!profile.tcp.nodelay && !profile.sctp.ordered);
    assert_eq!(profile.sctp.sack_frequency, 1);
    assert_eq!(profile.quic.streams.to_string(), "per-message");
    assert_eq!(profile.quic.congestion.to_string(), "bbr");
    assert_eq!(profile.rudp.window, Some(64));
}

#[test]
fn a_printed_profile_reads_back() {
    let profile = RtoProfile::parse("sample", SAMPLE).unwrap();
    let again = RtoProfile::parse("sample", &profile.to_toml()).unwrap();
    assert_eq!(again, profile);
    assert_eq!(
        profile.to_toml().matches("\nmax = ").count(),
        1,
        "a shared timer is printed once"
    );
}

#[test]
fn windows_are_for_every_transport_unless_a_section_has_its_own() {
    let text = "buffer = '32MiB'\nidle_restart = false\n[sctp]\nbuffer = 65536\nmax_burst = 0";
    let profile = RtoProfile::parse("sample", text).unwrap();
    let buffers = Section::ALL
        .iter()
        .map(|it| profile.windows(*it).buffer.unwrap().0);
    assert!(buffers.eq([32 << 20, 64 << 10, 32 << 20, 32 << 20]));
    let printed = profile.to_toml();
    assert_eq!(printed.matches("idle_restart = false").count(), 1);
    assert!(printed.contains("buffer = \"64KiB\""));
    assert_eq!(RtoProfile::parse("sample", &printed).unwrap(), profile);
}

#[test]
fn a_file_as_editors_save_it_reads_like_a_clean_one() {
    let marked = format!("\u{feff}{SAMPLE}");
    let variants: [Vec<u8>; 8] = [
        marked.clone().into(),
        SAMPLE.replace('\n', "\r\n").into(),
        SAMPLE.replace('\n', "\r").into(),
        SAMPLE.replace(" = ", "\u{a0}= ").into(),
        (SAMPLE.replace("ack_delay", "Ack-Delay"))
            .replace("[tcp]", "[TCP]")
            .into(),
        SAMPLE.chars().map(|c| c as u8).collect(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    let clean = RtoProfile::parse("sample", SAMPLE).unwrap();
    for bytes in variants {
        assert_eq!(load_bytes(&bytes).as_ref(), Ok(&clean));
    }
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let oversized = "#".repeat((1 << 20) + 1);
    for (text, cause) in [
        ("min='2s'\nmax='1s'", "min (2s) is above max (1s)"),
        ("max='1s'\n[sctp]\nmin='2s'", "above max (1s) for sctp"),
        ("initial='9s'\nmax='1s'", "initial (9s) is above max"),
        ("\nmni='1s'", "line 2: unknown key \"mni\""),
        ("[sctp]\nordred=true", "did you mean sctp.ordered?"),
        ("[scpt]\nmin='1s'", "did you mean sctp?"),
        ("min=50", "line 1: min: 50 needs a unit"),
        ("min=50ms", "min = \"50ms\""),
        ("buffer='1kB'", "expected 16KiB to 512MiB, not 1kB"),
        ("initial_window=1", "from 2 to 10000"),
        ("sctp.stack='linux'", "known: usrsctp, kernel"),
        ("min='0s'", "above zero"),
        ("min=['1s']", "single value"),
        ("min='1s'\nMIN='2s'", "line 2: min is set twice"),
        ("novelty=1\nformat=2", "format 2: this version reads 1"),
        ("", "sets nothing"),
        ("\0\u{1}", "not text"),
        (&oversized, "1MiB"),
    ] {
        let error = load_bytes(text.as_bytes()).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn set_wins_over_the_file_and_one_transport_over_all() {
    let mut profile = RtoProfile::load("Default").unwrap();
    let overrides = ["TCP.min=5ms", "min=20ms"].map(|text| text.parse::<Override>().unwrap());
    profile.apply(&overrides);
    assert_eq!(profile.sctp.timers.min, Some(Span::from_millis(20)));
    assert_eq!(profile.tcp.timers.min, Some(Span::from_millis(5)));
}

#[test]
fn a_contradiction_matters_only_to_its_transport() {
    let mut profile = RtoProfile::load("Default").unwrap();
    profile.apply(&["max=500ms".parse().unwrap()]);
    assert!(profile.check(Section::Tcp).is_ok());
    assert!(profile.check(Section::Sctp).is_err());
}
