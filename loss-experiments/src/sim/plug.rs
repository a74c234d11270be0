//! A node's place on one of the two networks, where each packet costs it time.

use transports::{Clock, link::Fate};

use super::{
    cpu::Cpu,
    post::{Parcel, Post},
};
use crate::node::Side;

pub(super) struct Plug {
    pub post: Post,
    pub cpu: Cpu,
    pub side: Side,
    pub host: u16,
    pub packet_us: f64,
}

impl Plug {
    /// Sends a parcel that takes `bytes` on the wire.
    pub fn send(&self, to: u16, parcel: Parcel, bytes: usize) -> Option<Fate> {
        self.cpu.charge(self.packet_us);
        self.post
            .send(self.side, [self.host, to], parcel, bytes, self.cpu.now())
    }

    /// The parcels that have arrived by now, each with its sender.
    pub fn receive(&self) -> impl Iterator<Item = (u16, Parcel)> {
        let now = self.cpu.now();
        std::iter::from_fn(move || self.post.receive(self.side, self.host, now))
            .inspect(|_| self.cpu.charge(self.packet_us))
    }
}
