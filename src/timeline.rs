//! Draws a view or a round in text: a bar for each message, and a cross for each dropped packet.

use loss_experiments::explain::{TimedMessage, Timeline};

use crate::output::{counted, figure, table};

const COLUMNS: usize = 60;
const MAX_ROWS: usize = 16;

pub fn draw(timeline: &Timeline, unit: &str) -> String {
    let end = timeline.duration_ms;
    let transit = |it: &TimedMessage| it.received_ms.unwrap_or(f64::MAX).min(end) - it.sent_ms;
    let mut shown = Vec::from_iter(&timeline.messages);
    shown.sort_by(|a, b| transit(b).total_cmp(&transit(a)));
    shown.truncate(MAX_ROWS);
    shown.sort_by(|a, b| a.sent_ms.total_cmp(&b.sent_ms));

    let row = |message: &&TimedMessage| {
        let arrival = match message.received_ms {
            Some(ms) => format!("at {} ms", figure(Some(ms))),
            None => "never".to_owned(),
        };
        let name = message.message.replace(char::is_control, " ");
        vec![message.link.clone(), name, bar(timeline, message), arrival]
    };
    let mut text = format!(
        "The slowest {unit}, number {}, began at {:.3} s and took {} ms (x is a dropped packet):\n\n{}",
        timeline.view,
        timeline.start_s,
        figure(Some(end)),
        table(&Vec::from_iter(shown.iter().map(row)), 3)
    );
    if let hidden @ 1.. = timeline.messages.len() - shown.len() {
        text += &format!("and {} in --json\n", counted(hidden, "quicker message"));
    }
    text
}

fn bar(timeline: &Timeline, message: &TimedMessage) -> String {
    let share = |ms: f64| (ms / timeline.duration_ms.max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);
    let column = |ms: f64| (share(ms) * (COLUMNS - 1) as f64).round() as usize;
    let arrival = message.received_ms.filter(|ms| *ms <= timeline.duration_ms);
    let in_flight = message.sent_ms..arrival.unwrap_or(timeline.duration_ms).max(message.sent_ms);
    let mut cells = [' '; COLUMNS];
    cells[column(in_flight.start)..=column(in_flight.end)].fill('-');
    if arrival.is_some() {
        cells[column(in_flight.end)] = '>';
    }
    let drops = timeline.drops.iter().filter(|it| it.link == message.link);
    for drop in drops.filter(|it| in_flight.contains(&it.at_ms)) {
        cells[column(drop.at_ms)] = 'x';
    }
    format!("|{}|", String::from_iter(cells))
}
