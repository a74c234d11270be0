//! RTT matrices read as their writers meant them, and are refused with the cause otherwise.
#![allow(clippy::unwrap_used)]

use profiles::{
    NetworkProfile,
    network::{Matrix, Node, Node::Replica},
};
use proptest::{prelude::*, test_runner::RngSeed};

const FOUR: [Node; 4] = [Replica(0), Replica(1), Replica(2), Replica(3)];

fn matrix(csv: &str) -> Matrix {
    let profile = NetworkProfile::parse("m.csv", csv);
    profile
        .unwrap_or_else(|error| panic!("{csv}: {error}"))
        .matrix
        .unwrap()
}

/// From the first site to the second.
fn rtt_ms(csv: &str) -> f64 {
    matrix(csv).rtt[0][1].millis()
}

fn with_sites(sites: &str, csv: &str) -> String {
    format!("sites = {sites}\nrtt = '''\n{csv}'''")
}

fn refusal(name: &str, text: &str) -> String {
    let checked = NetworkProfile::parse(name, text).and_then(|profile| profile.check(&FOUR));
    checked.expect_err(text).to_string()
}

#[test]
fn a_matrix_reads_the_same_however_a_spreadsheet_saved_it() {
    let read = |csv| NetworkProfile::parse("m.CSV", csv).map(|profile| profile.matrix);
    let clean = read(",a,b,c\na,0,1.5,20\nb,1.5,0,300\nc,20,300,0\n").unwrap();
    for csv in [
        "sep=;\nRTT (ms);a;b;c\na;0;1,5;20\nb;1,5;0;300\nc;20;300;0\n;;;\n",
        "\ta\tb\tc\na\t-\t1.5 ms\t20ms\nb\t1500us\t-\t0.3s\nc\t20\t300\t-",
        "Round trips,,,,\n,,,,\n,,a,b,c,\n,a,,1.5,20,\n,b,,,300,\n,c,,,,\n",
        "\"a\",\"b\",\"c\"\n\"a\",0\n\"b\",\"1,5\",0\n\"c\",2.0E+01,300,0\n",
        "# measured\n,a,b,c\nC,20,300,0\n\nA,0,1.5,20\nB,1.5,0,300\n",
        // An unused triangle of zeros.
        ",a,b,c\na,0,1.5,20\nb,0,0,300\nc,0,0,0",
        ",a,b,c\na,0,0,0\nb,1.5,0,\nc,20,300,0",
        // The names after the times.
        "a,b,c,site\n0,1.5,20,a\n1.5,0,300,b\n20,300,0,c",
        // Padding.
        "RTT,\ta,\tb,\tc\na,\t0,\t1.5,\t20\nb,\t1.5,\t0,\t300\nc,\t20,\t300,\t0",
        "RTT;\t\ta;\tb;\tc;\t\na;\t0;\t1,5;\t20;\t\nb;\t1,5;\t0;\t300;\t\nc;\t20;\t300;\t0;\t",
        ", a, b, c\na, 0, \"1,5\", 20\nb, \"1,5\", 0, 300\nc, 20, 300, 0",
        "| RTT | a | b | c |\n|---|--:|--:|--:|\n| a | 0 | 1.5 | 20 |\n| b | 1.5 | 0 | 300 |\n| c | 20 | 300 | 0 |",
        // Rows and columns that are no sites.
        ",a,b,c,Average\na,0,1.5,20,7.2\nb,1.5,0,300,100.5\nc,20,300,0,106.7\nAverage,7.2,100.5,106.7,71.4",
        ",a,b,c,Max,Grand Total\na,0,1.5,20,20,21.5\nb,1.5,0,300,300,301.5\nc,20,300,0,300,320\nMax,20,300,300",
        ",a,b,c,,Provider\na,0,1.5,20,,AWS,new\nb,1.5,0,300\nc,20,300,0\n\nSource: ping, every hour",
        "Exported,2024-05-01\n,site,a,b,c\n0,a,0,1.5,20\n1,b,1.5,0,300\n2,c,20,300,0",
        "site,region,a,b,c\na,eu,0,1.5,20\nb,eu,1.5,0,300\nsite,region,a,b,c\nc,ap,20,300,0",
        // Units elsewhere than in the corner.
        ",a (s),b (s),c (s)\na,0,0.0015,0.02\nb,0.0015,0,0.3\nc,0.02,0.3,0",
        ",a,b,c\n,us,us,us\na,0,1500,20000\nb,1500,0,300000\nc,20000,300000,0",
    ] {
        assert_eq!(
            read(csv).map_err(|e| e.to_string()),
            Ok(clean.clone()),
            "{csv}"
        );
    }
}

#[test]
fn a_bad_matrix_is_refused_with_file_line_and_cause() {
    for (csv, expected) in [
        (
            ",a,b,c\na,0,1,2\n\nb,1,0,\nc,2,3,0",
            "line 4: the time from b to c is missing",
        ),
        (
            ",a,b,c\na,0,1,2\nb,1,0,3\nc,2,3",
            "line 4: the time from c to c is missing",
        ),
        (",a,b,c\na,0,1,2\nb,1,0,3", "line 1: c has no row"),
        (",a,b\na,0,1\nx,1,0", "line 3: the row \"x\" has no column"),
        (",a,b\na,0,1\na,1,0", "line 3: a has two rows"),
        (",a,b\na,0,1,5\nb,1,0", "line 2: a has more times"),
        (
            ",a,A\na,0,1",
            "line 1: the column \"A\" needs a name of its own",
        ),
        (",a,b\na,0,-1\nb,1,0", "line 2: \"-1\" is negative"),
        (",a,b\na,0,fast\nb,1,0", "line 2: expected a value"),
        (
            ",a,b\na,0,\"1,200\"\nb,1,0",
            "line 2: \"1,200\" could have thousands",
        ),
        (
            "\ta\tb\na\t0\t1,200\nb\t1\t0",
            "line 2: \"1,200\" could have",
        ),
        (";a;b\na;0,5;1.200\nb;1;0", "line 2: \"1.200\" could have"),
        (
            "0,10,20\n10,0,30\n20,30,0",
            "line 1: the first row must name the sites",
        ),
        (
            "RTT;a;b\na;0;1.210\nb;1.210;0",
            "line 2: \"1.210\" could have thousands",
        ),
        (
            "RTT\ta\tb\na\t0\t1.210 ms\nb\t9\t0",
            "line 2: \"1.210 ms\" could have",
        ),
        (
            "RTT (us);a;b\na;0;12.345\nb;9;0",
            "line 2: \"12.345\" could have",
        ),
        (
            ";a;b\na;0;1,31,25\nb;1;0",
            "line 2: \"1,31,25\" has a comma",
        ),
        (
            ",a,b\na,0,25ms 5ms\nb,1,0",
            "line 2: \"25ms 5ms\" is not one time",
        ),
        (
            ",a,b,c\na,0,10,20\nb,10,0,0\nc,20,30,0",
            "line 3: the time from b to c is 0, but 30ms",
        ),
        (
            "RTT in seconds\nRTT (ms),a,b\na,0,1\nb,1,0",
            "line 2: the corner, titles and notes give the unit as both ms and s",
        ),
        (
            "One-way delays\nRTT,a,b\na,0,1\nb,1,0",
            "line 2: the corner, titles and notes speak of both",
        ),
        ("RTT (秒),a,b\na,0,1\nb,1,0", "line 1: \"秒\" may be a unit"),
        (
            ",a,b,Cost\na,0,1,7\nb,1,0,8",
            "line 1: Cost has no row; if it is no site",
        ),
        (
            ",a,b\na,0,1\nb,1,0\n,0.5,0.5",
            "line 4: the row \"\" has no column",
        ),
        (
            ",a,b,c,Snitt\na,0,30,60,30\nb,30,0,90,40\nc,60,90,0,50\nSnitt,30,40,50,40",
            "line 1: Snitt holds the means or sums",
        ),
        ("RTT_US,a,b\na,0,1\nb,1,0", "line 1: \"US\" may be a unit"),
        ("", "line 1: expected a row that names"),
    ] {
        let error = refusal("m.csv", csv);
        assert!(error.starts_with(&format!("m.csv, {expected}")), "{error}");
    }
    assert!(refusal("m.csv", ",r0,r1\nr0,0,1\nr1,1,0").ends_with("has no row for r2"));
    assert!(refusal("m.csv", ",r1,x\nr1,0,1\nx,1,0").ends_with("has no row for r0"));
}

#[test]
fn the_corner_a_title_or_a_comment_gives_the_unit_and_says_one_way() {
    for (heading, expected_ms) in [
        ("RTT (s)", 2_000.0),
        ("RTT(s)", 2_000.0),
        ("RTT/s", 2_000.0),
        ("seconds", 2_000.0),
        ("latency [sec]", 2_000.0),
        ("\"RTT (median, s)\"", 2_000.0),
        ("Round trips in seconds\nfrom/to", 2_000.0),
        ("Unit: s\n", 2_000.0),
        ("# all values are seconds\n", 2_000.0),
        ("rtt_us", 0.002),
        ("RTT (µs)", 0.002),
        ("Ping in microseconds,,\n", 0.002),
        ("RTT (ns)", 0.000_002),
        ("one-way latency (ms)", 4.0),
        ("One way delays in s\n", 4_000.0),
        ("owd_ms", 4.0),
        ("One-way (RTT/2)", 4.0),
        ("half the round trip", 4.0),
        // None of these says anything of the cells.
        ("Region(s)", 2.0),
        ("Latency in US", 2.0),
        ("RTT (US) in ms", 2.0),
        ("RTT (min)", 2.0),
        ("Latency in us-east-1\n", 2.0),
        ("Regions: eu, us\n", 2.0),
        (
            "Our second run, over 60 s at 10 pings/s, measured by us\n",
            2.0,
        ),
        ("Duration (s),60\n", 2.0),
        ("# converted from seconds\n", 2.0),
        ("# one-way delay is half of these\n", 2.0),
        ("# ping times; halve them for one-way\n", 2.0),
        (
            "# ping results measured in seconds 10 to 70 of the run\n",
            2.0,
        ),
        ("# ping interval in seconds: 1 (60 samples)\n", 2.0),
        (
            "# halve for one-way, and for times in s divide by 1000\nRTT (ms)",
            2.0,
        ),
    ] {
        assert_eq!(
            rtt_ms(&format!("{heading},a,b\na,0,2\nb,2,0")),
            expected_ms,
            "{heading}"
        );
    }
}

#[test]
fn a_point_or_a_comma_is_read_as_the_file_shows_that_it_is_meant() {
    for (csv, expected_ms) in [
        (",a,b\na,0,\"1,310.25\"\nb,9,0", 1_310.25),
        (";a;b\na;0;1.310,25\nb;9;0", 1_310.25),
        (";a;b\na;0;1 310,25\nb;9;0", 1_310.25),
        (";a;b\na;0;1'310.25 ms\nb;9;0", 1_310.25),
        (";a;b\na;0;1.210\nb;1.310,25;0", 1_210.0),
        (";a;b\na;0;1.210\nb;9.5;0", 1.21),
        (";a;b\na;0;1,210\nb;9,5;0", 1.21),
        (";a;b\na;0;1210,125\nb;9;0", 1_210.125),
        (",a,b\na,0,1.210\nb,9,0", 1.21),
        ("\ta\tb\na\t-\t12.345\nb\t1.210\t-", 12.345),
        ("RTT (s),a,b\na,0,0.210\nb,0.210,0", 210.0),
        ("RTT (s);a;b\na;0;1,210\nb;1;0", 1_210.0),
    ] {
        assert_eq!(rtt_ms(csv), expected_ms, "{csv}");
    }
}

#[test]
fn sites_may_be_numbered_alike_or_named_like_a_summary() {
    assert_eq!(matrix(",0,1\n0,0,1\n1,1,0").sites, ["0", "1"]);
    assert_eq!(
        matrix(",a,b,max\na,,9,5\nb,9,,7\nmax,5,7,").sites,
        ["a", "b", "max"]
    );
    let alike = ",a,b,c,d\na,,50,50,50\nb,50,,50,50\nc,50,50,,50\nd,50,50,50,";
    assert_eq!(matrix(alike).sites.len(), 4);
}

#[test]
fn an_accent_is_the_same_composed_or_not() {
    let csv = ",Oslo,São Paulo\nOslo,0,210\nSa\u{303}o Paulo,210,0";
    assert_eq!(matrix(csv).sites, ["Oslo", "São Paulo"]);
}

#[test]
fn only_the_sites_in_use_must_be_complete() {
    let csv = ",a,gaps,b,no-row\na,0,,10,5\ngaps,timeout,,7\nb,12,,0,\nno-column,1,2,3,4\n";
    let profile = NetworkProfile::parse("n.toml", &with_sites("['B', 'a']", csv)).unwrap();
    profile.check(&FOUR).unwrap();
    assert_eq!(profile.link(Replica(0), Replica(1)).delay.millis(), 6.0);
    assert_eq!(profile.link(Replica(1), Replica(0)).delay.millis(), 5.0);
    for (site, cause) in [
        ("gaps", "the time from a to gaps is missing"),
        ("no-row", "no-row has no row"),
        ("no-column", "\"no-column\" has no column"),
    ] {
        let error = refusal("n.toml", &with_sites(&format!("['a', '{site}']"), csv));
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_site_is_found_by_whole_words_of_its_name() {
    let csv = ",North (Oslo) no-1,North (Bergen) no-10,Lima\n\
               North (Oslo) no-1,2,8,210\nNorth (Bergen) no-10,8,4,220\nLima,210,220,6\n";
    for (name, same_site_ms) in [("no-1", 1.0), ("NO-10", 2.0), ("bergen", 2.0)] {
        let text = with_sites(&format!("['{name}']"), csv);
        let profile = NetworkProfile::parse("n.toml", &text).unwrap();
        let again = NetworkProfile::parse("again.toml", &profile.to_toml()).unwrap();
        assert_eq!(again.matrix, profile.matrix);
        assert_eq!(
            profile.link(Replica(0), Replica(1)).delay.millis(),
            same_site_ms
        );
    }
    for (name, cause) in [
        (
            "North",
            "could be North (Oslo) no-1 or North (Bergen) no-10",
        ),
        ("no-2", "did you mean North (Oslo) no-1?"),
    ] {
        let error = refusal("n.toml", &with_sites(&format!("['{name}']"), csv));
        assert!(error.ends_with(cause), "{error}");
    }
}

#[test]
fn sites_without_a_node_are_named_unless_the_user_left_them_out() {
    let csv = ",a,b,c\na,0,1,2\nb,1,0,3\nc,2,3,0\n";
    let two = &FOUR[..2];
    let profile = NetworkProfile::parse("m.csv", csv).unwrap();
    assert_eq!(profile.unused_sites(two), ["c"]);
    assert!(profile.unused_sites(&FOUR).is_empty());
    let chosen = NetworkProfile::parse("n.toml", &with_sites("['c', 'b']", csv)).unwrap();
    assert!(chosen.unused_sites(two).is_empty());
    assert_eq!(chosen.unused_sites(&FOUR[..1]), ["b"]);
    assert!(
        NetworkProfile::load("WAN-AWS")
            .unwrap()
            .unused_sites(two)
            .is_empty()
    );
}

#[test]
fn a_file_reads_the_same_in_each_encoding() {
    let csv = "RTT;Zürich;São Paulo\r\nZürich;–;1\u{a0}210,5\r\nSão Paulo;210;–\r\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{csv}")
            .encode_utf16()
            .flat_map(unit)
            .collect()
    };
    let windows_1252 = |c| if c == '–' { 0x96 } else { c as u8 };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.csv");
    for bytes in [
        csv.as_bytes().to_vec(),
        format!("\u{feff}{csv}").into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        csv.chars().map(windows_1252).collect(),
    ] {
        std::fs::write(&path, bytes).unwrap();
        let read = NetworkProfile::load(path.to_str().unwrap())
            .unwrap()
            .matrix
            .unwrap();
        assert_eq!(read.sites, ["Zürich", "São Paulo"]);
        assert_eq!(read.rtt[0][1].millis(), 1_210.5);
    }

    std::fs::write(
        &path,
        b"RTT (\xb5s),Troms\xf8,b\nTroms\xf8,0,210\nb,210,0\n",
    )
    .unwrap();
    let latin_1 = NetworkProfile::load(path.to_str().unwrap()).unwrap();
    let read = latin_1.matrix.unwrap();
    assert_eq!((&*read.sites[0], read.rtt[0][1].millis()), ("Tromsø", 0.21));
}

#[test]
fn every_latin_1_letter_survives_alone_or_beside_another() {
    let letters = || '\u{c0}'..='\u{ff}';
    let mut text = String::from("µs 20° «\u{a0}Lomé\u{a0}» »Gieß« ");
    for first in letters() {
        text.extend([first, ' ']);
        for second in letters() {
            text.extend([first, second, 'x']);
        }
    }
    text.push('é');
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, Vec::from_iter(text.chars().map(|c| c as u8))).unwrap();
    let read = profiles::text::read(file.path()).unwrap();
    assert_eq!(read, text.replace('\u{a0}', " "));
}

#[test]
fn a_utf_8_profile_finds_its_sites_in_a_latin_1_matrix() {
    let folder = tempfile::tempdir().unwrap();
    let csv = b",Malm\xf6,Malm\xf8,b\nMalm\xf6,0,2,4\nMalm\xf8,2,0,6\nb,4,6,0\n";
    std::fs::write(folder.path().join("m.csv"), csv).unwrap();
    let path = folder.path().join("n.toml");
    std::fs::write(&path, "rtt = 'm.csv'\nsites = ['Malmø', 'b']").unwrap();
    let profile = NetworkProfile::load(path.to_str().unwrap()).unwrap();
    assert_eq!(profile.link(Replica(0), Replica(1)).delay.millis(), 3.0);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

    #[test]
    fn any_text_is_a_square_matrix_or_an_error(csv in "([abs01e,,,;\"# .(µ\t-]{0,9}\n){0,5}") {
        if let Some(matrix) = NetworkProfile::parse("m.csv", &csv).ok().and_then(|p| p.matrix) {
            let count = matrix.sites.len();
            prop_assert!(matrix.rtt.len() == count && matrix.rtt.iter().all(|r| r.len() == count));
        }
    }
}
