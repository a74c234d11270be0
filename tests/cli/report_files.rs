//! What a report reads and writes, and what it must leave alone.

use std::{collections::BTreeMap, ffi::OsStr, fs, os::unix::ffi::OsStrExt, path::Path};

use serde_json::json;

use crate::{
    report::{rows, store},
    report_judgement::COSTS,
    support::{Finished, Lab, SIMULATED},
};

const SAMPLES: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/loss-experiments/tests/samples/format-1"
);
const SHORT: &str = "--rate 50 --warmup 0 --duration 1s";

/// Every file under `folder`, by its path within it.
fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            let inner = contents(&entry.path()).into_iter();
            all.extend(inner.map(|(path, bytes)| (format!("{name}/{path}"), bytes)));
        } else {
            all.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    all
}

fn put(lab: &Lab, path: &str, bytes: impl AsRef<[u8]>) {
    let path = lab.path(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

fn assert_refused_untouched(lab: &Lab, command: &str, cause: &str) {
    let before = contents(&lab.path(""));
    lab.execute(command).assert_refused(2, cause);
    assert!(contents(&lab.path("")) == before, "{command}");
}

#[test]
fn no_file_that_the_user_wrote_or_edited_is_replaced() {
    for name in [
        "results.csv",
        "summary.csv",
        "report.html",
        "figures/latency-cdf.svg",
        "figures/latency-cdf.csv",
    ] {
        let lab = Lab::new();
        let path = format!("all/{name}");
        store(&lab, json!({}));
        put(&lab, &path, "mine");
        assert_refused_untouched(&lab, "report all", &format!("{path} was not written by"));

        fs::remove_file(lab.path(&path)).unwrap();
        lab.execute("report --json all").json(0);
        let written = fs::read_to_string(lab.path(&path)).unwrap();
        put(&lab, &path, written + "a note");
        assert_refused_untouched(&lab, "report all", &format!("{path} was changed after"));
    }
}

#[test]
fn a_sweep_and_a_benchmark_refuse_a_file_in_their_way_before_they_start() {
    let sweep = format!("sweep {SIMULATED} {SHORT} --out out");
    for (command, name, cause) in [
        (&*sweep, "summary.csv", "was not written by"),
        (&sweep, "figures", "is not a folder"),
        (&sweep, "sweep.json", "out/sweep.json is damaged"),
        (&sweep, "point-1-repeat-1/trace.csv", "holds other results"),
        (
            "bench signatures --out out",
            "signatures.json",
            "was not written by",
        ),
    ] {
        let lab = Lab::new();
        put(&lab, &format!("out/{name}"), "mine");
        assert_refused_untouched(&lab, command, cause);
    }
}

#[test]
fn a_new_report_removes_its_own_outdated_figures_and_no_other_file() {
    let lab = Lab::new();
    store(&lab, json!({}));
    let bench = "bench signatures --json --sig ed25519 -n 4 --repeats 1 --duration 0 --out all";
    lab.execute(bench).json(0);
    lab.execute("report --json all").json(0);
    let figures = lab.path("all/figures");
    fs::copy(
        figures.join("latency-scatter.svg"),
        figures.join("mine.svg"),
    )
    .unwrap();
    put(&lab, "all/figures/latency-scatter.csv", "edited");
    store(&lab, json!({"config/batch": 7}));
    lab.execute("report --json all").json(0);
    let names = [
        "latency-scatter.svg",
        "latency-scatter.csv",
        "mine.svg",
        "signing-a-vote.svg",
    ];
    assert_eq!(
        names.map(|it| figures.join(it).exists()),
        [false, true, true, true]
    );
}

#[test]
fn a_joint_report_leaves_the_first_folders_own() {
    let lab = Lab::new();
    for name in ["a", "b", "c"] {
        store(&lab, json!({"started_at": name}));
        fs::rename(lab.path("all"), lab.path(name)).unwrap();
    }
    let page = |folders| lab.execute(&format!("report --json {folders}")).json(0)["report"].take();
    assert_eq!(page("a"), "a/report.html");
    for _ in 0..2 {
        assert_eq!(page("a b"), "a/joint-report/report.html");
        assert_eq!(page("c a b"), "c/report.html");
    }
    assert_eq!(page("a a/0"), "a/report.html");
    let count = |folder| rows(&lab.path(folder).join("results.csv")).len();
    assert_eq!(["a", "a/joint-report", "c"].map(count), [1, 2, 3]);
}

#[test]
fn a_report_of_version_0_1_is_put_aside_whole_and_one_with_checksums_is_replaced() {
    let mut earlier = contents(&Path::new(SAMPLES).join("report"));
    let checksums = earlier.remove(".transport-lab-checksums").unwrap();
    for has_checksums in [false, true] {
        let lab = Lab::new();
        store(&lab, json!({}));
        for (name, bytes) in &earlier {
            put(&lab, &format!("all/{name}"), bytes);
        }
        if has_checksums {
            // With a last line that a full disk cut short.
            let text = [&checksums[..], b"\n{\"form"].concat();
            put(&lab, "all/.transport-lab-checksums", text);
        }
        for title in ["first", "second"] {
            lab.execute(&format!("report --json all --title {title}"))
                .json(0);
        }
        let aside = lab.path("all/earlier-report");
        assert_eq!(aside.exists(), !has_checksums);
        assert!(has_checksums || contents(&aside) == earlier);
        assert!(!lab.path("all/earlier-report-2").exists());
    }
}

#[test]
fn a_result_with_impossible_values_is_damaged_for_every_command() {
    for (change, cause) in [
        (json!({"config/replicas": 0}), "replicas cannot be 0"),
        (json!({"config/clients": 60_000}), "clients cannot be 60000"),
        (
            json!({"config/fault": ["crash:r9@1s"]}),
            "a replica that is not there",
        ),
        (json!({"measured_s": -1}), "measured_s cannot be -1"),
        (
            json!({"latency_ms/p99": 1e308}),
            "latency_ms cannot be 1e308",
        ),
        (
            json!({"latency_histogram": [[1, u64::MAX], [2, 1]]}),
            "latency_histogram cannot be",
        ),
    ] {
        let lab = Lab::new();
        store(&lab, change);
        lab.execute("report all").assert_refused(2, cause);
        lab.execute("explain all/0").assert_refused(2, cause);
    }
}

#[test]
fn a_file_without_an_end_is_refused_unread() {
    let lab = Lab::new();
    lab.execute(&format!("run {SIMULATED} --costs /dev/zero"))
        .assert_refused(2, "larger than the limit of 1MiB");
    for (name, command) in [("run.json", "report a"), ("sweep.json", "sweep --out a")] {
        let path = lab.path("a").join(name);
        fs::create_dir_all(lab.path("a")).unwrap();
        std::os::unix::fs::symlink("/dev/zero", &path).unwrap();
        lab.execute(command).assert_refused(2, "not a regular file");
        fs::remove_file(&path).unwrap();
        fs::File::create(&path).unwrap().set_len(1 << 36).unwrap();
        lab.execute(command)
            .assert_refused(2, "larger than the limit of 1GiB");
        fs::remove_file(&path).unwrap();
    }
}

#[test]
fn a_table_of_costs_as_other_programs_save_it_charges_the_same() {
    let lab = Lab::new();
    let charges = |bytes: Vec<u8>| {
        put(&lab, "c.json", bytes);
        let run = format!("run --json {SIMULATED} {SHORT} --costs c.json");
        lab.execute(&run).json(0)["config"]["charges"].take()
    };
    let clean = charges(COSTS.into());
    let utf16 = [0xfeff].into_iter().chain(COSTS.encode_utf16());
    assert_eq!(charges(utf16.flat_map(u16::to_le_bytes).collect()), clean);
    let mut table: serde_json::Value = serde_json::from_str(COSTS).unwrap();
    table["format"] = 1.0.into();
    table["rows"][0]["quorum"] = table["rows"][0]["quorum"].as_f64().into();
    assert_eq!(charges(table.to_string().into()), clean);
}

#[test]
fn json_names_a_path_that_is_not_utf_8_as_well_as_it_can() {
    let lab = Lab::new();
    let execute = |arguments: &str, path: &[u8]| {
        let mut command = lab.command(arguments);
        Finished::from(command.arg(OsStr::from_bytes(path)).output().unwrap()).json(0)
    };
    let sweep = format!("sweep --json {SIMULATED} {SHORT} --repeats 1 --out");
    let page = "caf\u{fffd}/report.html";
    assert_eq!(execute(&sweep, b"caf\xe9")["report"]["report"], page);
    assert_eq!(execute("report --json", b"caf\xe9")["report"], page);

    let costs = lab.path("").join(OsStr::from_bytes(b"\xe9.json"));
    fs::write(costs, COSTS).unwrap();
    let result = execute(
        &format!("run --json {SIMULATED} {SHORT} --costs"),
        b"\xe9.json",
    );
    assert_eq!(result["config"]["costs"], "\u{fffd}.json");

    let mut run = lab.command(&format!("run --json {SIMULATED} --tls --key-log"));
    let refused = run.arg(OsStr::from_bytes(b"\xe9")).output().unwrap();
    Finished::from(refused).assert_refused(2, "a path that is UTF-8");
}

#[test]
fn manual_replaces_its_own_pages_and_no_file_of_the_users() {
    let lab = Lab::new();
    let page = "man/transport-lab-bench-link.1";
    put(&lab, page, ".TH transport-lab-bench-link 1\nMy notes.\n");
    assert_refused_untouched(&lab, "manual man", "was not written by transport-lab");

    fs::remove_file(lab.path(page)).unwrap();
    lab.execute("manual --json man").json(0);
    let pages = contents(&lab.path("man"));
    let current = fs::read_to_string(lab.path("man/transport-lab.1")).unwrap();
    let earlier = current.replace(env!("CARGO_PKG_VERSION"), "0.0.1");
    assert_ne!(earlier, current);
    put(&lab, "man/transport-lab.1", earlier);
    lab.execute("manual --json man").json(0);
    assert!(contents(&lab.path("man")) == pages);
}

#[test]
fn bench_signatures_says_when_it_moves_earlier_files_aside() {
    let lab = Lab::new();
    let earlier = fs::read(Path::new(SAMPLES).join("signatures.json")).unwrap();
    put(&lab, "out/signatures.json", &earlier);
    let bench = "bench signatures --json --sig ed25519 -n 4 --repeats 1 --duration 0 --out out";
    let first = lab.execute(bench);
    first.json(0);
    assert!(first.stderr.contains("kept in out/earlier-report"));
    let kept = fs::read(lab.path("out/earlier-report/signatures.json")).unwrap();
    assert!(kept == earlier);
    assert_eq!(lab.execute(bench).stderr, "");
}
