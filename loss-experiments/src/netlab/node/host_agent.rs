//! The process that does on a real host what the nodes there cannot: run netem, or capture TCP.

use std::{io, task::Context, time::Instant};

use transports_sim::{Phases, Role};

use super::harness::Harness;
use crate::{
    LabError,
    netlab::{
        addressing::port_number,
        control::{Directory, Report},
        network::{CapturedPacket, Flow, Forwarder, Netem, Port, Sniffer},
        readings::Readings,
        recording::Recorder,
        role::NodeRole,
        spec::{LabSpec, Subnet},
    },
};

pub(super) enum HostAgent {
    Netem(Box<Netem>),
    Capture {
        sniffer: Sniffer,
        recorder: Recorder,
        missed: u64,
    },
}

/// Captures or delays from now on. Loss begins once the runner says that the links are up.
pub(super) fn open(
    harness: &mut Harness<'_>,
    spec: &LabSpec,
    hosts: &[u16],
    directory: &Directory,
) -> Result<HostAgent, LabError> {
    let runtime = harness.runtime();
    let _runtime = runtime.enter();
    let flows = flows(spec, hosts, directory)?;
    let mut agent = if spec.host_netem {
        HostAgent::Netem(Box::new(Netem::on_this_host(&flows, &spec.impairment())?))
    } else {
        let mut captured = Vec::new();
        // Both directions at one end, since by two clocks an answer could precede its question.
        for flow in flows.into_iter().filter(|flow| flow.from < flow.to) {
            let port = port_number(spec, Subnet::ALL[usize::from(flow.from.segment)]);
            captured.extend([(flow.reversed(), port), (flow, port)]);
        }
        HostAgent::Capture {
            sniffer: Sniffer::open(captured)?,
            recorder: harness.recorder.clone(),
            missed: 0,
        }
    };
    harness.report(&Report::Linked(None))?;
    harness.forward_until_linked(&mut agent)?;
    if let HostAgent::Netem(netem) = &mut agent {
        netem.begin_loss()?;
    }
    Ok(agent)
}

/// What `hosts` send, on the subnets that are to be impaired or captured.
fn flows(spec: &LabSpec, hosts: &[u16], directory: &Directory) -> Result<Vec<Flow>, LabError> {
    let mut flows = Vec::new();
    for &from in hosts {
        for subnet in Subnet::ALL {
            if spec.host_netem && !spec.impairs(subnet) {
                continue;
            }
            let stack = spec.stack(subnet, from);
            for to in spec.peers(subnet, from).filter(|to| *to != from) {
                let ports = [from, to].map(|host| subnet.port(host));
                let ends = [from, to].map(|host| directory.nodes[usize::from(host)].on(subnet));
                let mut flow = Flow::new(ports, ends, &stack)?;
                if let Some(programs) = &spec.programs {
                    flow.service_ports.clone_from(&programs.ports);
                }
                flows.push(flow);
            }
        }
    }
    Ok(flows)
}

impl Role for HostAgent {
    fn poll(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        match self {
            Self::Netem(netem) => netem.poll(cx).map_err(io::Error::other),
            Self::Capture {
                sniffer, recorder, ..
            } => sniffer.poll(cx, |[from, to]: [Port; 2], bytes: &[u8]| {
                recorder.packet(CapturedPacket {
                    at: recorder.now(),
                    from,
                    to,
                    fate: None,
                    is_udp_payload: false,
                    bytes,
                });
            }),
        }
    }

    fn is_linked(&self) -> bool {
        true
    }

    fn start(&mut self, phases: &Phases) -> io::Result<()> {
        if let Self::Netem(netem) = self {
            netem.start(phases.start, phases.measured.start);
        }
        Ok(())
    }
}

impl NodeRole for HostAgent {
    fn read(&mut self, _: Instant) -> io::Result<Readings> {
        let mut readings = Readings::default();
        match self {
            Self::Netem(netem) => {
                readings.forwarder = Some(netem.counters().map_err(io::Error::other)?);
            }
            Self::Capture {
                sniffer, missed, ..
            } => {
                *missed += sniffer.take_overflows()?;
                readings.uncaptured = *missed;
            }
        }
        Ok(readings)
    }

    fn is_read_each_second(&self) -> bool {
        false
    }
}
