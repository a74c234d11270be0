//! Reads the runner's orders on a thread of its own, which ends the process when the runner is gone.

use std::{io, process, sync::mpsc::channel, thread, time::Duration};

use tokio::sync::mpsc;

use super::control::Order;

/// A machine that dies closes no connection, so its silence has to tell.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

pub(super) fn read(is_remote: bool) -> mpsc::UnboundedReceiver<Order> {
    let ((orders, received), (signs_of_life, heard)) = (mpsc::unbounded_channel(), channel());
    thread::spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            let _ = signs_of_life.send(());
            match serde_json::from_str(&line) {
                Ok(order) => drop(orders.send(order)),
                Err(_) if line.is_empty() => {}
                Err(_) => break,
            }
        }
        process::exit(0);
    });
    if is_remote {
        thread::spawn(move || {
            while heard.recv_timeout(LONGEST_SILENCE).is_ok() {}
            process::exit(0);
        });
    }
    received
}
