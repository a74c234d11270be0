//! The part of the NATS protocol that the preset needs: requests, and JetStream's API on top of them.

use std::{cell::RefCell, collections::BTreeMap, io, net::IpAddr, rc::Rc};

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{
        TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{
    open_loop::{Connection, TIMEOUT, connect},
    settings::Settings,
};

const PORT: u16 = 4222;
const STREAM: &str = "lab";
/// JetStream's limit.
const MAX_REPLICAS: usize = 5;
/// Without a leader, a request then fails at once, and does not wait for its timeout.
const CONNECT: &str = r#"CONNECT {"verbose":false,"headers":true,"no_responders":true}"#;

#[derive(Clone)]
pub(super) struct Server {
    /// The subject under which this connection gets its answers.
    inbox: Rc<str>,
    output: mpsc::UnboundedSender<Vec<u8>>,
    requests: Rc<RefCell<Requests>>,
}

#[derive(Default)]
struct Requests {
    count: u64,
    /// By the subject of the answer.
    waiting: BTreeMap<String, oneshot::Sender<Vec<u8>>>,
}

impl Server {
    async fn request(&self, subject: &str, payload: &[u8]) -> io::Result<Value> {
        let (sender, answer) = oneshot::channel();
        let reply_to = {
            let mut requests = self.requests.borrow_mut();
            requests.count += 1;
            let reply_to = format!("{}.{}", self.inbox, requests.count);
            requests.waiting.insert(reply_to.clone(), sender);
            reply_to
        };
        let head = format!("PUB {subject} {reply_to} {}\r\n", payload.len());
        self.send([head.as_bytes(), payload, b"\r\n"].concat())?;
        let answer = answer.await.map_err(io::Error::other)?;
        match serde_json::from_slice::<Value>(&answer) {
            Ok(answer) if answer.get("error").is_none() => Ok(answer),
            _ => {
                let answer = String::from_utf8_lossy(&answer);
                Err(io::Error::other(format!("{subject}: {}", answer.trim())))
            }
        }
    }

    fn send(&self, bytes: Vec<u8>) -> io::Result<()> {
        self.output
            .send(bytes)
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    async fn read(&self, input: OwnedReadHalf) -> io::Result<()> {
        let mut input = BufReader::new(input);
        let mut line = String::new();
        while input.read_line(&mut line).await? > 0 {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["PING"] => self.send(b"PONG\r\n".to_vec())?,
                ["MSG" | "HMSG", subject, .., length] => {
                    let length: usize = length.parse().map_err(io::Error::other)?;
                    let mut message = vec![0; length + "\r\n".len()];
                    input.read_exact(&mut message).await?;
                    if let Some(request) = self.requests.borrow_mut().waiting.remove(subject) {
                        // It may have timed out.
                        let _ = request.send(message);
                    }
                }
                _ => {}
            }
            line.clear();
        }
        Ok(())
    }
}

async fn write(
    mut output: OwnedWriteHalf,
    mut queue: mpsc::UnboundedReceiver<Vec<u8>>,
) -> io::Result<()> {
    while let Some(bytes) = queue.recv().await {
        output.write_all(&bytes).await?;
    }
    Ok(())
}

impl Connection for Server {
    async fn open(replica: IpAddr) -> io::Result<(Self, impl Future<Output = ()> + 'static)> {
        let stream = TcpStream::connect((replica, PORT)).await?;
        stream.set_nodelay(true)?;
        let (input, output) = stream.into_split();
        let (sender, queue) = mpsc::unbounded_channel();
        let id = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        let server = Self {
            inbox: format!("_INBOX.{id:x}").into(),
            output: sender,
            requests: Rc::default(),
        };
        server.send(format!("{CONNECT}\r\nSUB {}.* 1\r\n", server.inbox).into_bytes())?;
        let own = server.clone();
        let task = async move {
            tokio::select! {
                _ = own.read(input) => {}
                _ = write(output, queue) => {}
            }
            own.requests.borrow_mut().waiting.clear();
        };
        Ok((server, task))
    }

    async fn write(self, _: u64, payload: Bytes) -> io::Result<()> {
        self.request(STREAM, &payload).await.map(drop)
    }
}

pub(super) async fn ready(settings: &Settings) -> io::Result<()> {
    let first: Server = connect(settings.replicas[0]).await?;
    // Until it has a leader, JetStream drops requests in silence.
    let api = async |call: &str, body: Value| {
        let subject = format!("$JS.API.STREAM.{call}.{STREAM}");
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        timeout(TIMEOUT / 5, first.request(&subject, body.as_bytes())).await?
    };
    let replicas = settings.replicas.len().min(MAX_REPLICAS);
    let stream = json!({"name": STREAM, "subjects": [STREAM], "num_replicas": replicas});
    api("CREATE", stream).await?;
    let cluster = api("INFO", Value::Null).await?["cluster"].take();
    let followers = cluster["replicas"].as_array().cloned().unwrap_or_default();
    if followers.iter().any(|it| it["current"] != true) {
        return Err(io::Error::other("a replica has yet to catch up"));
    }
    if followers.iter().any(|it| it["name"] == "r0") {
        api("LEADER.STEPDOWN", Value::Null).await?;
        return Err(io::Error::other("r0 does not lead yet"));
    }
    for replica in &settings.replicas {
        let server: Server = connect(*replica).await?;
        timeout(TIMEOUT / 5, server.write(0, settings.payload.clone())).await??;
    }
    Ok(())
}
