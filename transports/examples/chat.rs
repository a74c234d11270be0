//! Three peers greet each other, securely. Try `cargo run -p transports --example chat quic`.
#![allow(clippy::print_stdout)]

use std::{error::Error, time::Duration};

use transports::{Config, Credentials, Event, PeerId, Protocol, Socket};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let protocol: Protocol = std::env::args()
        .nth(1)
        .as_deref()
        .unwrap_or("rudp")
        .parse()?;
    let ids = [0, 1, 2].map(PeerId);
    let sockets = ids.map(|_| Socket::bind(protocol, ([127, 0, 0, 1], 0).into()));
    let sockets = sockets.into_iter().collect::<Result<Vec<_>, _>>()?;
    let group: Vec<_> = ids
        .into_iter()
        .zip(sockets.iter().map(Socket::address))
        .collect();

    for ((id, socket), credentials) in ids.into_iter().zip(sockets).zip(Credentials::deal(ids)?) {
        let mut config = Config::new(id, group.clone());
        config.credentials = Some(credentials);
        let mut transport = socket.join(config)?;
        // The links are not up yet, so this waits in their queues.
        transport.broadcast(&format!("hello from {id}").into());
        tokio::spawn(async move {
            while let Ok(event) = transport.recv().await {
                if let Event::Message { message, .. } = event {
                    println!("{id} got {message:?}");
                }
            }
        });
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok(())
}
