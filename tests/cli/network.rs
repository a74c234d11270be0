//! Runs on WANs, slow links and links that are cut.

use std::fs;

use transports::link::LinkStats;

use crate::support::{
    Lab, SIMULATED, concurrently, has_code, number, numbers, run, simulate, warns,
};

#[test]
fn a_request_on_a_wan_takes_the_round_trips_of_its_quorum() {
    for backend in ["switch", "loopback"] {
        // r0's quorum is r1 at 64 ms and r3 at 93 ms, for three phases; then r1 has to hear of it.
        // At this rate, each request finds the pipeline empty.
        let flags = "--network wan-aws --proto rudp --rate 2 --duration 2s";
        let result = run(&format!("{flags} --backend {backend}"));
        let fastest = number(&result, "latency_histogram/0/0");
        assert!(
            (3.0 * 93.0 + 32.0..4.0 * 93.0).contains(&fastest),
            "{fastest}"
        );
        assert!(result["config"]["delay"].is_null());
    }
}

#[test]
fn a_handshake_crosses_the_delay_and_no_loss() {
    for flags in [
        "--backend switch --proto tcp",
        "--backend loopback --proto quic",
    ] {
        let network = "-n 2 --delay 200ms --loss 100% --warmup 0 --duration 10ms";
        let finished = Lab::new().execute(&format!("run --json {flags} {network}"));
        let result: serde_json::Value = serde_json::from_str(&finished.stdout).unwrap();
        // Each takes two round trips, before its caller knows that it is up.
        assert!(number(&result, "setup_s") > 0.8, "{flags}");
    }
}

#[test]
fn simulated_links_come_up_on_the_longest_path() {
    for proto in ["rudp", "quic"] {
        let load = "--in-flight 1 --view-timeout 1h --warmup 0 --duration 20m";
        let result = simulate(&format!("--proto {proto} -n 2 --delay 60s {load}"));
        assert!(number(&result, "requests/completed") > 0.0, "{proto}");
        assert_eq!(number(&result, "transport/link_resets"), 0.0, "{proto}");
    }
}

#[test]
fn jitter_costs_quic_little_unless_it_reorders() {
    let lab = Lab::new();
    fs::write(lab.path("net.toml"), "jitter_reorders = true").unwrap();
    let measure = |jitter: &str| {
        let load = "--proto quic --blocks payloads --payload 2KiB --warmup 3s --duration 3s";
        let arguments = format!("run --json {SIMULATED} {load} --delay 25ms {jitter}");
        let result = lab.execute(&arguments).json(0);
        let reorders = result["config"]["jitter_reorders"] == true;
        (number(&result, "throughput_tps"), reorders)
    };
    let (steady, _) = measure("");
    let (ordered, reorders) = measure("--jitter 1ms");
    assert!(ordered > 0.9 * steady && !reorders, "{ordered}, {steady}");
    let by_flag = measure("--jitter 1ms --jitter-reorders");
    assert!(by_flag.0 < 0.9 * ordered && by_flag.1, "{by_flag:?}");
    assert_eq!(measure("--jitter 1ms --network net.toml"), by_flag);
}

#[test]
fn an_override_touches_its_own_direction_and_the_result_keeps_the_profile() {
    let lab = Lab::new();
    fs::write(lab.path("net.toml"), "[[link]]\nto = 'r3'\nloss = '100%'").unwrap();
    let load = "--proto udp --rate 500 --duration 1s";
    let arguments = format!("run --json {SIMULATED} --network net.toml --loss 0 {load}");
    let result = lab.execute(&arguments).json(0);
    assert!(number(&result, "nodes/3/height") < number(&result, "nodes/2/height") / 10.0);
    let network = &result["network"];
    assert_eq!(
        network["observed_loss_percent"],
        network["configured_loss_percent"]
    );
    assert!(number(&result, "network/dropped") > 100.0);
    assert!(warns(
        &result,
        "--loss does not apply where net.toml, line 2"
    ));
    assert_eq!(
        result["config"]["network_profile"]["links"][0]["loss"],
        "100%"
    );
}

#[test]
#[ignore = "waits long: make test-full"]
fn bandwidth_is_for_each_node() {
    for backend in ["switch", "loopback"] {
        let thin = format!("--backend {backend} --proto rudp --bandwidth 2mbit --duration 2s");
        let result = run(&format!("{thin} --queue 1s"));
        // Each request's hash goes to three followers through the leader's one uplink.
        assert!(number(&result, "throughput_tps") < 2e6 / 8.0 / (3.0 * 32.0));
        assert_eq!(number(&result, "network/queue_drops"), 0.0);
        let result = run(&format!("{thin} --queue 10ms"));
        assert!(number(&result, "network/queue_drops") > 0.0);
    }
}

#[test]
fn a_full_uplink_queue_is_counted_and_is_no_distortion() {
    let result = simulate("--bandwidth 2mbit --queue 10ms --duration 2s");
    assert!(number(&result, "network/queue_drops") > 0.0);
    assert!(result["network"]["distorted"] == false && !has_code(&result, "distorted"));
}

#[test]
fn too_few_open_files_are_named_as_the_cause() {
    for limit in [9, 12, 16] {
        let script = format!(r#"ulimit -n {limit} && exec "$@""#);
        let arguments = "run --backend switch -n 8 --duration 10ms";
        let finished = Lab::new().execute_within(&script, arguments);
        finished.assert_refused(3, "`ulimit -n`");
    }
}

#[test]
fn every_transport_keeps_to_the_mtu() {
    for proto in ["tcp", "sctp", "quic", "rudp --tls"] {
        let [small, jumbo] = [1_280, 9_000].map(|mtu| {
            let load = "--blocks payloads --payload 4KiB --batch 10 --duration 700ms";
            let result = run(&format!("--proto {proto} --mtu {mtu} {load}"));
            number(&result, "network/bytes") / number(&result, "network/packets")
        });
        assert!(
            small < 1_294.0 && jumbo > 1_514.0,
            "{proto}: {small}, {jumbo}"
        );
    }
}

#[test]
fn consensus_survives_the_whole_link_model_and_the_loss_is_as_configured() {
    let impairments = "--loss 2% --burst 3 --delay 1ms --jitter 1ms --reorder 5% --duplicate 5%";
    for flags in [
        "--backend switch --proto sctp",
        "--backend loopback --proto rudp",
    ] {
        let result = run(&format!("{flags} {impairments} --rto S50 --duration 2s"));
        assert_eq!(number(&result, "network/configured_loss_percent"), 2.0);
        // A busy machine makes the switch late, so the run may be distorted for that.
        let mut expected = LinkStats::default();
        let conditions = &result["config"]["network_profile"]["conditions"];
        let conditions = serde_json::from_value(conditions.clone()).unwrap();
        expected.expose(&conditions, number(&result, "network/packets") as u64);
        expected.lost = number(&result, "network/dropped") as u64;
        assert!(expected.lost > 0 && expected.is_plausible(), "{expected:?}");
        assert_eq!(
            result["network"]["late_ms"].is_null(),
            flags.contains("loopback")
        );
    }
}

/// Once r2 has crashed there is no quorum without r1, which must have caught up by then.
fn assert_resumes_after(fault: &str) {
    let transports = ["tcp", "sctp", "quic", "rudp", "dpdk --backend loopback"];
    let run_on = |proto| {
        let times = "--view-timeout 2s --rate 200 --warmup 0 --duration 16s";
        run(&format!(
            "--proto {proto} --rto S50 {times} --fault {fault} --fault crash:r2@13s"
        ))
    };
    let results = concurrently(transports, run_on);
    for (proto, result) in transports.iter().zip(results) {
        let per_second = numbers(&result["per_second"]);
        assert_eq!(
            per_second[3] == 0.0,
            fault.starts_with("partition"),
            "{proto}"
        );
        assert!(
            per_second[13..].iter().sum::<f64>() > 0.0,
            "{proto}: {per_second:?}"
        );
        assert!(
            number(&result, "nodes/1/height") > number(&result, "nodes/2/height"),
            "{proto}"
        );
        assert_eq!(
            result["network"]["outage_drops"],
            result["network"]["dropped"]
        );
        assert!(number(&result, "network/outage_drops") > 0.0);
    }
}

#[test]
#[ignore = "waits long: make test-full"]
fn after_a_blackout_of_5_s_every_transport_resumes_and_the_replica_catches_up() {
    assert_resumes_after("blackout:r1@500ms+5s");
}

#[test]
#[ignore = "waits long: make test-full"]
fn after_a_partition_of_5_s_every_transport_resumes() {
    assert_resumes_after("partition:r0+r1@500ms+5s");
}

#[test]
fn a_run_that_ends_in_a_partition_without_a_quorum_has_stalled() {
    let arguments =
        "run --json --warmup 0 --duration 1s --rate 100 --fault partition:r0+r1@500ms+9s";
    let result = Lab::new().execute(arguments).json(1);
    assert!(
        result["reason"]
            .as_str()
            .unwrap()
            .contains("the network is still cut")
    );
}

#[test]
fn a_bad_network_file_is_refused_with_its_line() {
    let lab = Lab::new();
    fs::write(
        lab.path("m.csv"),
        ",a,b,c\r\na,0,1,2\r\nb,1,0,\r\nc,2,3,0\r\n",
    )
    .unwrap();
    fs::write(lab.path("n.toml"), "loss = '1%'\n[[link]]\nfrom = 'r4'").unwrap();
    for command in ["run", "exec --host true"] {
        let refusal = |file| lab.execute(&format!("{command} --network {file}"));
        refusal("m.csv").assert_refused(2, "m.csv, line 3: the time from b to c is missing");
        refusal("n.toml").assert_refused(2, "n.toml, line 3: there is no node r4");
    }
}

#[test]
fn doctor_and_run_agree_on_netem_and_name_the_remedy() {
    let lab = Lab::new();
    let diagnosis = lab.execute("doctor --json").json(0);
    let all = ["backends", "transports"].map(|kind| diagnosis[kind].as_array().unwrap().clone());
    assert!(
        all.concat()
            .iter()
            .all(|one| one["ok"] == true || one["name"] == "netem" || one["name"] == "uml")
    );
    let netem = &diagnosis["backends"][0];
    let auto = run("--rate 100");
    if netem["ok"] == true {
        assert_eq!(auto["config"]["backend"], "netem");
    } else {
        assert!(netem["remedy"].as_str().unwrap().contains("modprobe"));
        let asked = lab.execute("run --backend netem --network wan-aws --bandwidth 1gbit");
        asked.assert_refused(3, "--backend switch");
    }
    assert_eq!(run("--rate 100 --seed 7")["config"]["backend"], "switch");
}

#[test]
fn a_missing_tool_exits_3_with_its_package() {
    let lab = Lab::new();
    let without_tools = |arguments| {
        lab.command(arguments)
            .env("PATH", lab.path(""))
            .output()
            .unwrap()
    };
    let finished = crate::support::Finished::from(without_tools("bench link"));
    finished.assert_refused(3, "apt-get install iperf3");
    let diagnosis = crate::support::Finished::from(without_tools("doctor --json")).json(0);
    assert!(
        diagnosis["tools"]
            .to_string()
            .contains("apt-get install iputils-ping")
    );
}
