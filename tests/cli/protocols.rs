//! Jolteon, Wendy, the tree, and Byzantine replicas.

use crate::support::{Lab, has_code, number, run, simulate, warns};

const PROTOCOLS: [&str; 3] = ["hotstuff", "jolteon", "wendy"];

#[test]
#[ignore = "waits long: make test-full"]
fn each_runs_in_processes_and_replaces_a_crashed_leader() {
    for (flags, message) in [
        ("--consensus jolteon", "timeout"),
        ("--consensus wendy", "new-view"),
        ("--topology tree", "aggregate"),
    ] {
        let result = run(&format!(
            "{flags} --fault crash:r0@200ms --view-timeout 400ms --rate 50 --duration 2s"
        ));
        assert!(number(&result, "per_second/1") > 0.0, "{flags}");
        assert!(number(&result, &format!("consensus/messages_sent/{message}")) > 0.0);
    }
}

#[test]
fn two_phases_cut_the_latency_on_a_wan() {
    let flags = |protocol| {
        format!("--consensus {protocol} --network wan-aws --rate 100 --warmup 2s --duration 5s")
    };
    let [hotstuff, jolteon, wendy] =
        PROTOCOLS.map(|protocol| number(&simulate(&flags(protocol)), "latency_ms/p50"));
    assert!(
        jolteon.max(wendy) < 0.85 * hotstuff,
        "{hotstuff}, {jolteon}, {wendy}"
    );
}

#[test]
fn f_byzantine_replicas_break_neither_agreement_nor_progress() {
    for protocol in PROTOCOLS {
        for faults in [
            "silent:r0",
            "equivocate:r0",
            "hide-lock:r0",
            "equivocate:r0 --fault equivocate:r1 -n 7",
            "equivocate:r1 --leader rotating",
        ] {
            let result = simulate(&format!(
                "--consensus {protocol} --fault {faults} --delay 5ms --view-timeout 200ms --rate 100 --duration 2s"
            ));
            assert!(
                number(&result, "per_second/1") > 50.0,
                "{protocol}, {faults}"
            );
            assert!(!has_code(&result, "too-many-byzantine"));
        }
    }
}

#[test]
fn wendys_no_commit_proof_unlocks_a_hidden_lock() {
    let result = simulate(
        "--consensus wendy --fault hide-lock:r0 --fault slow:r3+20ms --delay 1ms --view-timeout 200ms --rate 100",
    );
    for count in [
        "messages_sent/nack",
        "messages_sent/no-commit",
        "unlocks",
        "view_changes",
    ] {
        assert_eq!(
            number(&result, &format!("consensus/{count}")),
            1.0,
            "{count}"
        );
    }
}

#[test]
fn more_than_f_equivocators_fork_the_chain_and_both_sides_are_reported() {
    let backends = PROTOCOLS.map(|protocol| format!("--backend sim --consensus {protocol}"));
    for flags in backends
        .into_iter()
        .chain(["--backend loopback".to_owned()])
    {
        let faults = "--fault equivocate:r0 --fault equivocate:r1";
        let result = Lab::new()
            .execute(&format!(
                "run --json --proto rudp --rate 100 --warmup 0 --duration 1s {faults} {flags}"
            ))
            .json(1);
        assert_eq!(
            (&result["status"], &result["consensus"]["agreement"]),
            (&"failed".into(), &false.into())
        );
        assert!(warns(&result, "2 replicas were Byzantine"));
        let [one, other] = [0, 1].map(|side| &result["consensus"]["fork"][side]["hashes"][0]);
        assert!(one[0] == other[0] && one[1] != other[1], "{one}, {other}");
        let reason = result["reason"].as_str().unwrap();
        assert!(
            [one, other]
                .iter()
                .all(|side| reason.contains(side[1].as_str().unwrap())),
            "{reason}"
        );
    }
}

#[test]
fn an_equivocator_that_never_leads_is_pointed_out() {
    for (replica, has_no_effect) in [("r2", true), ("r0", false)] {
        let result = simulate(&format!("--rate 50 --fault equivocate:{replica}"));
        assert_eq!(
            crate::support::warns(&result, "had no effect"),
            has_no_effect
        );
    }
}

#[test]
fn the_view_changes_experiment_has_wendy_send_a_no_commit_proof() {
    let lab = Lab::new();
    let flags = "--consensus wendy --replicas 7 --rate 5 --repeats 1";
    lab.execute(&format!("sweep view-changes --json --out out {flags}"))
        .json(0);
    let mut proofs = Vec::new();
    for entry in lab.path("out").read_dir().unwrap() {
        let path = entry.unwrap().path().join("run.json");
        if path.exists() {
            let result: serde_json::Value =
                serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
            proofs.push(result["consensus"]["messages_sent"]["no-commit"].as_u64());
        }
    }
    proofs.sort();
    assert_eq!(proofs, [None, Some(1)]);
}

#[test]
fn the_client_carries_each_payload_once_when_blocks_carry_them() {
    let result = simulate("-n 10 --blocks payloads --payload 64KiB --batch 1 --rate 10");
    let payloads = 10.0 * 65_536.0;
    let client = &result["nodes"][10];
    assert!((0.9..1.3).contains(&(number(client, "tx_bytes") / payloads)));
    assert!(number(client, "rx_bytes") < 0.1 * payloads);
}
