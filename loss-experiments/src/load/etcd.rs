//! The few calls of etcd's gRPC API that the preset needs.

use std::{io, net::IpAddr, time::Duration};

use bytes::{BufMut, Bytes, BytesMut};
use h2::client::SendRequest;
use prost::Message;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::{
    open_loop::{Connection, connect},
    settings::Settings,
};

const PORT: u16 = 2379;
/// Puts go to so many keys in turn.
const KEYS: u64 = 1_000;
/// Before each gRPC message: whether it is compressed, and its length.
const FRAME_HEADER_BYTES: usize = 5;
const METRICS_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Message)]
struct Put {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

#[derive(Message)]
struct Status {
    #[prost(message, required, tag = "1")]
    header: Header,
    #[prost(uint64, tag = "4")]
    leader: u64,
}

#[derive(Message)]
struct Header {
    #[prost(uint64, tag = "2")]
    member_id: u64,
}

#[derive(Message)]
struct MoveLeader {
    #[prost(uint64, tag = "1")]
    target_id: u64,
}

#[derive(Clone)]
pub(super) struct Member(SendRequest<Bytes>);

impl Member {
    async fn call<R: Message + Default>(
        self,
        method: &str,
        message: impl Message,
    ) -> io::Result<R> {
        let mut frame = BytesMut::new();
        frame.put_u8(0);
        frame.put_u32(message.encoded_len() as u32);
        message.encode(&mut frame)?;
        let (trailers, answer) = self
            .exchange(method, frame.freeze())
            .await
            .map_err(io::Error::other)?;
        if trailers
            .get("grpc-status")
            .is_none_or(|status| status != "0")
        {
            let why = trailers.get("grpc-message");
            return Err(io::Error::other(format!("{method} failed: {why:?}")));
        }
        Ok(R::decode(
            answer.get(FRAME_HEADER_BYTES..).unwrap_or_default(),
        )?)
    }

    /// The answer's trailers and its body.
    async fn exchange(
        self,
        method: &str,
        frame: Bytes,
    ) -> Result<(http::HeaderMap, Vec<u8>), h2::Error> {
        let request = http::Request::post(format!("http://etcd/etcdserverpb.{method}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(())
            .expect("the method is a path");
        let (response, mut stream) = self.0.ready().await?.send_request(request, false)?;
        stream.send_data(frame, true)?;
        let (head, mut body) = response.await?.into_parts();
        let mut answer = Vec::new();
        while let Some(chunk) = body.data().await.transpose()? {
            body.flow_control().release_capacity(chunk.len())?;
            answer.extend(chunk);
        }
        // An error has only a head.
        Ok((body.trailers().await?.unwrap_or(head.headers), answer))
    }
}

impl Connection for Member {
    async fn open(replica: IpAddr) -> io::Result<(Self, impl Future<Output = ()> + 'static)> {
        let stream = TcpStream::connect((replica, PORT)).await?;
        stream.set_nodelay(true)?;
        let (sender, task) = h2::client::handshake(stream)
            .await
            .map_err(io::Error::other)?;
        Ok((Self(sender), async { drop(task.await) }))
    }

    async fn write(self, number: u64, value: Bytes) -> io::Result<()> {
        let key = format!("lab/{}", number % KEYS).into_bytes();
        self.call("KV/Put", Put { key, value }).await
    }
}

pub(super) async fn ready(settings: &Settings) -> io::Result<()> {
    let mut members = Vec::new();
    for replica in &settings.replicas {
        let member: Member = connect(*replica).await?;
        let status: Status = member.clone().call("Maintenance/Status", ()).await?;
        members.push((member, status));
    }
    let target_id = members[0].1.header.member_id;
    for (member, status) in &members {
        if status.leader == status.header.member_id && status.leader != target_id {
            let request = MoveLeader { target_id };
            member
                .clone()
                .call::<()>("Maintenance/MoveLeader", request)
                .await?;
        }
    }
    if members.iter().any(|(_, status)| status.leader != target_id) {
        return Err(io::Error::other("r0 does not lead yet"));
    }
    let (leader, _) = members.swap_remove(0);
    leader.write(0, settings.payload.clone()).await
}

/// Keeps what each member that answers says of itself, as `r0.metrics` and so on.
pub(super) async fn save_metrics(settings: &Settings) -> io::Result<()> {
    let fetch = |replica| tokio::task::spawn_local(timeout(METRICS_TIMEOUT, metrics(replica)));
    let fetches = Vec::from_iter(settings.replicas.iter().copied().map(fetch));
    for (index, fetch) in fetches.into_iter().enumerate() {
        if let Ok(Ok(text)) = fetch.await? {
            std::fs::write(settings.folder.join(format!("r{index}.metrics")), text)?;
        }
    }
    Ok(())
}

async fn metrics(replica: IpAddr) -> io::Result<String> {
    let mut stream = TcpStream::connect((replica, PORT)).await?;
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    let (_, body) = response.split_once("\r\n\r\n").unwrap_or_default();
    Ok(body.to_owned())
}
