//! A deterministic simulator for protocols that run on a [`Transport`](transports::Transport).
//!
//! Each node is a [`Role`] on a virtual [`Cpu`]. Its transports are the real QUIC, usrsctp and RUDP,
//! and their packets cross the lab's link model. Time is virtual, so a minute on a WAN takes a fraction
//! of a second, and the same seed replays the same run.
//!
//! `tests/suite/broadcast.rs` tests a whole protocol in this way. Here one message crosses a link:
//!
//! ```
//! use std::{io, task::{Context, Poll}, time::Duration};
//!
//! use profiles::{NetworkProfile, RtoProfile};
//! use transports::{Event, Protocol, SetupError, Transport, link::Impairment};
//! use transports_sim::{Phases, Role, Simulation};
//!
//! struct Greeter {
//!     transport: Box<dyn Transport>,
//!     is_linked: bool,
//!     greetings: usize,
//! }
//!
//! impl Role for Greeter {
//!     fn poll(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
//!         while let Poll::Ready(event) = self.transport.poll_event(cx)? {
//!             match event {
//!                 Event::LinkUp(_) => self.is_linked = true,
//!                 Event::Message { .. } => self.greetings += 1,
//!                 _ => {}
//!             }
//!         }
//!         Ok(())
//!     }
//!
//!     fn is_linked(&self) -> bool {
//!         self.is_linked
//!     }
//!
//!     fn start(&mut self, _: &Phases) -> io::Result<()> {
//!         self.transport.broadcast(&"hello".into());
//!         Ok(())
//!     }
//! }
//!
//! let network = Impairment::new(NetworkProfile::parse("wan", "delay = '50ms'")?, 2, 7);
//! let mut simulation = Simulation::new(network, |host| {
//!     let transport = host.join(Protocol::Rudp, &RtoProfile::default())?;
//!     Ok::<_, SetupError>(Greeter { transport, is_linked: false, greetings: 0 })
//! })?;
//! simulation.run(Duration::from_millis(51))?;
//! assert!(simulation.roles().all(|role| role.greetings == 1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cpu;
mod host;
mod ideal;
mod life_cycle;
mod metered;
mod network;
mod nic;
mod role;
mod simulation;

pub use cpu::Cpu;
pub use host::Host;
pub use ideal::IdealTransport;
pub use life_cycle::{LifeCycle, ProcessFaults, Step, link_up_timeout};
pub use metered::Metered;
pub use network::{AtDownlink, DownlinkObserver, Subnet};
pub use nic::SimNic;
pub use role::{Phases, Role};
pub use simulation::{SimError, Simulation};
