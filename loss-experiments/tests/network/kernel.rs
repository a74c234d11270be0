//! The project's SCTP against the kernel's, which carries it in UDP too when asked.

use std::{
    fs,
    io::{Read, Write},
    net::SocketAddr,
};

use loss_experiments::network::Port;
use socket2::{Domain, Protocol, Socket, Type};
use transports::{Event, PeerId, sctp::SCTP_PORT};

use crate::{
    TIMEOUT,
    group::{Group, conditions},
    peer::message,
    with_privileges,
};

#[test]
#[ignore = "needs the kernel's SCTP: make test-full"]
fn sctp_exchanges_messages_with_the_kernels_under_loss() {
    with_privileges(|| {
        let group = Group::new("sctp");
        group.visit(1);
        let socket = || Socket::new(Domain::IPV4, Type::STREAM, Some(Protocol::SCTP)).unwrap();
        // The first socket loads the module, and later ones take the settings of their time.
        drop(socket());
        // These concern the namespace of the test's own host alone.
        let port = group.address(1).port().to_string();
        for (name, value) in [
            ("udp_port", &*port),
            ("encap_port", &port),
            ("rto_min", "100"),
        ] {
            fs::write(format!("/proc/sys/net/sctp/{name}"), value).unwrap();
        }
        let listener = socket();
        let address = SocketAddr::from((
            Port {
                segment: 0,
                host: 1,
            }
            .address(),
            SCTP_PORT,
        ));
        listener
            .bind(&address.into())
            .and_then(|()| listener.listen(1))
            .unwrap();
        listener.set_read_timeout(Some(TIMEOUT)).unwrap();

        let ours = group.start(0);
        let (mut kernels, _) = listener.accept().unwrap();
        ours.expect(Event::LinkUp(PeerId(1)));
        group.impair(&[&ours], conditions("3%"), 7);
        for (tag, length) in [1, 100, 1_400, 5_000, 60_000].into_iter().enumerate() {
            let (sent, mut got) = (message(tag, length), vec![0; length]);
            ours.send(1, &sent);
            kernels.read_exact(&mut got).unwrap();
            assert_eq!(got, sent);
            kernels.write_all(&got).unwrap();
            assert_eq!(ours.receive(), sent);
        }
        assert_eq!(ours.counters().rejected, 0);
    });
}
