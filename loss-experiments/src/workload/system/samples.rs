//! The file that a client writes: `start_s,latency_ms`, with a row for each request.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    ops::Range,
    path::Path,
    time::Duration,
};

use csv::{ByteRecord, ReaderBuilder, Terminator, Trim};

use crate::{
    netlab::{LatencyRecorder, RequestReadings},
    numbers::counted,
};

const COLUMNS: [&str; 2] = ["start_s", "latency_ms"];
/// About fifty million requests, which take three times as much memory.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// A client's requests in the measured time.
#[derive(Default)]
pub(super) struct Tally {
    pub latencies: LatencyRecorder,
    pub failed: u64,
    /// The longest that no request completed while one was due.
    pub longest_gap: Duration,
    /// When the last request of the whole file began or completed.
    pub last_activity: Duration,
    /// Those that completed after the end.
    late: u64,
    /// The age of the oldest request that was still due at the end.
    oldest_unfinished: Duration,
    silence: Duration,
}

/// Times count from the client's start.
#[derive(Clone, Copy)]
struct Request {
    start: Duration,
    /// `None` if it failed.
    latency: Option<Duration>,
}

impl Request {
    fn end(self) -> Option<Duration> {
        Some(self.start + self.latency?)
    }
}

/// Gives `on_completion` the end and the latency of each request that completed in the `measured`
/// time, in that order. No time in the file may be after `latest`.
pub(super) fn read(
    path: &Path,
    measured: Range<Duration>,
    latest: Duration,
    on_completion: impl FnMut(Duration, Duration),
) -> Result<Tally, String> {
    let name = path.display();
    let file = match File::open(path) {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Err("its command exited without writing LAB_SAMPLES".to_owned());
        }
        Err(error) => return Err(format!("{name}: {error}")),
    };
    if file.metadata().is_ok_and(|it| it.len() > MAX_FILE_BYTES) {
        return Err(format!("{name} is larger than the limit of 1GiB"));
    }
    let requests = parse(file, latest).map_err(|(line, why)| format!("{name}, line {line}: {why}"));
    Ok(Tally::of(requests?, measured, on_completion))
}

/// An error comes with its line.
fn parse(file: impl Read, latest: Duration) -> Result<Vec<Request>, (u64, String)> {
    let mut csv = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .terminator(Terminator::Any(b'\n'))
        .from_reader(file.chain(&b"\n"[..]));
    let mut header = None;
    let mut requests = Vec::new();
    let mut row = ByteRecord::new();
    loop {
        match csv.read_byte_record(&mut row) {
            Ok(true) if row.as_slice().is_empty() => continue,
            Ok(true) => {}
            Ok(false) => break,
            Err(error) => return Err((csv.position().line(), error.to_string())),
        }
        // The reader is past the row's line end, since the file is given one at its end.
        let line = csv.position().line() - 1;
        match header {
            None => header = Some(Header::of(&row).map_err(|why| (line, why))?),
            Some(header) => {
                requests.push(request(&row, header, latest).map_err(|why| (line, why))?);
            }
        }
    }
    match header {
        None => Err((1, "the samples are empty".to_owned())),
        Some(_) if requests.is_empty() => {
            Err((2, "the samples are empty, but for their header".to_owned()))
        }
        Some(_) => Ok(requests),
    }
}

#[derive(Clone, Copy)]
struct Header {
    cells: usize,
    /// The place of each of [`COLUMNS`].
    columns: [usize; 2],
}

impl Header {
    fn of(row: &ByteRecord) -> Result<Self, String> {
        let find = |name: &str| {
            let mut cells = row.iter();
            cells.position(|cell| cell.eq_ignore_ascii_case(name.as_bytes()))
        };
        match COLUMNS.map(find) {
            [Some(start), Some(latency)] => Ok(Self {
                cells: row.len(),
                columns: [start, latency],
            }),
            _ => Err(format!("expected the header {}", COLUMNS.join(","))),
        }
    }
}

fn request(row: &ByteRecord, header: Header, latest: Duration) -> Result<Request, String> {
    // A decimal comma would otherwise cut a number short.
    if row.len() != header.cells {
        let found = counted(row.len(), "cell");
        return Err(format!(
            "the row has {found}, and the header {}",
            header.cells
        ));
    }
    let [start, latency] = header.columns.map(|column| &row[column]);
    let request = Request {
        start: time(start, "start_s", 1.0)?,
        latency: match latency {
            [] => None,
            text => Some(time(text, "latency_ms", 1e-3)?),
        },
    };
    let end = request.end().unwrap_or(request.start);
    if end > latest {
        return Err(format!(
            "this request ends {:.1} s after the client began, when the run was over; start_s \
             counts seconds from then, and latency_ms is in milliseconds",
            end.as_secs_f64()
        ));
    }
    Ok(request)
}

fn time(cell: &[u8], column: &str, unit_s: f64) -> Result<Duration, String> {
    let text = String::from_utf8_lossy(cell);
    let number = text.parse::<f64>().ok();
    match number.filter(|number| (0.0..1e18).contains(number)) {
        Some(number) => Ok(Duration::from_secs_f64(number * unit_s)),
        None => Err(format!(
            "{column} must be a number that is not negative, not {:?}",
            String::from_iter(text.chars().take(40))
        )),
    }
}

impl Tally {
    fn of(
        mut requests: Vec<Request>,
        measured: Range<Duration>,
        mut on_completion: impl FnMut(Duration, Duration),
    ) -> Self {
        let mut tally = Self::default();
        let mut answers = Vec::new();
        for request in &requests {
            let activity = request.end().unwrap_or(request.start);
            tally.last_activity = tally.last_activity.max(activity);
            match request.end() {
                Some(end) if end < measured.end => answers.push((end, end - request.start)),
                Some(_) => tally.late += u64::from(request.start < measured.end),
                None => tally.failed += u64::from(measured.contains(&request.start)),
            }
        }
        answers.sort_unstable();
        for &(end, latency) in answers.iter().filter(|(end, _)| measured.contains(end)) {
            tally.latencies.record(end - measured.start, latency);
            on_completion(end, latency);
        }

        requests.sort_unstable_by_key(|request| request.start);
        let mut unanswered = requests.iter().peekable();
        let mut last_answer = Duration::ZERO;
        for next in answers.iter().map(|(end, _)| *end).chain([measured.end]) {
            // When a request that failed was given up is not known, so it is due until the next answer.
            let is_over = |it: &&Request| it.end().unwrap_or(it.start) <= last_answer;
            while unanswered.next_if(is_over).is_some() {}
            let waited = unanswered.peek().map_or(next, |oldest| oldest.start);
            let gap = next.saturating_sub(waited.max(last_answer).max(measured.start));
            tally.longest_gap = tally.longest_gap.max(gap);
            tally.oldest_unfinished = next.saturating_sub(waited);
            tally.silence = next.saturating_sub(last_answer);
            last_answer = next;
        }
        tally
    }

    /// A client that waits for an answer until its end may write no row for that request.
    pub fn add_unanswered(&mut self, measured: &Range<Duration>) {
        let waited = measured.end.saturating_sub(self.last_activity);
        self.late += 1;
        self.oldest_unfinished = self.oldest_unfinished.max(waited);
        self.longest_gap = self
            .longest_gap
            .max(waited.min(measured.end - measured.start));
    }

    pub fn readings(&self) -> RequestReadings {
        RequestReadings {
            completed: self.latencies.count(),
            unfinished: self.failed + self.late,
            oldest_unfinished: self.oldest_unfinished,
            silence: self.silence,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LATEST: Duration = Duration::from_secs(20);

    /// With a second of warm-up, and four to measure.
    fn tally(text: &str) -> Tally {
        let measured = Duration::from_secs(1)..Duration::from_secs(5);
        Tally::of(parse(text.as_bytes(), LATEST).unwrap(), measured, |_, _| {})
    }

    #[test]
    fn a_request_counts_where_it_completes() {
        let tally = tally(
            "start_s,latency_ms\n0.1,10\n0.2,\n0.9,200\n2,\n2.25,1250\n4.5,1000\n5.1,1\n4,10\n",
        );
        assert_eq!(tally.latencies.per_second(), [1, 0, 1, 1]);
        assert_eq!((tally.failed, tally.late), (1, 1));
        // From the request that failed at 2 s to the answer at 3.5 s.
        assert_eq!(tally.longest_gap, Duration::from_millis(1_500));
        assert_eq!(tally.oldest_unfinished, Duration::from_millis(500));
        assert_eq!(tally.silence, Duration::from_millis(990));
    }

    #[test]
    fn a_client_that_asks_for_nothing_has_no_gap() {
        let tally = tally("start_s,latency_ms\n1.5,250\n4.5,125\n");
        assert_eq!(tally.longest_gap, Duration::from_millis(250));
        assert_eq!(tally.oldest_unfinished, Duration::ZERO);
    }

    #[test]
    fn a_file_as_programs_write_it_reads_like_a_clean_one() {
        let tally = tally(
            "\u{feff}\"Latency_ms\",id, start_s\r\n\r\n\"2.5e1\",7, 1.5 \r\n,8,2\r\n  \r\n25,9,3",
        );
        assert_eq!((tally.latencies.count(), tally.failed), (2, 1));
        assert_eq!(tally.latencies.mean_ms(), Some(25.0));
    }

    #[test]
    fn a_bad_row_is_named_by_its_line() {
        for (rows, line, cause) in [
            ("", 2, "empty"),
            ("1,2\n1;2\n", 3, "1 cell,"),
            ("1,2\n\n\n1,fast\n", 5, "latency_ms must be a number"),
            ("1,2\r\n\r\n1,NaN\r\n", 4, "not \"NaN\""),
            ("1,-2\n", 2, "not negative"),
            (",2\n", 2, "start_s must be"),
            ("1,2,5\n", 2, "3 cells"),
            ("1767225600.5,2\n", 2, "after the client began"),
        ] {
            let text = format!("start_s,latency_ms\n{rows}");
            let (found, why) = parse(text.as_bytes(), LATEST).err().unwrap();
            assert!(
                found == line && why.contains(cause),
                "{rows:?}: {found} {why}"
            );
        }
        assert_eq!(parse(&b""[..], LATEST).err().unwrap().0, 1);
        assert!(
            parse(&b"1,2\n"[..], LATEST)
                .err()
                .unwrap()
                .1
                .contains("header")
        );
    }
}
