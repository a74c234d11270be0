//! Sweeps: their order, their shards, and how they are resumed.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{FlockOperation, flock},
    process::{Pid, Signal, kill_process},
};

use crate::{
    report::rows,
    support::{Finished, Lab, SIMULATED, wait_for},
};

const SMALL: &str =
    "sweep --json --proto tcp,rudp --rate 200 --warmup 0 --duration 300ms --repeats 2";

/// No test reaches these hosts.
const INVENTORY: &str = "[near]\n127.0.0.[1:4]\n[replicas:children]\nnear\n[clients]\n127.0.0.5";

/// The text of each result, by its folder.
fn results(folder: &Path) -> BTreeMap<String, String> {
    let read = |entry: fs::DirEntry| {
        Some((
            entry.file_name().into_string().ok()?,
            fs::read_to_string(entry.path().join("run.json")).ok()?,
        ))
    };
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(read)
        .collect()
}

#[test]
fn repeats_are_interleaved_and_a_stalled_point_does_not_end_the_sweep() {
    let lab = Lab::new();
    let finished = lab.execute(&format!(
        "{SMALL} --backend sim --proto rudp --loss 100%,0 --seed 7 --out out"
    ));
    assert_eq!(finished.json(0)["stalled"], 2);
    let order: Vec<_> = finished
        .stderr
        .lines()
        .filter_map(|line| line.split_once("] ")?.1.split(':').next())
        .collect();
    assert_eq!(
        order,
        ["loss 100% #1", "loss 0 #1", "loss 100% #2", "loss 0 #2"]
    );

    let cells = |row: &BTreeMap<String, String>| {
        ["proto", "rto", "loss_percent", "repeat", "seed", "status"]
            .map(|it| row[it].clone())
            .join(" ")
    };
    let table = rows(&lab.path("out/results.csv"));
    let expected = [
        "0 1 7 ok",
        "0 2 1000007 ok",
        "100 1 7 stalled",
        "100 2 1000007 stalled",
    ];
    assert_eq!(
        table.iter().map(cells).collect::<Vec<_>>(),
        expected.map(|rest| format!("rudp Default {rest}"))
    );
    assert!(
        table[0]["throughput_tps"].parse::<f64>().unwrap() > 0.0 && table[2]["p99_ms"].is_empty()
    );
    assert!(
        fs::read_to_string(lab.path("out/report.html"))
            .unwrap()
            .contains("2 runs stalled")
    );
}

#[test]
fn a_dry_run_shows_the_grid_and_one_bad_point_stops_all_before_any_runs() {
    let lab = Lab::new();
    let plan = lab
        .execute(
            "sweep --json --dry-run --tls rto-loss --loss 0,1% --set min=5ms,9ms --duration 2s",
        )
        .json(0);
    assert_eq!(
        (&plan["runs"], &plan["points"][2]["set"]),
        (&(4 * 2 * 2 * 3).into(), &"min=9ms".into())
    );
    assert!((144.0..200.0).contains(&plan["estimated_s"].as_f64().unwrap()));
    lab.execute(&format!("{SMALL} -n 4,65"))
        .assert_refused(2, "(at proto tcp, replicas 65)");
    lab.execute("sweep quik")
        .assert_refused(2, "did you mean quick?");
    lab.execute("sweep --shard 3/2")
        .assert_refused(2, "I at most N");
    assert!(lab.is_empty());
}

#[test]
fn a_set_on_the_command_line_replaces_that_value_of_the_file() {
    let lab = Lab::new();
    fs::write(
        lab.path("e.toml"),
        "set = [['min=10ms', 'max=9s'], ['min=20ms', 'max=9s']]",
    )
    .unwrap();
    for (flags, runs) in [
        ("", 6),
        ("--set min=30ms", 3),
        ("--set none", 3),
        ("--set max=8s", 6),
    ] {
        assert_eq!(
            lab.execute(&format!("sweep e.toml --json --dry-run {flags}"))
                .json(0)["runs"],
            runs,
            "{flags}"
        );
    }
}

fn first_in(folder: &Path) -> Option<PathBuf> {
    Some(fs::read_dir(folder).ok()?.next()?.ok()?.path())
}

#[test]
fn the_same_command_resumes_without_losing_or_repeating_a_run() {
    for (signal, code) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
        let lab = Lab::new();
        let command = format!("{SMALL} --repeats 3");
        let sweep = lab.command(&command).spawn().unwrap();
        let folder = wait_for(|| first_in(&lab.path("results")));
        wait_for(|| (!results(&folder).is_empty()).then_some(()));
        kill_process(Pid::from_child(&sweep), signal).unwrap();
        assert_eq!(Finished::from(sweep.wait_with_output().unwrap()).code, code);

        let before = results(&folder);
        let resumed = lab.execute(&command);
        assert_eq!(resumed.json(0)["finished"], 6);
        assert_eq!(resumed.stderr.matches("left]").count(), 6 - before.len());
        let after = results(&folder);
        assert!(after.len() == 6 && before.iter().all(|(name, text)| after[name] == *text));
    }
}

#[test]
fn a_full_disk_stops_a_sweep_and_it_resumes_once_there_is_room() {
    let lab = Lab::new();
    let script = r#"mkdir disk && mount -t tmpfs -o size=32k tmpfs disk || exit 9
        "$@" 2>first; [ $? = 1 ] || exit 8; ls disk/out/*/run.json | wc -l >kept
        mount -o remount,size=32m disk && "$@""#;
    let resumed = lab.execute_within(script, &format!("{SMALL} --out disk/out"));
    assert_eq!(resumed.json(0)["finished"], 4);
    let [first, kept] = ["first", "kept"].map(|name| fs::read_to_string(lab.path(name)).unwrap());
    assert!(
        first.contains("No space left") && first.contains("the same command resumes"),
        "{first}"
    );
    assert_eq!(
        resumed.stderr.matches("left]").count(),
        4 - kept.trim().parse::<usize>().unwrap()
    );
}

#[test]
fn a_changed_experiment_is_kept_out_and_a_damaged_run_is_done_again() {
    let lab = Lab::new();
    let command = format!("{SMALL} --repeats 1 --rto mine.toml --out out");
    fs::write(lab.path("mine.toml"), "min = '20ms'").unwrap();
    lab.execute(&command).json(0);
    fs::write(lab.path("out/point-2-repeat-1/run.json"), "{").unwrap();
    let again = lab.execute(&command.replace("tcp,rudp", "TCP,Rudp"));
    assert!(
        again.json(0)["finished"] == 2
            && again
                .stderr
                .contains("point-2-repeat-1/run.json is damaged")
    );
    assert!(lab.path("out/point-2-repeat-1/run.damaged").exists());

    let before = results(&lab.path("out"));
    lab.execute(&format!("{command} --batch 7"))
        .assert_refused(2, "before it was changed");
    fs::write(lab.path("mine.toml"), "min = '30ms'").unwrap();
    lab.execute(&command)
        .assert_refused(2, "before it was changed");
    lab.execute("sweep --out out/point-1-repeat-1")
        .assert_refused(2, "already holds other results");
    assert_eq!(results(&lab.path("out")), before);
}

#[test]
fn an_inventory_counts_by_where_it_is_however_its_path_is_written() {
    let lab = Lab::new();
    for site in ["near", "far"] {
        fs::create_dir(lab.path(site)).unwrap();
        fs::write(lab.path(&format!("{site}/hosts")), INVENTORY).unwrap();
        fs::write(lab.path(&format!("{site}/e.toml")), "inventory = 'hosts'").unwrap();
    }
    let [near, the_same, far] = ["near", "far/../near", "far"].map(|site| {
        let plan = lab.execute(&format!("sweep --json --dry-run {site}/e.toml"));
        plan.json(0)["out"].to_string()
    });
    assert_eq!(near, the_same);
    assert_ne!(near, far);
}

#[test]
#[ignore = "needs Ansible: make test-full"]
fn a_dry_run_refuses_an_inventory_with_too_few_hosts() {
    let lab = Lab::new();
    fs::write(lab.path("none"), "[clients]\n127.0.0.5").unwrap();
    fs::write(lab.path("four"), INVENTORY).unwrap();
    lab.execute("sweep --dry-run --inventory none")
        .assert_refused(
            2,
            "the group replicas of none needs 4 or more hosts, and has 0",
        );
    lab.execute("sweep --dry-run --inventory four -n 7,4")
        .assert_refused(2, "needs 7 or more hosts, and has 4");
}

#[test]
fn a_dry_run_warns_of_what_is_known_ahead_and_counts_each_paths_warmup() {
    let dry_run = |flags| Lab::new().execute(&format!("sweep --json --dry-run {flags}"));
    let finished =
        dry_run("-n 30 --blocks payloads --payload 512 --rate 100,20k --bandwidth 1gbit");
    let plan = finished.json(0);
    assert_eq!(plan["warnings"].as_array().unwrap().len(), 1);
    assert!(
        finished
            .stderr
            .contains("at rate 20k: the leader would need 2.")
    );

    let seconds = |flags| dry_run(flags).json(0)["estimated_s"].as_f64().unwrap();
    let short = seconds("--delay 1ms");
    let long = seconds("--delay 100ms");
    assert!(long > short + 10.0);
    assert!((seconds("--delay 1ms,100ms") - short - long).abs() < 1e-6);
}

#[test]
fn a_comma_that_may_be_part_of_a_number_is_refused_and_a_list_stays_a_list() {
    let dry_run = |flags| Lab::new().execute(&format!("sweep --json --dry-run {flags}"));
    for flags in [
        "--payload 1,024",
        "--payload 512,1,024",
        "--payload 16,384",
        "--payload 4,194,304",
        "--payload 1,500",
        "--payload 1,5KiB",
        "--rate 10,000",
        "--rate 2,5k",
        "--loss 0,05%",
        "--proto rudp --set rudp.window=1,000",
    ] {
        dry_run(flags).assert_refused(2, "is ambiguous");
    }
    for flags in [
        "--loss 0,5%",
        "--loss 0,0.5%",
        "--payload 100,200",
        "--payload 0,128",
        "--payload 64,512",
        "--payload 512,1KiB",
        "--batch 1,100",
        "--rate 500,1k",
    ] {
        assert_eq!(dry_run(flags).json(0)["runs"], 6, "{flags}");
    }
    let lab = Lab::new();
    let mut spaced = lab.command("sweep --json --dry-run --payload");
    let spaced = spaced.arg("1, 500").output().unwrap();
    assert_eq!(Finished::from(spaced).json(0)["runs"], 6);
    dry_run("--rate 10x").assert_refused(2, r#"such as 500, 0.5 or 10k, not "10x""#);
    dry_run("--batch 50,1k").assert_refused(2, r#"a whole number in digits, not "1k""#);
}

#[test]
fn runs_whose_recordings_did_not_fit_are_done_again_and_those_at_their_limit_are_not() {
    let lab = Lab::new();
    // The report has room, and the trace has none.
    let script = r#"mkdir -p out/point-1-repeat-1 && cd out &&
        mount -t tmpfs -o size=128k tmpfs point-1-repeat-1 || exit 9
        cd ..; "$@" >first; [ $? = 1 ] || exit 8
        mount -o remount,size=32m out/point-1-repeat-1 && "$@" && "$@" >/dev/null &&
        ls out/point-1-repeat-1 >files"#;
    let flags = "--repeats 2 --rate 500 --warmup 0 --duration 1s --out out";
    let recordings = "--trace --capture --capture-limit 64KiB";
    let later = lab.execute_within(
        script,
        &format!("sweep --json {SIMULATED} {flags} {recordings}"),
    );
    assert_eq!(later.json(0)["incomplete"], 0);
    let [first, files] = ["first", "files"].map(|name| fs::read_to_string(lab.path(name)).unwrap());
    assert!(first.contains(r#""incomplete": 1"#), "{first}");
    assert_eq!(
        files,
        "capture.pcapng\nrun.incomplete\nrun.json\ntrace.csv\n"
    );
    assert_eq!(later.stderr.matches("left]").count(), 2 + 1);
}

#[test]
fn a_run_that_another_process_holds_loses_nothing() {
    let lab = Lab::new();
    let command = format!("sweep --json {SIMULATED} --repeats 1 --rate 50 --duration 1s --out out");
    lab.execute(&command).json(0);
    let folder = lab.path("out/point-1-repeat-1");
    fs::remove_file(folder.join("run.json")).unwrap();
    let names = ["trace.csv", ".transport-lab-draft-abc", ".tmp-notes"];
    for name in names {
        fs::write(folder.join(name), "under way").unwrap();
    }
    let holder = fs::File::open(&folder).unwrap();
    flock(&holder, FlockOperation::LockExclusive).unwrap();
    lab.execute(&command)
        .assert_refused(1, "in use by another run");
    assert_eq!(names.map(|name| folder.join(name).exists()), [true; 3]);

    flock(&holder, FlockOperation::Unlock).unwrap();
    lab.execute(&command).json(0);
    assert_eq!(
        names.map(|name| folder.join(name).exists()),
        [false, false, true]
    );
}

#[test]
fn shards_share_out_the_runs_and_report_joins_them() {
    let lab = Lab::new();
    fs::write(lab.path("mine.toml"), "min = '20ms'").unwrap();
    let start = |shard: usize, out| {
        let path = format!("{}mine.toml", "./".repeat(shard));
        lab.command(&format!(
            "{SMALL} --rto {path} --shard {shard}/2 --out {out}"
        ))
        .spawn()
        .unwrap()
    };
    for sweep in [
        start(1, "a"),
        start(2, "b"),
        start(0, "both"),
        start(1, "both"),
    ] {
        assert_eq!(
            Finished::from(sweep.wait_with_output().unwrap()).json(0)["finished"],
            2
        );
    }
    for folders in ["a b a --out joined", "both"] {
        let report = lab.execute(&format!("report --json {folders}")).json(0);
        assert!(
            report["runs"] == 4 && report["points"] == 2 && report["warnings"][0].is_null(),
            "{report}"
        );
    }
}

#[test]
fn a_run_for_which_the_machine_lacks_something_stays_pending() {
    let lab = Lab::new();
    let sweep = format!("{SMALL} --proto dpdk,rudp --backend loopback --repeats 1 --out out");
    lab.execute_within(crate::transports::WITHOUT_DPDK, &sweep)
        .assert_refused(3, "apt-get install");
    assert!(!lab.path("out/point-1-repeat-1/run.json").exists());
    assert_eq!(lab.execute(&sweep).json(0)["finished"], 2);
}
