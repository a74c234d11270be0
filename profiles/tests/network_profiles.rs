//! Network profiles, from their files to the conditions on each link.
#![allow(clippy::unwrap_used)]

use profiles::{
    Bandwidth, NetworkProfile,
    network::{Node, Node::Replica},
};

const SAMPLE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/samples/network-format-1.toml"
);
const FOUR: [Node; 4] = [Replica(0), Replica(1), Replica(2), Replica(3)];

fn delay_ms(profile: &NetworkProfile, from: u16, to: u16) -> f64 {
    profile.link(Replica(from), Replica(to)).delay.millis()
}

fn refusal(name: &str, text: &str) -> String {
    let checked = NetworkProfile::parse(name, text).and_then(|profile| profile.check(&FOUR));
    checked.unwrap_err().to_string()
}

#[test]
fn the_built_in_wans_have_the_published_round_trips_and_place_nodes_in_turn() {
    let aws = NetworkProfile::load("WAN_AWS").unwrap();
    let from_r0 = [1, 2, 3, 4].map(|to| 2.0 * delay_ms(&aws, 0, to));
    assert_eq!(from_r0, [64.0, 200.0, 93.0, 5.5]);
    assert_eq!(2.0 * delay_ms(&aws, 3, 6), 251.0);
    let wendy = NetworkProfile::load("wan-wendy").unwrap();
    assert_eq!(
        [0, 1, 2].map(|to| 2.0 * delay_ms(&wendy, 3, to)),
        [194.0, 199.0, 145.0]
    );
    assert!(NetworkProfile::load("lan").unwrap().is_perfect(&FOUR));
}

#[test]
fn format_1_opens_whole() {
    let profile = NetworkProfile::load(SAMPLE).unwrap();
    profile.check(&FOUR).unwrap();
    let pairs = [(0, 1), (0, 2), (2, 0), (0, 3), (3, 2)];
    assert_eq!(
        pairs.map(|(a, b)| delay_ms(&profile, a, b)),
        [0.25, 105.0, 110.0, 30.0, 30.0]
    );
    let loss = |from, to| profile.link(Replica(from), Replica(to)).loss.to_string();
    assert_eq!([loss(0, 1), loss(1, 0)], ["10%", "1%"]);
    let rate = |node| profile.uplink(Replica(node)).bandwidth.to_string();
    assert_eq!([rate(1), rate(2)], ["100mbit", "10mbit"]);
    assert_eq!(
        (profile.mtu, &*profile.capacity.queue.to_string()),
        (1400, "50ms")
    );

    let chain = profile.conditions.bursts().unwrap();
    let share = chain.share_in_bursts();
    assert_eq!(chain.leave, 0.25);
    assert!((share * 0.75 + (1.0 - share) * 0.001 - 0.01).abs() < 1e-12);
}

#[test]
fn a_printed_profile_reads_back_as_the_same_network() {
    for name in NetworkProfile::built_in_names().chain([SAMPLE]) {
        let profile = NetworkProfile::load(name).unwrap();
        let again = NetworkProfile::parse("again.toml", &profile.to_toml()).unwrap();
        assert!(
            profile.links_among(&FOUR).eq(again.links_among(&FOUR)),
            "{name}"
        );
        assert_eq!(
            FOUR.map(|n| profile.uplink(n)),
            FOUR.map(|n| again.uplink(n))
        );
    }
}

#[test]
fn a_bad_profile_is_refused_with_file_line_and_cause() {
    for (text, expected) in [
        ("\nlos = '1%'", "line 2: unknown key \"los\""),
        ("loss = 0.01", "line 1: loss: 0.01 could mean"),
        ("mtu = 100", "line 1: mtu must be from 1280 to 9000"),
        (
            "mtu = '1.500'",
            "line 1: mtu: \"1.500\" could have thousands",
        ),
        (
            "delay = '1ms 500us'",
            "line 1: delay: \"1ms 500us\" is two times",
        ),
        (
            "[[link]]\nto = 'r1'\ndelay = '25ms 5ms'",
            "line 3: delay: \"25ms 5ms\" is two times",
        ),
        ("format = 2\nnew = 1", "line 1: format 2"),
        (
            "[[link]]\nfrom = 'r9'\nloss = '1%'",
            "line 2: there is no node r9",
        ),
        (
            "[[link]]\nto = 'leader'",
            "line 2: \"leader\" names no node",
        ),
        ("[[link]]\nloss = '1%'", "line 2: this link names no node"),
        (
            "[[link]]\nbetween = ['r1', 'r1']",
            "line 2: a node has no link to itself",
        ),
        (
            "[[link]]\nto = 'r1'\nbandwidth = '1mbit'",
            "line 3: unknown key",
        ),
        (
            "[[link]]\nto = 'r1'\nreorder = '1%'",
            "line 2: from r0 to r1, reorder needs a delay",
        ),
        (
            "[[node]]\nbandwidth = '1mbit'",
            "line 2: this node needs a name",
        ),
        (
            "rtt = '''\n,a,b\na,0,1\nb,1,\n'''",
            "line 4: the time from b to b is missing",
        ),
        (
            "rtt = 'gone.csv'",
            "line 1: cannot read the RTT matrix gone.csv",
        ),
        (
            "sites = 'c'\nrtt = '''\n,a,b\na,0,1\nb,1,0'''",
            "line 1: unknown site \"c\"",
        ),
    ] {
        let error = refusal("n.toml", text);
        assert!(error.starts_with(&format!("n.toml, {expected}")), "{error}");
    }
    assert!(refusal("n.toml", "loss = '80%'\nburst = 2").ends_with("too short to lose 80%"));
}

#[test]
fn bandwidth_is_read_as_tc_writes_it_and_an_ambiguous_one_is_refused() {
    for text in ["100mbit", "100 Mbit/s", "0.1Gbit", "1e8bit", "100000kbits"] {
        assert_eq!(text.parse::<Bandwidth>().unwrap().to_string(), "100mbit");
    }
    let error = "100Mbps".parse::<Bandwidth>().unwrap_err().to_string();
    assert!(
        error.contains("100mbit") && error.contains("800mbit"),
        "{error}"
    );
    assert!(
        ["100", "0mbit", "2tbit", "100mbit 10mbit"]
            .iter()
            .all(|text| text.parse::<Bandwidth>().is_err())
    );
}
