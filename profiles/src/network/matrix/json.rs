//! A table in JSON: `{from: {to: ms}}`, bare or under `data`.

use indexmap::IndexMap;
use serde::Deserialize;

use super::{Refusal, pairs::Pair};

/// In the order of the file, which is the order in which nodes are placed.
type Table = IndexMap<String, IndexMap<String, Option<Time>>>;

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "a time must be a number of milliseconds, or a text with its unit"
)]
enum Time {
    Millis(f64),
    Text(String),
}

#[derive(Deserialize)]
struct Wrapped {
    data: Table,
}

pub(super) fn pairs(json: &str) -> Result<Vec<Pair>, Refusal> {
    let table = json5::from_str(json).map(|wrapped: Wrapped| wrapped.data);
    let table: Table = table.or_else(|_| json5::from_str(json)).map_err(|error| {
        let cause =
            format!(r#"{error}; write JSON as {{"from": {{"to": ms}}}}, bare or under "data""#);
        (error.position().map_or(1, |at| at.line + 1), cause)
    })?;
    let mut pairs = Vec::new();
    for (from, times) in table {
        for (to, time) in times {
            let time = match time {
                None => continue,
                // With its unit, so that a point in it is never taken to mark thousands.
                Some(Time::Millis(millis)) => format!("{millis:.6}ms"),
                Some(Time::Text(text)) => text,
            };
            pairs.push(Pair {
                line: 1,
                from: from.clone(),
                to,
                time,
            });
        }
    }
    Ok(pairs)
}
