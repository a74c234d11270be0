//! The measured time of a trace in Chrome's Trace Event Format, which Perfetto opens. Each node is a
//! process, with a thread for each of its links.

use std::{
    fs::File,
    io::{self, BufWriter, ErrorKind, Read, Write},
    path::Path,
};

use serde_json::{Value, json};
use transports::monitor::Limit;

use super::{
    Stall,
    history::{History, Link},
    time::{Interval, clipped, length, micros},
};
use crate::{LabError, files};

/// Tells the lab's own file from one that must not be replaced.
const OPENING: &str = r#"{"otherData":{"generator":"transport-lab","format":1},"traceEvents":["#;
/// The process that holds the views. A node's is its host number and 2.
const RUN: u32 = 1;

/// `units` are the views or the rounds, as `unit` calls them.
pub(super) fn write(
    path: &Path,
    history: &History,
    (unit, units): (&str, &[(u64, Interval)]),
    stalls: &[Stall],
) -> Result<(), LabError> {
    if is_in_the_way(path) {
        let path = path.display();
        refuse!(
            "{path} was not written by `explain --perfetto`; move it away, or choose another name"
        );
    }
    let write = || {
        let draft = files::draft(path)?;
        let mut events = Events {
            out: BufWriter::new(draft.as_file()),
            count: 0,
            measured: 0..history.end,
        };
        events.out.write_all(OPENING.as_bytes())?;
        events.name(RUN, None, "run")?;
        for (number, during) in units {
            events.overlapping(RUN, unit, &format!("{unit} {number}"), during, &Value::Null)?;
        }
        for stall in stalls {
            let start = micros(stall.start_s);
            let during = start..start + micros(stall.duration_ms / 1e3);
            events.overlapping(
                RUN,
                "stall",
                &format!("stall: {}", stall.cause),
                &during,
                &json!(stall),
            )?;
        }
        events.of_nodes(history)?;
        events.finish()?;
        draft.persist(path)?;
        Ok(())
    };
    write().map_err(|error| files::cannot_write(path, &error))
}

fn is_in_the_way(path: &Path) -> bool {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        Ok(metadata) if metadata.is_file() => {
            let mut opening = [0; OPENING.len()];
            let read = File::open(path).and_then(|mut file| file.read_exact(&mut opening));
            metadata.len() > 0 && (read.is_err() || opening != OPENING.as_bytes())
        }
        _ => true,
    }
}

fn id_of(host: u16) -> u32 {
    u32::from(host) + 2
}

struct Events<W> {
    out: W,
    count: u64,
    measured: Interval,
}

impl<W: Write> Events<W> {
    fn add(&mut self, event: &Value) -> io::Result<()> {
        let separator = if self.count == 0 { "" } else { "," };
        self.count += 1;
        write!(self.out, "{separator}\n{event}")
    }

    fn finish(mut self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n")?;
        self.out.flush()
    }

    /// Adds an event that has a time, if that is measured.
    fn add_at(&mut self, at: i64, mut event: Value) -> io::Result<()> {
        if !self.measured.contains(&at) {
            return Ok(());
        }
        event["ts"] = at.into();
        self.add(&event)
    }

    fn name(&mut self, pid: u32, tid: Option<u32>, name: &str) -> io::Result<()> {
        let what = tid.map_or("process_name", |_| "thread_name");
        let tid = tid.unwrap_or(pid);
        self.add(&json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}}))
    }

    /// A slice that may overlap others of its `track`.
    fn overlapping(
        &mut self,
        pid: u32,
        track: &str,
        name: &str,
        during: &Interval,
        args: &Value,
    ) -> io::Result<()> {
        if !self.measured.contains(&during.start) {
            return Ok(());
        }
        let id = self.count;
        // Perfetto makes a track of each name, so that is the track's, and the slice's own is a detail.
        let args = json!({"what": name, "details": args});
        for (phase, at) in [("b", during.start), ("e", during.end)] {
            let event = json!({"ph": phase, "cat": "lab", "name": track, "id2": {"local": id}, "pid": pid, "tid": pid, "ts": at, "args": args});
            self.add(&event)?;
        }
        Ok(())
    }

    fn slices(&mut self, (pid, tid): (u32, u32), name: &str, spans: &[Interval]) -> io::Result<()> {
        for span in clipped(spans, self.measured.clone()) {
            let slice =
                json!({"ph": "X", "name": name, "pid": pid, "tid": tid, "dur": length(&span)});
            self.add_at(span.start, slice)?;
        }
        Ok(())
    }

    fn of_nodes(&mut self, history: &History) -> io::Result<()> {
        for (node, host) in history.nodes.iter().zip(0..) {
            let pid = id_of(host);
            self.name(pid, None, &history.name(host).to_string())?;
            for (name, spans) in [
                ("busy", &node.busy),
                ("paused", &node.paused),
                ("down", &node.down),
            ] {
                self.slices((pid, pid), name, spans)?;
            }
        }
        for (&ends, link) in &history.links {
            self.of_link(history, ends, link)?;
        }
        Ok(())
    }

    fn of_link(
        &mut self,
        history: &History,
        (from, to): (u16, u16),
        link: &Link,
    ) -> io::Result<()> {
        let pid = id_of(from);
        // Threads have ids of their own across all processes.
        let tid = pid << 16 | id_of(to);
        let name = history.link_name((from, to));
        self.name(pid, Some(tid), &name)?;
        for message in &link.messages {
            let track = format!("{} {name}", history.kind_name(message.kind));
            let during = message.sent..message.received.unwrap_or(message.sent);
            let args = json!({"arrived": message.received.is_some()});
            self.overlapping(pid, &track, &history.view_name(message), &during, &args)?;
        }
        for limit in Limit::ALL {
            self.slices(
                (pid, tid),
                limit.as_str(),
                link.limited[*limit as usize].as_slice(),
            )?;
        }
        let instant = |name: &str, args| json!({"ph": "i", "s": "t", "name": name, "pid": pid, "tid": tid, "args": args});
        for drop in &link.drops {
            self.add_at(
                drop.at,
                instant(drop.kind.as_str(), json!({"frame": drop.frame})),
            )?;
        }
        for (at, how) in &link.recoveries {
            self.add_at(*at, instant(how.as_str(), json!({})))?;
        }
        for (gauge, unit, readings) in [
            ("cwnd", "bytes", &link.cwnd),
            ("in flight", "bytes", &link.in_flight),
            ("rtt", "µs", &link.rtt),
        ] {
            for (at, value) in readings {
                let counter = json!({"ph": "C", "name": format!("{gauge} {name}"), "pid": pid, "args": {unit: value}});
                self.add_at(*at, counter)?;
            }
        }
        Ok(())
    }
}
