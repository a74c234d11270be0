//! The report as Chromium lays it out, wide and narrow.

use std::{fs, process::Command};

use serde_json::json;

use crate::{
    report::store,
    support::{Lab, SIMULATED},
};

/// What `layout.html` found wrong in the report of the results under `all`.
fn layout_problems(lab: &Lab) -> String {
    lab.execute("report --json all").json(0);
    fs::write(lab.path("layout.html"), include_str!("layout.html")).unwrap();
    let mut chromium = Command::new("timeout");
    chromium.args([
        "120",
        "chromium",
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    chromium.args([
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
    ]);
    if rustix::process::geteuid().is_root() {
        chromium.arg("--no-sandbox");
    }
    chromium.arg(format!("--user-data-dir={}", lab.path("profile").display()));
    let output = chromium
        .args(["--enable-logging=stderr", "--dump-dom"])
        .arg(lab.path("layout.html"))
        .output()
        .unwrap();
    let page = String::from_utf8_lossy(&output.stdout);
    let log = String::from_utf8_lossy(&output.stderr);
    // Chromium's own pages write to a console too.
    let is_ours = |line: &str| line.contains("CONSOLE") && !line.contains("source: chrome");
    assert!(!log.lines().any(is_ours), "{log}");
    let verdict = page
        .split_once("<pre>")
        .and_then(|(_, rest)| rest.split_once("</pre>"));
    verdict.unwrap_or_else(|| panic!("{log}")).0.to_owned()
}

#[test]
#[ignore = "needs Chromium: make test-full"]
fn no_label_overlaps_no_chart_is_empty_and_the_console_is_quiet() {
    let lab = Lab::new();
    let long = "WWW/a-profile-with-a-very-long-name-and-no-end-in-sight-世界世界世界世界.toml";
    let losses = ["0%", "0.25%", "0.5%", "1%", "2%", "4%", "8%", "16%"];
    for (proto, rto) in ["tcp", "sctp", "quic", "rudp"]
        .into_iter()
        .flat_map(|proto| [(proto, "S50"), (proto, long)])
    {
        for (loss, step) in losses.iter().flat_map(|loss| [loss; 2]).zip(1..) {
            let mut changes =
                json!({"config/proto": proto, "config/rto": rto, "config/loss": loss});
            changes["throughput_tps"] = json!(2_000_000 / (step * step));
            changes["latency_ms/p99"] = json!(0.01 * f64::from(step).powi(5));
            changes["status"] = json!(if step == 16 { "stalled" } else { "ok" });
            store(&lab, changes);
        }
    }
    assert_eq!(layout_problems(&lab), "checked");

    let lab = Lab::new();
    lab.execute(&format!(
        "run --json {SIMULATED} --rto S50 --loss 4% --duration 2s --trace --out all"
    ))
    .json(0);
    assert_eq!(layout_problems(&lab), "checked");

    let lab = Lab::new();
    for batch in (1..=30).map(|step| step * 1_000) {
        store(
            &lab,
            json!({"config/batch": batch, "config/fault": [format!("slow:r1+{}ms", batch % 7)]}),
        );
    }
    assert_eq!(layout_problems(&lab), "checked");
}
