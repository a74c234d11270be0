//! The driver, between two endpoints whose packets wait in memory.

use std::{
    collections::VecDeque,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
    time::Instant,
};

use bytes::Bytes;
use profiles::NetworkProfile;
use transports::{
    Clock, Config, Counters, Event, PeerId, Protocol, Transport,
    datagram::{Driver, PacketIo},
    link::Uplink,
    rudp::Rudp,
};

const IDS: [PeerId; 2] = [PeerId(0), PeerId(1)];

fn address(id: PeerId) -> SocketAddr {
    ([127, 0, 0, 1], 1 + id.0).into()
}

struct Stopped(Instant);

impl Clock for Stopped {
    fn now(&self) -> Instant {
        self.0
    }

    fn wake_at(&mut self, _: &mut Context<'_>, _: Option<Instant>) -> io::Result<()> {
        Ok(())
    }
}

/// Each burst is one datagram.
struct Cable {
    end: usize,
    inboxes: Arc<Mutex<[VecDeque<Bytes>; 2]>>,
}

impl PacketIo for Cable {
    fn poll_receive(
        &mut self,
        _: &mut Context<'_>,
        deliver: &mut dyn FnMut(SocketAddr, &[u8]),
    ) -> Poll<io::Result<()>> {
        let Some(datagram) = self.inboxes.lock().unwrap()[self.end].pop_front() else {
            return Poll::Pending;
        };
        deliver(address(IDS[1 - self.end]), &datagram);
        Poll::Ready(Ok(()))
    }

    fn transmit(&mut self, datagrams: &[(SocketAddr, Bytes)]) {
        let inbox = &mut self.inboxes.lock().unwrap()[1 - self.end];
        inbox.extend(datagrams.iter().map(|(_, datagram)| datagram.clone()));
    }

    fn counters(&self) -> Counters {
        Counters::default()
    }
}

fn poll(driver: &mut Driver) -> Option<Event> {
    match driver.poll_event(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(event) => Some(event.unwrap()),
        Poll::Pending => None,
    }
}

fn linked() -> [Driver; 2] {
    let now = Instant::now();
    let inboxes = Arc::default();
    let mut ends = [0, 1].map(|end| {
        let config = Config::new(IDS[end], IDS.map(|id| (id, address(id))));
        let udp = Rudp::new(Protocol::Udp, &config, 1_472, 1 + end as u32, now).unwrap();
        let cable = Cable {
            end,
            inboxes: Arc::clone(&inboxes),
        };
        Driver::new(
            Box::new(udp),
            Box::new(cable),
            Box::new(Stopped(now)),
            &config,
        )
    });
    for end in [0, 1].repeat(4) {
        while poll(&mut ends[end]).is_some() {}
    }
    ends
}

#[test]
fn a_backlog_of_messages_does_not_keep_an_endpoint_from_sending() {
    let [mut busy, mut talker] = linked();
    for _ in 0..100 {
        talker.send(IDS[0], "news".into()).unwrap();
        poll(&mut talker);
    }
    busy.send(IDS[1], "reply".into()).unwrap();
    assert!((0..50).all(|_| poll(&mut busy).is_some()));
    assert_eq!(
        poll(&mut talker),
        Some(Event::Message {
            from: IDS[0],
            message: "reply".into()
        })
    );
}

#[test]
fn an_endpoint_is_not_drained_while_its_link_model_holds_a_packet() {
    let [mut end, _peer] = linked();
    let slow = NetworkProfile::parse("slow", "delay = '1s'").unwrap();
    assert!(end.drain());
    end.impair(Uplink::new(
        7,
        IDS[0],
        slow.capacity,
        [(IDS[1], slow.conditions)],
    ))
    .unwrap();
    end.send(IDS[1], "late".into()).unwrap();
    poll(&mut end);
    assert!(!end.drain());
}
