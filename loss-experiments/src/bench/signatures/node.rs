//! What a node spends beside its signatures.

use std::{
    net::{Ipv4Addr, UdpSocket},
    time::{Duration, Instant},
};

use consensus_shim::{
    ClientId, ClientMessage, KeyPlan, Keys, Replica, ReplicaId, Request, Settings, SignatureScheme,
    wire::Wire,
};

use super::timing::{invalid, medians, timed};
use crate::{LabError, config::NodeCosts, numbers::round, workload::consensus::entropy};

/// Large enough that the block's signatures are a small part of its cost.
const BATCH: usize = 2_000;

/// A trial in which a committee of one commits a batch.
fn commit_trial(payload: usize) -> Result<impl FnMut() -> Duration, LabError> {
    let settings = Settings {
        batch: BATCH,
        payload,
        batch_wait: Duration::ZERO,
        ..Settings::new(1)
    };
    let keys = Keys::deal(KeyPlan::new(SignatureScheme::Ed25519, 1), entropy()?).remove(0);
    let signer = keys.into_signer().map_err(|_| invalid("keys"))?;
    let mut replica = Replica::new(ReplicaId(0), settings, signer);
    let mut requests = (0..).map(move |sequence| Request {
        client: ClientId(0),
        sequence,
        payload: vec![0; payload].into(),
    });
    Ok(move || {
        let batch = requests.by_ref().take(BATCH).map(ClientMessage::Request);
        let batch: Vec<_> = batch.map(|request| request.encode()).collect();
        let now = Instant::now();
        timed(|| {
            for request in batch {
                replica.handle_request(ClientId(0), request, now);
            }
            replica.tick(now);
            std::iter::from_fn(|| replica.poll_action()).count()
        })
    })
}

pub(super) fn measure(time: Duration) -> Result<NodeCosts, LabError> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    socket.connect(socket.local_addr()?)?;
    socket.set_read_timeout(Some(Duration::from_millis(10)))?;
    let mut datagram = [0; 1_472];
    let mut echo = || {
        socket.send(&datagram)?;
        socket.recv(&mut datagram)
    };
    echo()?;
    let [echo_us] = medians(time, [&mut || timed(&mut echo)]);
    let batches = medians(time, [&mut commit_trial(0)?, &mut commit_trial(1 << 10)?]);
    let [empty_us, full_us] = batches.map(|us| us / BATCH as f64);
    Ok(NodeCosts {
        packet_us: round(echo_us / 2.0),
        request_us: round(empty_us),
        kib_us: round((full_us - empty_us).max(0.0)),
    })
}
