//! What a node spends beside its signatures.

use std::{
    net::{Ipv4Addr, UdpSocket},
    time::{Duration, Instant},
};

use bytes::Bytes;
use consensus_shim::{
    ClientId, ClientMessage, KeyPlan, Keys, Replica, ReplicaId, Request, Settings, SignatureScheme,
    wire::Wire,
};
use serde::{Deserialize, Serialize};

use super::{
    broken,
    timing::{medians, timed},
};
use crate::{LabError, lab::entropy, result::round};

/// So many that the block's signatures are a small part of it.
const BATCH: u64 = 2_000;

/// In microseconds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeCosts {
    /// Half of sending a full datagram on loopback and receiving it.
    pub packet_us: f64,
    /// To read an empty request, order it, and reply.
    pub request_us: f64,
    /// What a KiB of payload adds to that.
    pub kib_us: f64,
}

/// Has a committee of one commit a batch each time.
fn committing(payload: usize) -> Result<impl FnMut() -> Duration, LabError> {
    let (mut settings, mut sequences) = (Settings::new(1), 0..);
    (settings.batch, settings.payload, settings.batch_wait) =
        (BATCH as usize, payload, Duration::ZERO);
    let keys = Keys::deal(KeyPlan::new(SignatureScheme::Ed25519, 1), entropy()?).remove(0);
    let mut replica = Replica::new(
        ReplicaId(0),
        settings,
        keys.into_signer().map_err(|_| broken("keys"))?,
    );
    let (client, payload) = (ClientId(0), Bytes::from(vec![0; payload]));
    Ok(move || {
        let request = |sequence| {
            ClientMessage::Request(Request {
                client,
                sequence,
                payload: payload.clone(),
            })
            .encode()
        };
        let (batch, now): (Vec<_>, _) = (
            sequences
                .by_ref()
                .take(BATCH as usize)
                .map(request)
                .collect(),
            Instant::now(),
        );
        timed(|| {
            batch
                .into_iter()
                .for_each(|request| replica.handle_request(client, request, now));
            replica.tick(now);
            std::iter::from_fn(|| replica.poll_action()).count()
        })
    })
}

pub(super) fn measure(time: Duration) -> Result<NodeCosts, LabError> {
    let (socket, mut datagram) = (UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?, [0; 1_472]);
    socket.connect(socket.local_addr()?)?;
    socket.set_read_timeout(Some(Duration::from_millis(10)))?;
    let mut echo = || {
        socket
            .send(&datagram)
            .and_then(|_| socket.recv(&mut datagram))
    };
    echo()?;
    let [both_ways] = medians(time, [&mut || timed(&mut echo)]);
    let [empty, full] =
        medians(time, [&mut committing(0)?, &mut committing(1 << 10)?]).map(|us| us / BATCH as f64);
    Ok(NodeCosts {
        packet_us: round(both_ways / 2.0),
        request_us: round(empty),
        kib_us: round((full - empty).max(0.0)),
    })
}
