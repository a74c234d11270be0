//! The role that does on a real host what the nodes there cannot: netem, or capturing TCP.

use std::{io, ops::Range, task::Context, time::Instant};

use transports::Protocol;

use super::{
    Harness, Role, Side,
    control::{Directory, Readings, Report},
};
use crate::{
    Impair, LabError, RunConfig,
    lab::wiring::port_number,
    network::{Flow, Forwarder, Netem, Port, Sniffer},
    recording::{Recorder, Sighting},
};

pub(super) struct Porter {
    netem: Option<Netem>,
    sniffer: Option<Sniffer>,
    recorder: Recorder,
    missed: u64,
}

/// All that `nodes` send on these sides.
fn flows(
    config: &RunConfig,
    nodes: &[u16],
    sides: &[Side],
    directory: &Directory,
) -> Result<Vec<Flow>, LabError> {
    let mut flows = Vec::new();
    for (&from, &side) in nodes
        .iter()
        .flat_map(|node| sides.iter().map(move |side| (node, side)))
    {
        for to in side.peers(config, from).filter(|to| *to != from) {
            let ports = [from, to].map(|host| side.port(host));
            let ends = [from, to].map(|host| side.of(&directory.nodes[usize::from(host)]));
            flows.push(Flow::new(
                ports,
                ends,
                side.stack(config, from).protocol == Protocol::Tcp,
            )?);
        }
    }
    Ok(flows)
}

/// Captures or delays from now on. Loss begins once the runner says so.
pub(super) async fn open(
    harness: &mut Harness<'_>,
    config: &RunConfig,
    nodes: &[u16],
    directory: &Directory,
) -> Result<Porter, LabError> {
    let mut porter = Porter {
        netem: None,
        sniffer: None,
        recorder: harness.recorder.clone(),
        missed: 0,
    };
    let is_for_clients_too = !config.host_netem || config.impair == Impair::All;
    let sides = if is_for_clients_too {
        &[Side::Consensus, Side::Clients][..]
    } else {
        &[Side::Consensus]
    };
    let flows = flows(config, nodes, sides, directory)?;
    if config.host_netem {
        porter.netem = Some(Netem::on_this_host(&flows, &config.impairment())?);
    } else {
        let with_port = |flow: Flow| (flow.clone(), port_number(config, flow.from.segment));
        // Both ways at one end, since by two clocks an answer could come before its question.
        let own = flows
            .into_iter()
            .filter(|flow| flow.from < flow.to)
            .flat_map(|flow| [flow.reversed(), flow]);
        porter.sniffer = Some(Sniffer::open(own.map(with_port).collect())?);
    }
    harness.report(&Report::Linked(None))?;
    harness
        .until_told_to_impair(|cx| Ok(porter.turn(cx)?))
        .await?;
    porter.netem.iter_mut().try_for_each(Netem::begin_loss)?;
    Ok(porter)
}

impl Role for Porter {
    fn turn(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let record = |[from, to]: [Port; 2], bytes: &[u8]| {
            self.recorder.packet(Sighting {
                at: self.recorder.now(),
                from,
                to,
                fate: None,
                is_bare: false,
                bytes,
            });
        };
        self.sniffer
            .as_mut()
            .map_or(Ok(()), |sniffer| sniffer.turn(cx, record))?;
        self.netem
            .as_mut()
            .map_or(Ok(()), |netem| netem.turn(cx).map_err(io::Error::other))
    }

    fn is_linked(&self) -> bool {
        true
    }

    fn start(&mut self, start: Instant, measured: Range<Instant>) -> Result<(), LabError> {
        self.netem
            .iter_mut()
            .for_each(|netem| netem.start(start, measured.start));
        Ok(())
    }

    fn has_series(&self) -> bool {
        false
    }

    fn read(&mut self, _: Instant) -> io::Result<Readings> {
        self.missed += self
            .sniffer
            .as_ref()
            .map_or(Ok(0), Sniffer::take_overflows)?;
        let switch = self
            .netem
            .as_mut()
            .map(Netem::counters)
            .transpose()
            .map_err(io::Error::other)?;
        Ok(Readings {
            switch,
            uncaptured: self.missed,
            ..Readings::default()
        })
    }
}
