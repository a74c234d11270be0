//! `transport-lab analyze`.

use std::path::PathBuf;

use dissectors::{Analysis, Count, Flow};
use loss_experiments::LabError;

use crate::{
    exit::Exit,
    output::{self, figure, grouped, row},
};

/// Only this many of the largest flows are shown; `--json` has all.
const MAX_FLOWS: usize = 40;

/// Summarises a capture's flows and consensus messages, using tshark
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  transport-lab run --proto rudp --loss 1% --duration 1s --capture --out lossy
  transport-lab analyze lossy
  transport-lab analyze anyones.pcap.gz --json")]
pub struct Args {
    /// A pcap or pcapng file, which may be gzipped, or the folder of a run with --capture
    #[arg(value_name = "CAPTURE or DIR")]
    path: PathBuf,
}

pub fn execute(args: &Args, json: bool) -> Result<Exit, LabError> {
    let analysis = loss_experiments::analyze(&args.path)?;
    output::note_warnings(&analysis.warnings);
    output::show(json, &analysis, || text(&analysis))?;
    Ok(Exit::DONE)
}

fn text(analysis: &Analysis) -> String {
    let [packets, bytes] = [analysis.packets, analysis.bytes].map(grouped);
    let seconds = figure(Some(analysis.duration_s));
    let mut text = format!("{packets} packets and {bytes} bytes in {seconds} s");
    if analysis.duplicates > 0 {
        text += &format!(", without {} duplicates", grouped(analysis.duplicates));
    }
    let flows = flows(&analysis.flows);
    format!(
        "{text}\n\n{flows}{}{}",
        consensus(analysis),
        steps(analysis)
    )
}

/// Empty if the capture has no messages of a traffic pattern.
fn steps(analysis: &Analysis) -> String {
    if analysis.steps.is_empty() {
        return String::new();
    }
    let mut rows = vec![row(&["step", "messages", "bytes"])];
    for (step, traffic) in &analysis.steps {
        rows.push(vec![
            step.to_string(),
            count(traffic.messages),
            count(traffic.bytes),
        ]);
    }
    format!("\n{}", output::table(&rows, 1))
}

fn count(count: Count) -> String {
    count.0.map_or_else(|| figure(None), grouped)
}

fn flows(all: &[Flow]) -> String {
    let mut shown: Vec<_> = all.iter().collect();
    if all.len() > MAX_FLOWS {
        shown.sort_by_key(|flow| std::cmp::Reverse(flow.bytes));
        shown.truncate(MAX_FLOWS);
    }
    let mut rows = vec![row(&[
        "protocol",
        "from",
        "to",
        "packets",
        "bytes",
        "dropped",
        "resent",
        "repairs",
        "gap p50 ms",
        "gap max ms",
        "payload %",
    ])];
    for flow in shown {
        rows.push(vec![
            flow.protocol.escape_debug().to_string(),
            flow.from.escape_debug().to_string(),
            flow.to.escape_debug().to_string(),
            grouped(flow.packets),
            grouped(flow.bytes),
            count(flow.dropped),
            count(flow.retransmissions),
            count(flow.repairs),
            figure(flow.retransmission_gap_ms.map(|gap| gap.p50)),
            figure(flow.retransmission_gap_ms.map(|gap| gap.max)),
            figure(flow.payload_efficiency.map(|share| 100.0 * share)),
        ]);
    }
    let mut text = output::table(&rows, 3);
    if all.len() > MAX_FLOWS {
        text += &format!("and {} smaller flows in --json\n", all.len() - MAX_FLOWS);
    }
    text
}

/// Empty if the capture has no consensus messages.
fn consensus(analysis: &Analysis) -> String {
    let mut rows = vec![row(&["HotStuff", "messages", "bytes"])];
    let mut add = |name: &str, messages: Count, bytes| {
        if messages.0 > Some(0) {
            rows.push(row(&[name, &count(messages), &count(bytes)]));
        }
    };
    for (kind, messages) in &analysis.messages {
        add(kind, *messages, analysis.message_bytes[kind]);
    }
    let flow_names = [
        "F1, client to replicas",
        "F2, replicas to leader",
        "F3, leader to replicas",
        "F4, replicas to client",
        "other",
    ];
    for (flow, name) in analysis.consensus_flows.values().zip(flow_names) {
        add(name, flow.messages, flow.bytes);
    }
    if rows.len() == 1 {
        return String::new();
    }
    let mut text = format!("\n{}", output::table(&rows, 1));
    if let Some(times) = analysis.proposal_to_quorum_ms {
        let [p50, p99, max] = [times.p50, times.p99, times.max].map(|ms| figure(Some(ms)));
        let views = grouped(times.count);
        text += &format!(
            "\nproposal to quorum: p50 {p50}, p99 {p99}, max {max} ms, over {views} views\n"
        );
    }
    text
}
