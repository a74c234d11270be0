//! Traffic files, and latency tables as people keep them.
#![allow(clippy::unwrap_used)]

use profiles::{
    NetworkProfile, TrafficPattern,
    network::Node::Replica,
    traffic::{Count, Size},
};

#[test]
fn format_1_opens_and_is_written_back_whole() {
    let pattern =
        TrafficPattern::parse("t", include_str!("samples/traffic-format-1.toml")).unwrap();
    let [block, vote, rumour, thanks] = &pattern.steps[..] else {
        panic!("{pattern:?}");
    };
    assert_eq!(
        (block.size.max.0, block.coded.unwrap().needed),
        (2_000_000, 32)
    );
    assert!(!block.reliable && vote.reliable && rumour.forward);
    assert_eq!(thanks.after.as_deref(), Some("rumour"));
    assert_eq!(
        TrafficPattern::parse("t", &pattern.to_toml()).unwrap(),
        pattern
    );
}

#[test]
fn counts_follow_the_number_of_nodes() {
    let among = |nodes| {
        ["3", "f+1", "2F + 1", "majority", "all", "67%"]
            .map(|it| it.parse::<Count>().unwrap().among(nodes))
    };
    assert_eq!(among(4), [3, 2, 3, 3, 4, 3]);
    assert_eq!(among(100), [3, 34, 67, 51, 100, 67]);
}

#[test]
fn a_range_of_sizes_may_be_written_in_several_ways() {
    for text in ["1kB..2kB", "1 kB - 2 kB", "1kb to 2kb", "1000..2000"] {
        assert_eq!(text.parse::<Size>().unwrap().to_string(), "1kB..2kB");
    }
}

/// The delays in milliseconds from r0 to r1 and r2, and from r1 to r0.
fn delays(name: &str, text: &str) -> [f64; 3] {
    let network = NetworkProfile::parse(name, text).unwrap();
    [(0, 1), (0, 2), (1, 0)]
        .map(|(from, to)| network.link(Replica(from), Replica(to)).delay.millis())
}

#[test]
fn a_list_of_pairs_reads_the_same_in_any_order() {
    let sites = ["Oslo", "Lima", "Rome", "Pune"];
    let rtt = |from: usize, to: usize| 10 * (from + 1) * (to + 1);
    let all = (0..4).flat_map(|from| (0..4).map(move |to| (from, to)));
    for header in ["from,to,rtt_ms\n", "src,dst,rtt\n", ""] {
        for is_listed in [usize::lt, usize::gt, usize::ne, |_: &_, _: &_| true] {
            let pairs = all.clone().filter(|(from, to)| is_listed(from, to));
            let mut rows: Vec<_> = pairs
                .map(|(from, to)| format!("{},{},{}\n", sites[from], sites[to], rtt(from, to)))
                .collect();
            for _ in 0..rows.len() {
                rows.rotate_left(1);
                let text = header.to_owned() + &rows.concat();
                let profile = NetworkProfile::parse("t.csv", &text);
                let matrix = profile
                    .unwrap_or_else(|error| panic!("{text}{error}"))
                    .matrix
                    .unwrap();
                let [lima, pune] = ["Lima", "Pune"]
                    .map(|site| matrix.sites.iter().position(|it| it == site).unwrap());
                assert_eq!(matrix.rtt[lima][pune].millis(), 80.0, "{text}");
            }
        }
    }
}

#[test]
fn pairs_and_json_are_read_as_the_matrix_that_they_are() {
    for (name, text) in [
        (
            "t.csv",
            "from,to,rtt_ms\nOslo,Lima,200\nRome,Oslo,40\nLima,Rome,180\nLima,Oslo,210\n",
        ),
        (
            "t.csv",
            "Oslo;Lima;200\nLima;Oslo;210,0\nLima;Rome;180\nOslo;Rome;40\n",
        ),
        (
            "t.csv",
            "src,dst,one-way (us)\nOslo,Lima,100000\nLima,Oslo,105000\nRome,Oslo,20000\nRome,Lima,1\n",
        ),
        (
            "t.json",
            r#"{"Oslo": {"Rome": 40, "Lima": 200.000}, "Lima": {"Oslo": 210, "Rome": "0.18s"}}"#,
        ),
        (
            "t.json",
            r#"{"unit": "ms", "data": {"Oslo": {"Lima": 200}, "Lima": {"Oslo": 210}, "Rome": {"Oslo": 40, "Lima": 180, "Rome": null}}}"#,
        ),
    ] {
        let sites = NetworkProfile::parse(name, text)
            .unwrap()
            .matrix
            .unwrap()
            .sites;
        let [lima, rome] =
            ["Lima", "Rome"].map(|it| sites.iter().position(|site| site == it).unwrap() as u16);
        let network = NetworkProfile::parse(name, text).unwrap();
        let delay = |from, to| network.link(Replica(from), Replica(to)).delay.millis();
        assert_eq!(
            [delay(0, lima), delay(0, rome), delay(lima, 0)],
            [100.0, 20.0, 105.0],
            "{text}"
        );
    }
}

#[test]
fn a_delay_matrix_is_not_halved() {
    let table = "'''\nFrom/to,a,b,c\na,0,38,7\nb,39,0,5\nc,7,5,0\n'''";
    assert_eq!(
        delays("n", &format!("delay_matrix = {table}")),
        [38.0, 7.0, 39.0]
    );
    assert_eq!(delays("n", &format!("rtt = {table}")), [19.0, 3.5, 19.5]);
    let of_round_trips = format!("delay_matrix = {}", table.replace("From/to", "RTT"));
    let error = NetworkProfile::parse("n", &of_round_trips)
        .unwrap_err()
        .to_string();
    assert!(error.contains("says that it has round trips"), "{error}");
}

#[test]
fn a_list_that_is_wrong_is_refused_with_its_line() {
    for (name, text, cause) in [
        ("t.csv", "from,to,rtt\na,b,1\na,c,x\nb,c,3\n", "line 3"),
        (
            "t.csv",
            "from,to,rtt\na,b,1\na,b,2\n",
            "line 3: line 2 has another time from a to b",
        ),
        (
            "t.csv",
            "from,to,rtt\na,b,1\na,c,2\n",
            "the time from b to c is missing",
        ),
        (
            "t.csv",
            "from,to,p50,p99\na,b,1,2\n",
            "line 2: this pair has several numbers",
        ),
        ("t.json", "{\n\"a\": {\"b\": [1]}}", "line 2"),
    ] {
        let error = NetworkProfile::parse(name, text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_network_with_changes_is_written_back_whole() {
    let text = "downlink = '1mbit'\n[[change]]\nat = '5s'\nbetween = ['r0']\nloss = '3%'\nbandwidth = '2mbit'";
    let read_back =
        NetworkProfile::parse("n", &NetworkProfile::parse("n", text).unwrap().to_toml()).unwrap();
    let [(at, stage)] = &read_back.stages()[..] else {
        panic!("{read_back:?}");
    };
    assert_eq!(at.to_string(), "5s");
    let loss = |from, to| stage.link(Replica(from), Replica(to)).loss.percent();
    assert_eq!([loss(0, 1), loss(1, 0), loss(1, 2)], [3.0, 3.0, 0.0]);
    let [own, other] = [0, 1].map(|node| stage.uplink(Replica(node)));
    assert_eq!(
        [own.bandwidth, other.bandwidth, other.downlink].map(|it| it.to_string()),
        ["2mbit", "unlimited", "1mbit"]
    );
    assert!(
        NetworkProfile::load("wan-global")
            .unwrap()
            .matrix
            .unwrap()
            .sites
            .len()
            >= 15
    );
}
