//! Sends requests at a fixed rate, whether or not earlier ones are answered. A latency counts from
//! when its request was due, so that there is no coordinated omission.

use std::{
    cell::RefCell,
    fs::File,
    future::poll_fn,
    io::{self, BufWriter, Write},
    net::IpAddr,
    pin::pin,
    rc::Rc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::{JoinSet, spawn_local},
    time::{sleep, timeout},
};
use transports::Timer;

use super::settings::Settings;

/// A request that takes longer has failed.
pub(super) const TIMEOUT: Duration = Duration::from_secs(15);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(100);

/// A connection to one replica, which carries any number of requests at once. Clones share it.
pub(super) trait Connection: Clone + 'static {
    /// With the task that serves it, which ends when the connection does.
    async fn open(replica: IpAddr) -> io::Result<(Self, impl Future<Output = ()> + 'static)>;

    /// Returns once request `number` is committed.
    async fn write(self, number: u64, payload: Bytes) -> io::Result<()>;
}

/// Opens a connection for a few requests.
pub(super) async fn connect<C: Connection>(replica: IpAddr) -> io::Result<C> {
    let opened = C::open(replica).await;
    let (connection, task) = opened.map_err(|e| io::Error::other(format!("{replica}: {e}")))?;
    spawn_local(task);
    Ok(connection)
}

/// Holds the connection to a replica, while there is one.
type Slot<C> = Rc<RefCell<Option<C>>>;

async fn keep_connected<C: Connection>(replica: IpAddr, slot: Slot<C>) {
    loop {
        if let Ok(Ok((connection, task))) = timeout(TIMEOUT, C::open(replica)).await {
            slot.replace(Some(connection));
            task.await;
            slot.replace(None);
        }
        sleep(RECONNECT_INTERVAL).await;
    }
}

/// The first connection from slot number `first` on, as soon as there is one.
async fn next_connection<C: Connection>(slots: &[Slot<C>], first: usize) -> C {
    loop {
        let mut in_turn = slots.iter().cycle().skip(first).take(slots.len());
        if let Some(connection) = in_turn.find_map(|slot| slot.borrow().clone()) {
            return connection;
        }
        sleep(RECONNECT_INTERVAL / 10).await;
    }
}

/// Asks the replicas in turn, as their own client libraries do, and skips those that are down.
pub(super) async fn offer<C: Connection>(settings: &Settings) -> io::Result<()> {
    let start = Instant::now();
    let slots: Rc<[Slot<C>]> = settings.replicas.iter().map(|_| Slot::default()).collect();
    for (replica, slot) in settings.replicas.iter().zip(slots.iter()) {
        spawn_local(keep_connected(*replica, slot.clone()));
    }
    let mut samples = BufWriter::new(File::create(&settings.samples)?);
    writeln!(samples, "start_s,latency_ms")?;
    let mut timer = Timer::new()?;
    let mut requests = JoinSet::new();
    let mut terminate = signal(SignalKind::terminate())?;
    let mut terminated = pin!(terminate.recv());
    let mut number = 0;
    loop {
        let offset = Duration::from_secs_f64(number as f64 / settings.rate);
        let due = (offset < settings.duration).then(|| start + offset);
        if due.is_none() && requests.is_empty() {
            break;
        }
        tokio::select! {
            outcome = poll_fn(|cx| timer.poll_until(cx, due)) => {
                outcome?;
                let request = request(slots.clone(), number, settings.payload.clone());
                requests.spawn_local(async move {
                    let is_done = matches!(timeout(TIMEOUT, request).await, Ok(Ok(())));
                    (offset, is_done.then(|| start.elapsed() - offset))
                });
                number += 1;
            }
            Some(outcome) = requests.join_next() => {
                let (offset, latency) = outcome?;
                let millis = latency.map(|it| format!("{:.3}", it.as_secs_f64() * 1e3));
                writeln!(samples, "{:.6},{}", offset.as_secs_f64(), millis.unwrap_or_default())?;
            }
            _ = &mut terminated => {
                samples.flush()?;
                return Err(io::ErrorKind::Interrupted.into());
            }
        }
    }
    samples.flush()
}

async fn request<C: Connection>(
    slots: Rc<[Slot<C>]>,
    number: u64,
    payload: Bytes,
) -> io::Result<()> {
    let first = (number % slots.len() as u64) as usize;
    let connection = next_connection(&slots, first).await;
    connection.write(number, payload).await
}
