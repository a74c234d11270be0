//! The report of a simulated sweep.

use std::{fs, path::Path};

use expect_test::expect_file;

use crate::support::{Sandbox, digest, pin_environment};

const POINTS: usize = 4;
const REPEATS: usize = 2;

fn digests_of_files(folder: &Path) -> String {
    let mut lines = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let entry = entry.unwrap();
        let contents = fs::read(entry.path()).unwrap();
        let name = entry.file_name().into_string().unwrap();
        lines.push(format!("{name}: {}\n", digest(contents)));
    }
    lines.sort();
    lines.concat()
}

#[test]
fn the_report_of_a_sweep_is_unchanged() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!(
        "sweep --backend sim --seed 1 --proto rudp --rto Default,Fast --loss 0,10% --delay 10ms \
         --batch 10 --warmup 200ms --duration 1s --repeats {REPEATS} --out sweep"
    ));
    for point in 1..=POINTS {
        for repeat in 1..=REPEATS {
            let name = format!("sweep/point-{point}-repeat-{repeat}/run.json");
            let mut result = sandbox.json(&name);
            pin_environment(&mut result);
            fs::write(sandbox.path(&name), result.to_string()).unwrap();
        }
    }

    let mut text = sandbox.transcript("report sweep --out report");
    // A sweep resumes only if its fingerprint is the stored one.
    let fingerprint = &sandbox.json("sweep/sweep.json")["fingerprint"];
    text += &format!("\nfingerprint of the sweep: {fingerprint}\n");
    let read = |name| fs::read_to_string(sandbox.path("report").join(name)).unwrap();
    for name in ["results.csv", "summary.csv"] {
        text += &format!("\n{name}:\n{}", read(name));
    }
    text += &format!("\n{}", digests_of_files(&sandbox.path("report/figures")));

    // The page embeds the figures, which are digested here too so that its text can be read.
    let page = read("report.html");
    let mut rest = page.as_str();
    text += "\nreport.html:\n";
    while let Some((before, after)) = rest.split_once("<svg") {
        let (figure, after) = after.split_once("</svg>").unwrap();
        text += &format!("{before}\n[figure: {}]\n", digest(figure));
        rest = after;
    }
    text += rest;
    expect_file!["report.txt"].assert_eq(&text);
}
