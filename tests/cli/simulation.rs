//! `--backend sim`.

use std::fs;

use crate::support::{Finished, Lab, concurrently, number, numbers, run, simulate};

#[test]
fn the_same_seed_gives_the_same_fingerprint_and_another_does_not() {
    for flags in [
        "--proto rudp --rto Fast --sig frost --jitter 2ms",
        "--proto quic --client-proto same --impair all --bandwidth 10mbit",
        "--proto sctp --rto S50 --jitter 2ms",
        "--proto sctp --rto Fast --tls --client-proto same --impair all --bandwidth 10mbit",
        "--proto udp --consensus wendy --topology tree --fault crash:r0@100ms --view-timeout 200ms",
    ] {
        let outcome = |seed| {
            let result = simulate(&format!(
                "{flags} --loss 2% --delay 10ms --duration 2s --seed {seed}"
            ));
            assert_eq!(result["simulated"], true);
            (
                result["fingerprint"].as_str().unwrap().to_owned(),
                result["latency_histogram"].clone(),
            )
        };
        assert_eq!(outcome(7), outcome(7), "{flags}");
        assert_ne!(outcome(7).0, outcome(8).0, "{flags}");
    }
}

#[test]
fn sctp_at_two_percent_loss_stalls_for_its_profiles_timeout() {
    for (rto, duration, plateau_ms) in [("Default", "10s", 1_000.0), ("S50", "1s", 50.0)] {
        let result = simulate(&format!(
            "--proto sctp --rto {rto} --loss 2% --in-flight 10 --duration {duration}"
        ));
        let p99 = number(&result, "latency_ms/p99");
        assert!((1.0..1.2).contains(&(p99 / plateau_ms)), "{rto}: {p99}");
    }
}

#[test]
fn links_and_faults_act_as_on_any_backend() {
    let result = simulate(
        "--delay 5ms --loss 2% --rate 1000 --duration 6s --fault blackout:r0@1s+1s --fault pause:r0@3s+1s --fault crash:r3@5s",
    );
    let seconds = numbers(&result["per_second"]);
    assert!(
        seconds[1].max(seconds[3]) < 100.0 && seconds[0].min(seconds[5]) > 500.0,
        "{seconds:?}"
    );
    assert!((1.0..3.0).contains(&number(&result, "network/observed_loss_percent")));
    assert!(number(&result, "network/outage_drops") > 0.0 && result["nodes"][3]["crashed"] == true);
    assert!(result["nodes"][0]["max_rss_mib"].is_null());
}

#[test]
fn each_node_has_a_cpu_of_its_own_and_pays_for_what_it_verifies() {
    let result = simulate("-n 70 --sig bls-multi --duration 500ms");
    let charge = |name| number(&result, &format!("config/charges/{name}_us")) / 1e3;
    let verifying_ms = 46.0 * charge("verify_vote");
    assert!(number(&result, "latency_ms/p50") > 4.0 * verifying_ms);
    let [leader, follower] =
        [0, 69].map(|node| number(&result, &format!("nodes/{node}/cpu_percent")));
    let expected = number(&result, "consensus/blocks")
        * (charge("verify_certificate") + charge("verify_message") + charge("sign"))
        / 5.0;
    assert!(
        leader > 80.0 && (0.8..1.4).contains(&(follower / expected)),
        "{leader}, {follower}, {expected}"
    );
}

#[test]
fn on_a_long_link_large_proposals_soon_take_one_round_trip_each() {
    let result = simulate("--rto Fast --delay 50ms --bandwidth 1gbit --batch 4000 --warmup 3s");
    assert!(
        number(&result, "consensus/blocks") >= 8.0,
        "{}",
        result["consensus"]
    );
}

#[test]
fn explain_names_a_simulated_drop_in_a_star_and_in_a_tree() {
    for (flags, link) in [
        ("--fault crash:r3@0 --fault drop:r0-r1@500ms", "r0->r1"),
        (
            "-n 7 --topology tree --fault crash:r6@0 --fault crash:r5@0 --tree-wait 15ms --fault drop:r1-r3@500ms",
            "r1->r3",
        ),
    ] {
        let lab = Lab::new();
        lab.execute(&format!("run --json --backend sim --proto rudp --rto S100 --delay 1ms --duration 1s --trace --capture --out it {flags}")).json(0);
        let stalls = &lab.execute("explain --json it").json(0)["stalls"];
        assert_eq!(
            (&stalls[0]["cause"], &stalls[0]["link"]),
            (&"loss".into(), &link.into()),
            "{stalls}"
        );
        assert!(
            stalls[0]["frame"].is_u64() && stalls[1].is_null(),
            "{stalls}"
        );
    }
}

#[test]
fn virtual_is_the_simulator_where_that_can_do_what_is_asked_and_else_uml() {
    let lab = Lab::new();
    let without_kernel = |arguments: &str| -> Finished {
        let mut command = lab.command(&format!("{arguments} --backend virtual"));
        command
            .env("XDG_CACHE_HOME", lab.path("cache"))
            .output()
            .unwrap()
            .into()
    };
    for flags in ["--proto sctp --tls", "--proto quic", "--proto rudp -n 70"] {
        let result = without_kernel(&format!(
            "run --json --delay 50ms --warmup 0 --duration 1s {flags}"
        ))
        .json(0);
        assert!(
            result["config"]["backend"] == "sim" && result["simulated"] == true,
            "{flags}"
        );
    }
    for arguments in [
        "run --proto tcp",
        "run --proto sctp --set sctp.stack=kernel",
        "run --proto rudp --tls",
        "run --proto quic --impair all",
        "sweep --proto quic,tcp --out sweep",
        "exec --host true",
        "bench transport --proto quic",
    ] {
        without_kernel(arguments).assert_refused(3, "transport-lab kernel build");
    }
    without_kernel("run --proto dpdk").assert_refused(2, "only while nodes sleep");
    without_kernel("run --proto tcp -n 70").assert_refused(2, "--replicas");
}

#[test]
fn a_report_ranks_sim_and_uml_together_unless_it_compares_them() {
    let lab = Lab::new();
    let store = |proto: &str, backend: &str| {
        let mut result = simulate(&format!("--proto {proto} --delay 10ms"));
        result["config"]["backend"] = backend.into();
        let folder = lab.path(&format!("runs/{proto}-{backend}"));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("run.json"), result.to_string()).unwrap();
    };
    let report = || {
        let answers = lab.execute("report --json runs").json(0)["answers"].take();
        let page = fs::read_to_string(lab.path("runs/report.html")).unwrap();
        (answers.as_array().unwrap().len(), page)
    };
    store("sctp", "uml");
    store("quic", "sim");
    store("rudp", "sim");
    let (rankings, page) = report();
    assert!(rankings == 1 && page.contains("quic and rudp ran in sim, and sctp in uml"));
    store("quic", "uml");
    let (rankings, page) = report();
    assert!(rankings == 2 && !page.contains("ranked together"));
}

#[test]
fn a_sweeps_report_says_that_it_is_simulated() {
    let lab = Lab::new();
    lab.execute("sweep --json --backend sim --proto rudp --sig ed25519,bls-multi --delay 20ms --duration 1s --repeats 2 --out it").json(0);
    assert!(
        fs::read_to_string(lab.path("it/report.html"))
            .unwrap()
            .contains("4 runs are simulated")
    );
    let figures = fs::read_dir(lab.path("it/figures"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let figures: Vec<_> = figures
        .filter(|path| path.extension().unwrap() == "svg")
        .collect();
    assert!(
        !figures.is_empty()
            && figures
                .iter()
                .all(|path| fs::read_to_string(path).unwrap().contains("simulated"))
    );
}

#[test]
#[ignore = "waits long: make test-full"]
fn on_a_wan_it_agrees_with_the_switch() {
    concurrently([4, 7], |replicas| {
        let flags = format!(
            "-n {replicas} --network wan-aws --proto rudp --rto Fast --warmup 3s --duration 10s"
        );
        let simulated = simulate(&flags);
        let real = run(&format!("{flags} --backend switch"));
        for figure in ["latency_ms/p50", "throughput_tps"] {
            let ratio = number(&simulated, figure) / number(&real, figure);
            assert!(
                (0.9..1.1).contains(&ratio),
                "{figure} at n = {replicas}: {ratio}"
            );
        }
    });
}
