//! What the corner, the titles and the notes of a matrix say about its cells.

use std::{collections::BTreeSet, time::Duration};

use super::number::is_number;
use crate::{Span, units::time_unit};

/// Words that name the quantity, so that a unit may follow: `RTT s`, `rtt_us`, `ping(s)`.
const QUANTITIES: &[&str] = &[
    "rtt",
    "rtts",
    "owd",
    "latency",
    "latencies",
    "delay",
    "delays",
    "ping",
    "trip",
    "trips",
    "way",
    "time",
    "times",
    "median",
    "mean",
    "avg",
    "average",
    "min",
    "max",
    "p50",
    "p90",
    "p95",
    "p99",
    "unit",
    "units",
];

/// Words with which a note speaks of something other than the cells.
const DERIVATIONS: &[&str] = &[
    "half", "halve", "twice", "double", "divide", "multiply", "not", "interval", "duration",
    "timeout",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::network) enum Path {
    RoundTrip,
    OneWay,
}

pub(super) struct Heading {
    /// The unit of a bare number.
    pub unit: Duration,
    /// `None` if the texts do not say.
    pub path: Option<Path>,
}

struct Word<'a> {
    before: &'a str,
    text: &'a str,
    after: &'a str,
    is_last: bool,
}

impl Heading {
    /// Milliseconds, unless the texts say otherwise.
    pub fn read(corner: &str, titles: &[String], notes: &[String]) -> Result<Self, String> {
        let unit = stated(units, corner, titles, notes).map_err(|[one, other]| {
            let name = |unit| Span(unit).to_string().replace('1', "");
            format!(
                "the corner, titles and notes give the unit as both {} and {}; leave one, as in \
                 \"RTT (ms)\"",
                name(one),
                name(other)
            )
        })?;
        let mut texts = titles.iter().map(String::as_str).chain([corner]);
        if let (None, Some(symbol)) = (unit, texts.find_map(unclear_unit)) {
            return Err(format!(
                "{symbol:?} may be a unit, but is none that is known; write (s), (ms) or (us) in \
                 the corner"
            ));
        }
        let path = stated(paths, corner, titles, notes).map_err(|_| {
            "the corner, titles and notes speak of both round trips and one-way delays; leave \
             one, as in \"RTT (ms)\" or \"one-way (ms)\""
        })?;
        Ok(Self {
            unit: unit.unwrap_or(Duration::from_millis(1)),
            path,
        })
    }
}

/// The one thing that `find` finds, or two that contradict each other. The corner picks among
/// what the titles mention. Notes may be about anything, and count only if neither says anything.
fn stated<T: Ord + Copy>(
    find: fn(&str) -> BTreeSet<T>,
    corner: &str,
    titles: &[String],
    notes: &[String],
) -> Result<Option<T>, [T; 2]> {
    let find_all =
        |texts: &[String]| -> BTreeSet<T> { texts.iter().flat_map(|t| find(t)).collect() };
    let in_titles = find_all(titles);
    let mut found = find(corner);
    if found.is_disjoint(&in_titles) {
        found.extend(in_titles);
    }
    if found.is_empty() {
        let about_cells = notes.iter().filter(|note| !is_about_another_quantity(note));
        found.extend(about_cells.flat_map(|note| find(note)));
    }
    match Vec::from_iter(found)[..] {
        [] => Ok(None),
        [one] => Ok(Some(one)),
        [one, other, ..] => Err([one, other]),
    }
}

/// As in `one-way delay is half of these`, or `ping interval in seconds`.
fn is_about_another_quantity(note: &str) -> bool {
    let note = note.to_lowercase();
    words(&note)
        .iter()
        .any(|word| DERIVATIONS.contains(&word.text))
}

fn paths(text: &str) -> BTreeSet<Path> {
    let text = text.to_lowercase().replace(" / ", "/");
    let text = text.replace("rtt/2", "owd");
    let words: Vec<_> = words(&text).iter().map(|word| word.text).collect();
    let mut text = format!(" {} ", words.join(" "));
    for (phrase, meaning) in [
        (" round trips ", " rtt "),
        (" round trip ", " rtt "),
        (" roundtrip ", " rtt "),
        (" rtts ", " rtt "),
        (" two way ", " rtt "),
        (" half of ", " half "),
        (" half the ", " half "),
        (" half rtt ", " owd "),
        (" one way ", " owd "),
        (" 1 way ", " owd "),
        (" oneway ", " owd "),
    ] {
        text = text.replace(phrase, meaning);
    }
    let mut paths = BTreeSet::new();
    if text.contains(" rtt ") {
        paths.insert(Path::RoundTrip);
    }
    if text.contains(" owd ") {
        paths.insert(Path::OneWay);
    }
    paths
}

/// The units that `text` gives for the cells.
fn units(text: &str) -> BTreeSet<Duration> {
    let words = words(text);
    let is_quantity = |word: &Word| QUANTITIES.contains(&word.text.to_lowercase().as_str());
    let ends_in_number = words.last().is_some_and(|word| is_number(word.text));
    if ends_in_number && !words.iter().any(is_quantity) {
        // Some setting of the measurement, such as `Duration (s): 60`.
        return BTreeSet::new();
    }
    let is_alone = words.iter().all(|word| word.text == words[0].text);
    let mut units = BTreeSet::new();
    let mut previous = String::new();
    for (index, word) in words.iter().enumerate() {
        // As in `seconds 10 to 70`.
        let next = words.get(index + 1);
        let is_counted = word.after == " " && next.is_some_and(|next| is_number(next.text));
        if let Some(unit) = word.unit() {
            if !is_counted && (is_alone || word.is_placed_as_unit(&previous)) {
                units.insert(unit);
            }
        }
        previous = word.text.to_lowercase();
    }
    units
}

/// A symbol in a unit's place that cannot be `ms`: another script's second, a `µs` in the wrong
/// code page, or `US`, which may as well be the country.
fn unclear_unit(text: &str) -> Option<&str> {
    let is_unclear = |pair: &&[Word]| {
        let previous = pair[0].text.to_lowercase();
        let follows_quantity = QUANTITIES.contains(&previous.as_str());
        let word = &pair[1];
        let symbol = word.text.trim_end_matches('s');
        let is_foreign = symbol.chars().count() == 1 && !symbol.is_ascii();
        let ends_phrase = word.is_last || word.after.starts_with([')', ']']);
        if word.text == "US" {
            ends_phrase && follows_quantity
        } else {
            ends_phrase && is_foreign && (follows_quantity || previous == "in")
        }
    };
    let words = words(text);
    words.windows(2).find(is_unclear).map(|pair| pair[1].text)
}

impl Word<'_> {
    /// Not the minimum, a country, a second run, or a part of `us-east-1` or `Oslo's`.
    fn unit(&self) -> Option<Duration> {
        let is_other_word =
            ["US", "NS"].contains(&self.text) || self.text.eq_ignore_ascii_case("second");
        let is_part = (!self.is_last && ["-", ".", "_"].contains(&self.after))
            || ["'", "’", "."].contains(&self.before);
        if is_other_word || is_part {
            return None;
        }
        time_unit(self.text).filter(|unit| *unit <= Duration::from_secs(1))
    }

    /// As in `RTT (s)`, `rtt_us` and `in seconds`, but not `for 60 s`, `site(s)` or `eu, us`.
    fn is_placed_as_unit(&self, previous: &str) -> bool {
        let is_plural = self.before == "(" && self.text == "s" && !previous.is_empty();
        let opens_bracket = self.before.ends_with(['(', '[']) && !is_plural;
        let closes_bracket = self.after.starts_with([')', ']']);
        if previous == "in" || (opens_bracket && closes_bracket) {
            return true;
        }
        let follows_quantity = QUANTITIES.contains(&previous);
        let follows_number = previous.parse::<f64>().is_ok();
        let follows_mark = self.before.contains([',', ':']) && !follows_number;
        let is_set_off = follows_quantity || follows_mark || opens_bracket;
        let ends_phrase = self.is_last || self.after.starts_with([')', ']', ',', ';', ':']);
        match self.text {
            "us" | "ns" => follows_quantity && ends_phrase,
            "s" | "S" => is_set_off && ends_phrase,
            _ => is_set_off || previous.is_empty() || previous == "are",
        }
    }
}

fn words(text: &str) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    let (mut before, mut rest) = split_while(text, |c| !c.is_alphanumeric());
    while !rest.is_empty() {
        let (text, after_word) = split_while(rest, char::is_alphanumeric);
        let (after, next) = split_while(after_word, |c| !c.is_alphanumeric());
        words.push(Word {
            before,
            text,
            after,
            is_last: next.is_empty(),
        });
        before = after;
        rest = next;
    }
    words
}

fn split_while(text: &str, belongs: fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}
