//! `transport-lab analyze`.

use std::path::PathBuf;

use dissectors::{Analysis, Count, Flow};
use loss_experiments::LabError;

use crate::{
    Exit,
    output::{self, figure, grouped},
};

/// The busiest so many are shown; `--json` has all.
const MAX_FLOWS: usize = 40;

/// Sums up a capture's flows and consensus messages, by tshark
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
    output::show(json, &analysis, || {
        let (packets, bytes) = (grouped(analysis.packets), grouped(analysis.bytes));
        let duplicates = match analysis.duplicates {
            0 => String::new(),
            count => format!(", without {} duplicates", grouped(count)),
        };
        let head = format!(
            "{packets} packets and {bytes} bytes in {} s{duplicates}\n",
            figure(Some(analysis.duration_s))
        );
        [head, flows(&analysis.flows)]
            .into_iter()
            .chain(consensus(&analysis))
            .collect::<Vec<_>>()
            .join("\n")
    })?;
    Ok(Exit::DONE)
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
    let cells = |flow: &&Flow| {
        let sizes = [flow.packets, flow.bytes].map(grouped);
        let counts = [flow.dropped, flow.retransmissions].map(count);
        let gap = flow.retransmission_gap_ms;
        let figures = [
            gap.map(|it| it.p50),
            gap.map(|it| it.max),
            flow.payload_efficiency.map(|it| 100.0 * it),
        ];
        let names =
            [&flow.protocol, &flow.from, &flow.to].map(|name| name.escape_debug().to_string());
        [&names[..], &sizes, &counts, &figures.map(figure)].concat()
    };
    let heading = [
        "protocol",
        "from",
        "to",
        "packets",
        "bytes",
        "dropped",
        "resent",
        "gap p50 ms",
        "gap max ms",
        "payload %",
    ];
    let rows: Vec<_> = [heading.map(String::from).into()]
        .into_iter()
        .chain(shown.iter().map(cells))
        .collect();
    let more = (all.len() > shown.len())
        .then(|| format!("and {} smaller flows in --json\n", all.len() - shown.len()));
    output::table(&rows, 3) + &more.unwrap_or_default()
}

fn consensus(analysis: &Analysis) -> Option<String> {
    let row = |name: &str, messages: Count, bytes| {
        (messages.0? > 0).then(|| vec![name.to_owned(), count(messages), count(bytes)])
    };
    let kinds = analysis
        .messages
        .iter()
        .filter_map(|(name, count)| row(name, *count, analysis.message_bytes[name]));
    let meanings = [
        "F1, client to replicas",
        "F2, replicas to leader",
        "F3, leader to replicas",
        "F4, replicas to client",
        "other",
    ];
    let flows = analysis
        .consensus_flows
        .values()
        .zip(meanings)
        .filter_map(|(it, name)| row(name, it.messages, it.bytes));
    let rows: Vec<_> = [["HotStuff", "messages", "bytes"].map(String::from).into()]
        .into_iter()
        .chain(kinds)
        .chain(flows)
        .collect();
    let quorum = analysis.proposal_to_quorum_ms.map(|it| {
        let [p50, p99, max] = [it.p50, it.p99, it.max].map(|ms| figure(Some(ms)));
        format!(
            "\nproposal to quorum: p50 {p50}, p99 {p99}, max {max} ms, over {} views\n",
            grouped(it.count)
        )
    });
    (rows.len() > 1).then(|| output::table(&rows, 1) + &quorum.unwrap_or_default())
}
