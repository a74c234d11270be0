//! What captures and traces cost to make and to read.

use std::process::Command;

use crate::measure::{self, PROGRAM, SECONDS, execute, interleaved, median};

pub fn cost() {
    println!("| Flags | Requests/s | With `--trace` | With `--capture` |");
    println!("|---|--:|--:|--:|");
    for flags in [
        "--backend switch --proto tcp",
        "--backend switch --proto sctp --rto S50",
    ] {
        let rows = ["", "--trace", "--capture"]
            .map(|more| format!("run --duration {SECONDS}s {flags} {more}"));
        // Twice, since the difference is smaller than what one run differs from the next.
        let results: Vec<_> = interleaved(&rows)
            .into_iter()
            .zip(interleaved(&rows))
            .map(|(a, b)| [a, b].concat())
            .collect();
        let [plain, trace, capture] = [0, 1, 2].map(|row| median(&results[row], "/throughput_tps"));
        println!(
            "| `{flags}` | {plain:.0} | {:.0}% | {:.0}% |",
            100.0 * trace / plain,
            100.0 * capture / plain
        );
    }
}

pub fn reading() {
    let folder = tempfile::tempdir().unwrap();
    let [captured, traced] = ["captured", "traced"].map(|name| folder.path().join(name));
    let run = "run --proto sctp --rto S50 --loss 2%";
    execute(&format!(
        "{run} --duration {SECONDS}s --capture --out {}",
        captured.display()
    ));
    execute(&format!(
        "{run} --duration 60s --trace --out {}",
        traced.display()
    ));
    let script = format!(
        "lua_script:{}",
        execute("dissectors path")["path"].as_str().unwrap()
    );
    let mut tshark = Command::new("tshark");
    tshark
        .args(["-n", "-X", &script, "-r"])
        .arg(captured.join("capture.pcapng"));

    println!("| After `{run}` | Time, s | Own memory, MiB |");
    println!("|---|--:|--:|");
    for (name, command) in [
        (
            "tshark with the dissectors, on a short capture",
            &mut tshark,
        ),
        (
            "`analyze`, on the same",
            Command::new(PROGRAM).arg("analyze").arg(&captured),
        ),
        (
            "`explain`, on a run of 60 s",
            Command::new(PROGRAM).arg("explain").arg(&traced),
        ),
    ] {
        let (seconds, mib) = measure::cost(command);
        println!("| {name} | {seconds:.1} | {mib:.0} |");
    }
    let shares = &execute(&format!("explain {}", traced.display()))["by_cause"];
    println!("\nOf that run's stalled time: {}", shares[0]);
}
