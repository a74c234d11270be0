//! Reports, on synthetic results whose correct report is known.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::{Value, json};

use crate::support::{Lab, SIMULATED};

const SAMPLE: &str =
    include_str!("../../loss-experiments/tests/samples/format-1/sweep/point-1-repeat-1/run.json");

/// Stores the sample as a run of its own under `all`, with the fields at these paths changed.
pub fn store(lab: &Lab, changes: Value) {
    let mut result: Value = serde_json::from_str(SAMPLE).unwrap();
    result["sweep"].take();
    let count = fs::read_dir(lab.path("all")).map_or(0, Iterator::count);
    result["config"]["seed"] = count.into();
    result["warning_codes"] = json!([]);
    for (path, value) in changes.as_object().unwrap() {
        *result.pointer_mut(&format!("/{path}")).unwrap() = value.clone();
    }
    let folder = lab.path(&format!("all/{count}"));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("run.json"), result.to_string()).unwrap();
}

pub fn rows(path: &Path) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_path(path)
        .unwrap()
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

fn store_repeats(lab: &Lab, proto: &str, loss: &str, rates: [u32; 3]) {
    for rate in rates {
        store(
            lab,
            json!({"config/proto": proto, "config/loss": loss, "config/rate": null, "throughput_tps": rate}),
        );
    }
}

#[test]
fn the_page_opens_with_the_answer_and_then_its_figure() {
    let lab = Lab::new();
    let headline = || {
        let report = lab.execute("report all --json").json(0);
        let sentence = report["headline"].as_str().unwrap().to_owned();
        let page = fs::read_to_string(lab.path("all/report.html")).unwrap();
        let (_, body) = page.split_once("</h1>").unwrap();
        let (first, figure) = body
            .split_once("</p><div class=\"charts\"><figure>")
            .unwrap();
        assert!(first.ends_with(&sentence) && figure[..100].contains("data-figure=\"headline\""));
        sentence
    };
    store_repeats(&lab, "tcp", "0%", [990, 1_000, 1_010]);
    assert!(headline().starts_with("tcp S50 completes 1,000 requests/s, with a median latency of"));
    store_repeats(&lab, "tcp", "1%", [790, 800, 810]);
    let trend = headline();
    assert!(
        trend.starts_with("Between loss 0% and loss 1%, the"),
        "{trend}"
    );
    assert!(trend.ends_with("its throughput goes from 1,000 to 800 requests/s."));
    store_repeats(&lab, "sctp", "0%", [991, 1_001, 1_011]);
    assert_eq!(
        headline(),
        "The repeats show no difference between sctp and tcp."
    );
    store_repeats(&lab, "sctp", "1%", [190, 200, 210]);
    assert_eq!(
        headline(),
        "tcp does best under both conditions, in some of them tied, with 800 requests/s at loss 1% \
         against 200 for sctp."
    );
    store_repeats(&lab, "quic", "0%", [1_990, 2_000, 2_010]);
    assert_eq!(
        headline(),
        "The best choice depends on the conditions: quic at loss 0%, and tcp at loss 1%."
    );
}

#[test]
fn a_figure_comes_as_a_pdf_of_a_columns_width_with_its_font() {
    let lab = Lab::new();
    store_repeats(&lab, "tcp", "0%", [990, 1_000, 1_010]);
    let report = lab.execute("report all --format svg,PDF --json").json(0);
    assert_eq!(report["figures"][1], "all/figures/headline.pdf");
    let pdf = fs::read(lab.path("all/figures/headline.pdf")).unwrap();
    let pdf = String::from_utf8_lossy(&pdf);
    assert!(
        pdf.starts_with("%PDF")
            && pdf.contains("/MediaBox [0 0 240 ")
            && pdf.contains("/FontFile2")
    );
    lab.execute("report all --format png")
        .assert_refused(2, "svg");
}

#[test]
fn the_ranking_names_a_winner_calls_a_tie_a_tie_and_leaves_out_what_stalled() {
    let lab = Lab::new();
    store_repeats(&lab, "tcp", "0%", [900, 1_000, 1_100]);
    store_repeats(&lab, "sctp", "0%", [950, 1_050, 1_150]);
    store_repeats(&lab, "udp", "0%", [90, 100, 110]);
    store_repeats(&lab, "tcp", "1%", [800, 810, 820]);
    store_repeats(&lab, "sctp", "1%", [400, 410, 420]);
    store_repeats(&lab, "udp", "1%", [5_000; 3]);
    store(
        &lab,
        json!({"config/proto": "udp", "config/rate": null, "status": "stalled", "reason": "it hung"}),
    );

    let answers = &lab.execute("report --json all").json(0)["answers"];
    assert_eq!(
        (&answers[0]["condition"], &answers[0]["best"]),
        (&json!("loss 0%"), &json!(["sctp", "tcp"]))
    );
    assert_eq!(answers[1]["best"], json!(["tcp"]));
    assert!(
        answers[1]["verdict"]
            .as_str()
            .unwrap()
            .ends_with("Did not finish well: udp.")
    );
    let page = fs::read_to_string(lab.path("all/report.html")).unwrap();
    assert!(
        ["it hung", "closed-loop latency", "hollow: a run stalled"]
            .iter()
            .all(|it| page.contains(it))
    );

    // A standard deviation of 100, and t = 4.3027 for two degrees of freedom.
    let tcp = &rows(&lab.path("all/summary.csv"))[0];
    assert_eq!(
        [
            &tcp["throughput_tps"],
            &tcp["throughput_tps_ci95"],
            &tcp["runs"]
        ],
        ["1000", "248.414", "3"]
    );
    let drawn = &rows(&lab.path("all/figures/throughput-over-loss.csv"))[0];
    assert_eq!(
        [&drawn["series"], &drawn["loss (%)"], &drawn["ci95_low"]],
        ["tcp", "0", "751.586"]
    );
}

#[test]
fn an_interrupted_run_is_not_a_repeat_and_deeply_nested_results_are_found() {
    let lab = Lab::new();
    for (status, rate) in [("ok", 50), ("interrupted", 10)] {
        store(&lab, json!({"status": status, "throughput_tps": rate}));
    }
    fs::create_dir_all(lab.path("a/b/c/d/e")).unwrap();
    fs::rename(lab.path("all"), lab.path("a/b/c/d/e/f")).unwrap();
    assert_eq!(lab.execute("report --json a").json(0)["runs"], 2);
    assert_eq!(rows(&lab.path("a/summary.csv"))[0]["throughput_tps"], "50");
}

#[test]
fn a_condition_names_what_was_added_to_a_network_and_not_what_came_with_it() {
    let lab = Lab::new();
    for flags in ["--loss 1% --fault slow:r1+1ms", "--network wan-aws"] {
        lab.execute(&format!(
            "run --json {SIMULATED} --rto Fast --rate 50 --warmup 0 --duration 1s {flags}"
        ))
        .json(0);
    }
    let answers = &lab.execute("report --json results").json(0)["answers"];
    let conditions = [0, 1].map(|index| answers[index]["condition"].as_str().unwrap());
    assert_eq!(
        conditions,
        ["lan, loss 1%, slow:r1+1ms", "wan-aws, loss 0%"]
    );
}

#[test]
fn two_paths_to_one_profile_are_repeats_and_two_profiles_of_one_name_are_not() {
    let lab = Lab::new();
    fs::create_dir(lab.path("other")).unwrap();
    fs::write(lab.path("mine.toml"), "min = \"20ms\"").unwrap();
    fs::write(lab.path("other/mine.toml"), "min = \"30ms\"").unwrap();
    let paths = [
        "mine.toml",
        "./mine.toml",
        "other/../mine.toml",
        "other/mine.toml",
    ];
    for (index, path) in paths.iter().enumerate() {
        lab.execute(&format!(
            "run --json {SIMULATED} --seed {index} --rto {path} --rate 50 --warmup 0 --duration 1s --out all/{index}"
        ))
        .json(0);
    }
    lab.execute("report --json all").json(0);
    let points = rows(&lab.path("all/summary.csv"));
    assert_eq!(
        Vec::from_iter(points.iter().map(|row| (&*row["rto"], &*row["runs"]))),
        [("mine.toml", "3"), ("other/mine.toml", "1")]
    );
}

#[test]
fn at_a_fixed_rate_the_tail_decides_among_those_that_keep_up() {
    let lab = Lab::new();
    for (proto, rate, tail) in [("udp", 10, 1), ("rudp", 50, 5), ("tcp", 50, 9)].repeat(2) {
        store(
            &lab,
            json!({"config/proto": proto, "throughput_tps": rate, "latency_ms/p99": tail}),
        );
    }
    let verdict = &lab.execute("report --json all").json(0)["answers"][0]["verdict"];
    assert_eq!(
        verdict,
        "Lowest p99: rudp (5.00 ms). Fell behind the rate: udp."
    );
}

#[test]
fn requests_in_flight_are_an_axis_unless_they_only_follow_the_batch() {
    for (batches, axis) in [([50, 50, 50], "in-flight"), ([25, 50, 100], "batch")] {
        let lab = Lab::new();
        for (batch, count) in batches.into_iter().zip([100, 200, 400]) {
            store(
                &lab,
                json!({"config/batch": batch, "config/in_flight": count, "config/rate": null}),
            );
        }
        lab.execute("report --json all").json(0);
        let drawn = rows(&lab.path(&format!("all/figures/throughput-over-{axis}.csv")));
        let steps: Vec<u32> = drawn
            .iter()
            .map(|row| row[&format!("{axis} (requests)")].parse().unwrap())
            .collect();
        assert!(
            steps.len() == 3
                && steps.is_sorted()
                && drawn.iter().all(|row| row["series"] == "sctp S50")
        );
    }
}

#[test]
fn a_single_run_has_a_report_with_every_kind_of_figure_but_an_axis() {
    let lab = Lab::new();
    lab.execute("run --json --warmup 0 --rate 500 --duration 1s --out one")
        .json(0);
    let report = lab.execute("report --json one/run.json").json(0);
    for name in [
        "latency-cdf",
        "throughput-over-time",
        "latency-scatter",
        "latency-against-throughput-p99",
        "cpu-by-role",
        "peak-bandwidth-by-role-sent",
    ] {
        assert!(
            report["figures"]
                .to_string()
                .contains(&format!("{name}.svg")),
            "{name}"
        );
        assert!(!rows(&lab.path(&format!("one/figures/{name}.csv"))).is_empty());
    }
    let page = fs::read_to_string(lab.path("one/report.html")).unwrap();
    assert!(
        !page.contains("<script")
            && !page
                .replace("http://www.w3.org/2000/svg", "")
                .contains("//")
    );
}

#[test]
fn the_outlier_filter_is_for_lossless_runs_and_says_so() {
    let lab = Lab::new();
    // The quartiles are 2 and 4, so the upper fence is 7.
    let histogram = json!([[2.0, 40], [3.0, 20], [4.0, 30], [7.0, 5], [7.1, 5]]);
    for loss in ["0%", "1%"] {
        let flag = "config/loss";
        let link = "config/network_profile/conditions/loss";
        store(
            &lab,
            json!({flag: loss, link: loss, "network/dropped": 0, "latency_histogram": histogram, "latency_ms/max": 7.1}),
        );
    }
    let report = |flags: &str| {
        lab.execute(&format!("report --json all {flags}")).json(0);
        let [page, figure] = ["report.html", "figures/latency-over-loss-mean.svg"]
            .map(|name| fs::read_to_string(lab.path("all").join(name)).unwrap());
        let cells = |row: &BTreeMap<String, String>| {
            format!("{} {}", row["max_ms"], row["outliers_removed"])
        };
        let is_labelled = [
            page.contains("Outliers are filtered"),
            figure.contains("outliers dropped"),
        ];
        (
            rows(&lab.path("all/results.csv"))
                .iter()
                .map(cells)
                .collect::<Vec<_>>()
                .join(","),
            is_labelled,
        )
    };
    assert_eq!(
        report("--filter-outliers"),
        ("7 5,7.1 ".to_owned(), [true; 2])
    );
    assert_eq!(report(""), ("7.1 ,7.1 ".to_owned(), [false; 2]));
}

#[test]
fn a_damaged_result_is_named_and_skipped_and_a_newer_one_is_refused() {
    let lab = Lab::new();
    for _ in 0..3 {
        store(&lab, json!({}));
    }
    fs::write(lab.path("all/0/run.json"), "").unwrap();
    fs::write(lab.path("all/1/run.json"), &SAMPLE[..500]).unwrap();
    let finished = lab.execute("report --json all");
    assert_eq!(finished.json(0)["runs"], 1);
    assert!(
        [
            "all/0/run.json is damaged: it is empty",
            "all/1/run.json is damaged"
        ]
        .iter()
        .all(|it| finished.stderr.contains(it))
    );
    lab.execute("report all/0")
        .assert_refused(2, "no usable run.json");
    lab.execute("report gone")
        .assert_refused(2, "cannot read gone");
    store(&lab, json!({"format": 2}));
    lab.execute("report all")
        .assert_refused(2, "format 2: this version reads 1");
}

#[test]
fn titles_and_names_are_escaped() {
    let lab = Lab::new();
    let name = "=cmd|<b>\"&\u{1}";
    for rto in [name, "../../S50"] {
        store(&lab, json!({"config/rto": rto, "warnings": ["@<i>"]}));
    }
    let report = lab
        .execute("report --json all --title <script>x</script>")
        .json(0);
    let figures = report["figures"]
        .as_array()
        .unwrap()
        .iter()
        .map(|path| path.as_str().unwrap());
    for file in figures.chain(["all/report.html"]) {
        let text = fs::read_to_string(lab.path(file)).unwrap();
        assert!(
            ["<b>", "<i>", "<script", "\u{1}"]
                .iter()
                .all(|raw| !text.contains(raw))
                && !file.contains(".."),
            "{file}"
        );
    }
    assert!(
        fs::read_to_string(lab.path("all/report.html"))
            .unwrap()
            .contains("=cmd|&lt;b&gt;&quot;&amp;")
    );
    for table in ["results.csv", "summary.csv", "figures/latency-cdf.csv"] {
        let cells: Vec<_> = rows(&lab.path("all").join(table))
            .into_iter()
            .flat_map(BTreeMap::into_values)
            .collect();
        assert!(
            cells.iter().any(|cell| cell.starts_with("'=cmd"))
                && !cells.iter().any(|cell| cell.starts_with(['=', '@']))
        );
    }
}
