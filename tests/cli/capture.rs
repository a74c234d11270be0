//! Captures of real runs, read by real tshark.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::{Value, json};

use crate::support::{Finished, Lab, SIMULATED, number, run, warns};

/// The lines that tshark prints for the capture in `out`, with the dissectors installed.
fn tshark(lab: &Lab, arguments: &[&str]) -> Vec<String> {
    let at_home = |command: &mut Command| {
        command
            .env("HOME", lab.path(""))
            .env_remove("XDG_CACHE_HOME")
            .output()
            .unwrap()
    };
    let path = Finished::from(at_home(&mut lab.command("dissectors path"))).stdout;
    assert!(
        at_home(&mut lab.command("dissectors install"))
            .status
            .success()
    );
    // As an ordinary user, since Wireshark 4.4 loads no Lua script for root.
    let mut tshark = Command::new("unshare");
    tshark.args(["--map-user=1000", "--map-group=1000", "tshark"]);
    tshark
        .arg(format!("-Xlua_script:{}", path.trim()))
        .arg("-r")
        .arg(lab.path("out/capture.pcapng"));
    let finished = Finished::from(at_home(tshark.args(arguments)));
    assert!(
        finished.code == Some(0) && !finished.stderr.contains("Lua"),
        "{}",
        finished.stderr
    );
    finished.stdout.lines().map(str::to_owned).collect()
}

fn sum(analysis: &Value, field: &str) -> f64 {
    analysis["flows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|flow| number(flow, field))
        .sum()
}

/// The run has two large requests, and the second completes long before the run ends.
pub fn assert_fully_dissected(flags: &str) {
    let lab = Lab::new();
    let protocol = flags.split(' ').next().unwrap().replace("dpdk", "rudp");
    let load = "--rate 0.8 --payload 40KiB --blocks payloads --warmup 0 --duration 2400ms";
    let run = format!(
        "run --json --capture --out out --rto S50 --loss 3% --seed 7 {load} --proto {flags}"
    );
    let finished = lab.execute(&run);
    // Plain udp may stall.
    let result = finished.json(if protocol == "udp" {
        finished.code.unwrap()
    } else {
        0
    });

    assert!(
        result["status"] != "failed" && number(&result, "consensus/messages_sent/proposal") > 0.0
    );

    let analysis = lab.execute("analyze out --json").json(0);
    assert_eq!(analysis["duplicates"], 0);
    for kind in ["proposal", "vote"] {
        let sent = result["consensus"]["messages_sent"][kind]
            .as_u64()
            .unwrap_or(0);
        assert_eq!(analysis["messages"][kind], sent, "{kind}");
    }
    let flows = analysis["flows"].as_array().unwrap();
    let leaders = flows
        .iter()
        .find(|flow| flow["from"] == "r0" && flow["to"] == "r1")
        .unwrap();
    assert!(
        leaders["protocol"] == protocol && number(leaders, "payload_efficiency") > 0.4,
        "{leaders}"
    );
    // Not exact, since loss begins a moment before the switch first reads its counters, and can take
    // the last packets of the handshakes. The simulated captures below are counted exactly.
    let marked = sum(&analysis, "dropped");
    let counted = number(&result, "network/dropped");
    assert!(
        counted > 0.0 && (counted..=counted + 3.0).contains(&marked),
        "{marked} of {counted}"
    );
    // The clients' TCP may probe for a lost tail, whatever is under test.
    let under_test = flows.iter().filter(|flow| flow["protocol"] == protocol);
    let resent: f64 = under_test.map(|flow| number(flow, "retransmissions")).sum();
    assert_eq!(resent > 0.0, protocol != "udp");

    let wrong = "_ws.malformed || _ws.lua.error || hotstuff.malformed || hotstuff.continuation";
    assert_eq!(tshark(&lab, &["-2", "-Y", wrong]), [""; 0]);
    let has_secrets = result["config"]["tls"] == true;
    let mode = fs::metadata(lab.path("out/capture.pcapng"))
        .unwrap()
        .permissions()
        .mode();
    assert!(!has_secrets || mode & 0o077 == 0);
    assert_eq!(fs::read_dir(lab.path("out")).unwrap().count(), 2);
}

macro_rules! dissection_tests {
    ($($name:ident: $flags:literal,)+) => {$(
        #[test]
        #[ignore = "much work for tshark: make test-full"]
        fn $name() {
            assert_fully_dissected($flags);
        }
    )+};
}

#[test]
fn every_scheme_and_protocol_is_dissected_through_a_view_change() {
    for (flags, filter) in [
        (
            "--sig frost --consensus jolteon",
            "hotstuff.context && hotstuff.certificate.roll == 0 || hotstuff.timeout.signer",
        ),
        (
            "--topology tree --consensus wendy",
            "hotstuff.certificate.absent",
        ),
    ] {
        let lab = Lab::new();
        let faults = "--fault crash:r0@100ms --view-timeout 100ms --delay 5ms --rate 50";
        let run = format!(
            "run --json --capture --out out --backend sim --proto rudp --warmup 0 --duration 500ms {faults} {flags}"
        );
        let sent = &lab.execute(&run).json(0)["consensus"]["messages_sent"];
        let seen = &lab.execute("analyze out --json").json(0)["messages"];
        assert!(
            sent.as_object()
                .unwrap()
                .keys()
                .all(|kind| seen[kind].as_u64() > Some(0)),
            "{sent}, {seen}"
        );
        assert!(!tshark(&lab, &["-Y", filter]).is_empty());
        assert_eq!(
            tshark(&lab, &["-Y", "_ws.lua.error || hotstuff.malformed"]),
            [""; 0]
        );
    }
}

dissection_tests! {
    tcp: "tcp",
    tcp_with_tls: "tcp --tls",
    sctp: "sctp",
    sctp_with_tls: "sctp --tls --client-proto same",
    quic: "quic",
    quic_with_a_stream_for_each_message: "quic --set quic.streams=per-message --backend loopback",
    rudp: "rudp",
    rudp_with_dtls: "rudp --tls",
    udp: "udp",
    udp_with_dtls: "udp --tls",
    dpdk: "dpdk",
    dpdk_with_dtls_on_memif: "dpdk --tls --backend loopback --client-proto same",
}

#[test]
fn the_documented_filters_work_and_a_stall_names_its_frame() {
    let lab = Lab::new();
    let run = "run --json -n 2 --rto S50 --delay 1ms --in-flight 1 --warmup 0 --duration 300ms";
    lab.execute(&format!(
        "{run} {SIMULATED} --fault drop:r0-r1@100ms --capture --trace --out out"
    ))
    .json(0);
    let stalls = lab.execute("explain out --json").json(0)["stalls"].take();
    let stall = stalls
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["cause"] == "loss")
        .unwrap();
    let filter = format!(
        "rudp && hotstuff.type == \"proposal\" && hotstuff.view == {} && hotstuff.block",
        stall["view"]
    );
    let fields = [
        "-e",
        "frame.number",
        "-e",
        "ip.dst_host",
        "-e",
        "frame.comment",
    ];
    let found = tshark(
        &lab,
        &[&["-Nn", "-Tfields", "-Y", &filter][..], &fields].concat(),
    );
    assert_eq!(
        found,
        [format!("{}\tr1\tdropped by the lab: loss", stall["frame"])]
    );
    assert!(tshark(&lab, &["-Y", "rudp.retransmission"])[0].contains("[Retransmission]"));
}

#[test]
fn capturing_stops_at_its_limit_and_the_run_goes_on() {
    let lab = Lab::new();
    let result = lab
        .execute("run --json --duration 1s --warmup 0 --capture --capture-limit 100kB --out out")
        .json(0);
    assert!(
        warns(&result, "stops early, at its limit of 100kB")
            && number(&result, "measured_s") == 1.0
    );
    assert!(
        (90_000..=100_000).contains(&fs::metadata(lab.path("out/capture.pcapng")).unwrap().len())
    );
    assert_eq!(
        lab.execute("analyze out --json").json(0)["warnings"][0],
        Value::Null
    );
    let idle = run(&format!("{SIMULATED} --rate 10 --capture-limit 1MiB"));
    assert!(warns(&idle, "--capture-limit has no effect"), "{idle}");
}

#[test]
fn a_capture_is_read_gzipped_under_any_name_and_as_far_as_it_goes() {
    let lab = Lab::new();
    let whole =
        include_bytes!("../../loss-experiments/tests/samples/format-1/recorded/capture.pcapng");
    let analyze =
        |name: &str| Finished::from(lab.command("analyze --json --").arg(name).output().unwrap());
    let name = "-r $(touch ran); 'x'";
    fs::write(lab.path(name), whole).unwrap();
    fs::write(lab.path("Lua"), &whole[..whole.len() / 2 + 1]).unwrap();
    let all = analyze(name).json(0);
    assert!(sum(&all, "dropped") == 1.0 && sum(&all, "retransmissions") == 2.0);
    assert!(
        Command::new("gzip")
            .arg(lab.path(name))
            .status()
            .unwrap()
            .success()
    );
    assert!(analyze(&format!("{name}.gz")).json(0) == all && !lab.path("ran").exists());
    let cut = analyze("Lua").json(0);
    fs::set_permissions(lab.path(""), PermissionsExt::from_mode(0o700)).unwrap();
    for temporary in ["", "missing"] {
        let mut command = lab.command("analyze --json Lua");
        let output = command.env("TMPDIR", lab.path(temporary)).output();
        assert_eq!(Finished::from(output.unwrap()).json(0), cut);
    }
    assert!(
        warns(&cut, "cut short")
            && (1.0..number(&all, "packets")).contains(&number(&cut, "packets"))
    );

    fs::write(lab.path("text"), "hello\n").unwrap();
    fs::write(lab.path("empty"), "").unwrap();
    let zipped = Command::new("gzip")
        .arg("--keep")
        .arg(lab.path("text"))
        .status();
    assert!(zipped.unwrap().success());
    for (name, cause) in [
        ("text", "is no capture"),
        ("text.gz", "is neither pcap nor pcapng"),
        ("empty", "is empty"),
        ("gone", "cannot read"),
        (".", "--capture"),
    ] {
        analyze(name).assert_refused(2, cause);
    }
    Finished::from(lab.command("analyze Lua").env("PATH", "").output().unwrap())
        .assert_refused(3, "install tshark");
}

/// Runs one of Wireshark's tools in the lab's folder.
fn edit(lab: &Lab, command: &str) {
    let mut words = command.split(' ');
    let mut tool = Command::new(words.next().unwrap());
    let output = tool.args(words).current_dir(lab.path("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// The result of a short lossy simulation, whose capture is in `out`.
fn capture_into(lab: &Lab, out: &str, flags: &str) -> Value {
    let load = "--loss 5% --delay 5ms --rate 100 --rto Fast --warmup 0 --duration 300ms";
    let run = format!("run --json {SIMULATED} {load} --capture --out {out} {flags}");
    lab.execute(&run).json(0)
}

fn analyze(lab: &Lab, name: &str) -> Value {
    lab.execute(&format!("analyze --json {name}")).json(0)
}

#[test]
#[ignore = "much work for tshark: make test-full"]
fn merged_captures_have_each_packet_and_each_message_once() {
    let lab = Lab::new();
    let results = [
        capture_into(&lab, "a", ""),
        capture_into(&lab, "b", "--delay 7ms"),
    ];
    edit(&lab, "mergecap -w two a/capture.pcapng b/capture.pcapng");
    let two = analyze(&lab, "two");
    for kind in ["proposal", "vote"] {
        let sent = |result| number(result, &format!("consensus/messages_sent/{kind}"));
        let sent: f64 = results.iter().map(sent).sum();
        assert_eq!(number(&two, &format!("messages/{kind}")), sent);
    }
    assert!(two["duplicates"] == 0 && sum(&two, "dropped") > 0.0);

    edit(&lab, "mergecap -w twice two a/capture.pcapng");
    let mut twice = analyze(&lab, "twice");
    assert!(number(&twice, "duplicates") > 0.0);
    twice["duplicates"] = 0.into();
    assert_eq!(twice, two);

    // A pcap file has no interfaces to tell the runs apart, and no comments to mark a drop.
    edit(&lab, "editcap -F pcap two plain");
    let plain = analyze(&lab, "plain");
    assert_eq!(plain["warning_codes"], json!(["mixed-runs"]));
    assert!(plain["messages"]["vote"].is_null() && plain["flows"][0]["dropped"].is_null());
}

#[test]
#[ignore = "much work for tshark: make test-full"]
fn what_a_snap_length_hides_is_unknown_and_the_rest_is_right() {
    let lab = Lab::new();
    capture_into(&lab, "out", "--blocks payloads --payload 2KiB");
    let whole = analyze(&lab, "out");
    assert!(sum(&whole, "retransmissions") > 0.0);
    for snap_length in [80, 400] {
        edit(
            &lab,
            &format!("editcap -s {snap_length} out/capture.pcapng cut"),
        );
        let cut = analyze(&lab, "cut");
        assert_eq!(cut["warning_codes"], json!(["snap-length"]));
        assert!(cut["messages"]["proposal"].is_null() && cut["proposal_to_quorum_ms"].is_null());
        for field in ["packets", "bytes", "dropped"] {
            assert_eq!(sum(&cut, field), sum(&whole, field), "{field}");
        }
        let flows = cut["flows"].as_array().unwrap();
        assert_eq!(flows.len(), whole["flows"].as_array().unwrap().len());
        assert!(flows.iter().all(|flow| flow["protocol"] == "rudp"));
        if snap_length == 80 {
            assert!(flows[0]["retransmissions"].is_null());
        } else {
            assert_eq!(sum(&cut, "retransmissions"), sum(&whole, "retransmissions"));
        }
    }
}

#[test]
fn what_a_capture_without_its_secrets_hides_is_unknown() {
    let lab = Lab::new();
    capture_into(&lab, "out", "--proto quic");
    edit(
        &lab,
        "editcap --discard-all-secrets out/capture.pcapng stripped",
    );
    let stripped = analyze(&lab, "stripped");
    assert_eq!(stripped["warning_codes"], json!(["no-secrets"]));
    assert!(
        stripped["messages"]["vote"].is_null() && stripped["flows"][0]["retransmissions"].is_null()
    );
}

#[test]
#[ignore = "much work for tshark: make test-full"]
fn a_receivers_capture_shows_the_retransmissions_that_fill_its_holes() {
    let lab = Lab::new();
    capture_into(&lab, "out", "--proto quic --blocks payloads --payload 8KiB");
    edit(
        &lab,
        "tshark -r out/capture.pcapng -Y !frame.comment -w arrived",
    );
    let sent = sum(&analyze(&lab, "out"), "retransmissions");
    let arrived = sum(&analyze(&lab, "arrived"), "retransmissions");
    // The rest were lost again, or were the last of their burst and left no hole.
    assert!(
        sent / 2.0 < arrived && arrived <= sent,
        "{arrived} of {sent}"
    );
}

#[test]
fn the_dissectors_replace_an_older_version_and_no_other_file() {
    let lab = Lab::new();
    let install = || {
        let mut command = lab.command("dissectors install --json");
        Finished::from(command.env("HOME", lab.path("")).output().unwrap())
    };
    let path = install().json(0)["path"].as_str().unwrap().to_owned();
    let older = "-- The dissectors of transport-lab 0.1.0, for Wireshark 4.0 and later.\n";
    fs::write(&path, older).unwrap();
    install().json(0);
    assert_eq!(fs::read_to_string(&path).unwrap(), dissectors::script());
    fs::write(&path, "-- Mine.\n").unwrap();
    install().assert_refused(2, "was not written by transport-lab");
    assert_eq!(fs::read_to_string(&path).unwrap(), "-- Mine.\n");
}

#[test]
fn samples_are_every_requests_latency() {
    let lab = Lab::new();
    let result = lab
        .execute(
            "run --json --samples --clients 2 --rate 500 --duration 1s --warmup 100ms --out out",
        )
        .json(0);
    let rows = crate::report::rows(&lab.path("out/samples.csv"));
    assert_eq!(rows.len() as f64, number(&result, "requests/completed"));
    let slowest = rows
        .iter()
        .map(|row| row["latency_ms"].parse().unwrap())
        .fold(0.0, f64::max);
    assert!((slowest - number(&result, "latency_ms/max")).abs() < 0.001);
}
