//! Faults, as `--fault` writes them.

use std::{collections::BTreeSet, fmt, ops::Range, str::FromStr};

use consensus_shim::{ReplicaId, byzantine::Misbehaviour};
use itertools::Itertools;
use profiles::{Span, named_enum, serde_as_text};
use transports::link::Outage;

use crate::{
    LabError,
    netlab::{Faults, LabSpec},
};

named_enum! {
    enum Kind("fault") {
        Crash = "crash",
        Restart = "restart",
        Pause = "pause",
        Blackout = "blackout",
        Partition = "partition",
        Cut = "cut",
        Drop = "drop",
        Slow = "slow",
        Silent = "silent",
        Equivocate = "equivocate",
        HideLock = "hide-lock",
    }
}

/// Something that goes wrong on purpose. Times count from the end of warm-up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fault {
    /// The replica's process is killed at this time.
    Crash(ReplicaId, Span),
    /// The replica's process is killed, and a new one that knows nothing starts after a while.
    Restart(ReplicaId, Range<Span>),
    /// The replica neither reads, sends nor runs a timer for a while. Its kernel carries on.
    Pause(ReplicaId, Range<Span>),
    /// The replica's impaired links drop everything for a while, in both directions.
    Blackout(ReplicaId, Range<Span>),
    /// The impaired links between these replicas and all other nodes drop everything for a while.
    Partition(Vec<ReplicaId>, Range<Span>),
    /// The link between two replicas drops everything for a while, in both directions.
    Cut([ReplicaId; 2], Range<Span>),
    /// One packet is lost: the next after this time from the first replica to the second.
    Drop([ReplicaId; 2], Span),
    /// Every message that the replica sends leaves this much later, throughout the run.
    Slow(ReplicaId, Span),
    /// The replica is Byzantine from the end of warm-up on.
    Byzantine(ReplicaId, Misbehaviour),
}

impl Fault {
    /// The replicas that it affects.
    pub fn replicas(&self) -> &[ReplicaId] {
        match self {
            Self::Crash(replica, _)
            | Self::Restart(replica, _)
            | Self::Pause(replica, _)
            | Self::Blackout(replica, _)
            | Self::Slow(replica, _)
            | Self::Byzantine(replica, _) => std::slice::from_ref(replica),
            Self::Partition(side, _) => side,
            Self::Cut(ends, _) | Self::Drop(ends, _) => ends,
        }
    }

    /// When it begins, unless it is there throughout.
    pub fn begins(&self) -> Option<Span> {
        match self {
            Self::Crash(_, at) | Self::Drop(_, at) => Some(*at),
            Self::Restart(_, during)
            | Self::Pause(_, during)
            | Self::Blackout(_, during)
            | Self::Partition(_, during)
            | Self::Cut(_, during) => Some(during.start),
            Self::Slow(..) | Self::Byzantine(..) => None,
        }
    }

    /// The replica that it makes Byzantine, and what that does.
    pub fn misbehaviour(&self) -> Option<(ReplicaId, Misbehaviour)> {
        match *self {
            Self::Byzantine(replica, misbehaviour) => Some((replica, misbehaviour)),
            _ => None,
        }
    }
}

/// Turns `faults` into link events and process events. Byzantine faults are the workload's.
pub(crate) fn compile_faults(faults: &[Fault]) -> Faults {
    let mut compiled = Faults::default();
    for fault in faults {
        match fault {
            Fault::Crash(replica, at) => {
                let crash = &mut compiled.processes.entry(replica.0).or_default().crash;
                *crash = Some(crash.map_or(at.0, |other| other.min(at.0)));
            }
            Fault::Restart(replica, during) => {
                let downtimes = compiled.downtimes.entry(replica.0).or_default();
                downtimes.push(during.start.0..during.end.0);
                downtimes.sort_by_key(|downtime| downtime.start);
            }
            Fault::Pause(replica, during) => {
                let process = compiled.processes.entry(replica.0).or_default();
                process.pauses.push(during.start.0..during.end.0);
            }
            Fault::Blackout(_, during) | Fault::Partition(_, during) => {
                compiled.outages.push(Outage {
                    side: fault.replicas().iter().map(|replica| replica.0).collect(),
                    other_side: Vec::new(),
                    during: during.start.0..during.end.0,
                });
            }
            Fault::Cut([one, other], during) => compiled.outages.push(Outage {
                side: vec![one.0],
                other_side: vec![other.0],
                during: during.start.0..during.end.0,
            }),
            Fault::Drop([from, to], at) => compiled.drops.push((from.0, to.0, at.0)),
            Fault::Slow(replica, by) => *compiled.send_delays.entry(replica.0).or_default() += by.0,
            Fault::Byzantine(..) => {}
        }
    }
    compiled
}

pub(crate) fn check_faults(faults: &[Fault], spec: &LabSpec) -> Result<(), LabError> {
    let last = spec.replicas - 1;
    let duration = Span(spec.duration);
    for fault in faults {
        if fault.replicas().iter().any(|replica| replica.0 > last) {
            refuse!("--fault {fault}: the replicas are r0 to r{last}");
        }
        if fault.begins().is_some_and(|at| at >= duration) {
            refuse!("--fault {fault}: the run ends at {duration}");
        }
        let is_outage = matches!(fault, Fault::Blackout(..) | Fault::Partition(..));
        if is_outage && fault.replicas().len() == spec.impaired_nodes().len() {
            refuse!("--fault {fault}: no node is left on the other side");
        }
        if let Fault::Restart(replica, during) = fault {
            check_restart(*replica, during, spec)
                .map_err(|why| LabError::BadInput(format!("--fault {fault}: {why}")))?;
        }
    }
    Ok(())
}

fn check_restart(replica: ReplicaId, during: &Range<Span>, spec: &LabSpec) -> Result<(), String> {
    let downtimes = &spec.faults.downtimes[&replica.0];
    if during.end.0 >= spec.duration {
        let end = Span(spec.duration);
        Err(format!(
            "the run ends at {end}, before it would start again; use crash"
        ))
    } else if spec.faults.of_process(replica.0).has_crashed(during.end.0) {
        Err(format!(
            "another fault has crashed {replica} for good by then"
        ))
    } else if downtimes
        .windows(2)
        .any(|pair| pair[0].end >= pair[1].start)
    {
        Err(format!(
            "{replica} must be up again before its next restart"
        ))
    } else {
        Ok(())
    }
}

fn parse_link(text: &str) -> Result<[ReplicaId; 2], String> {
    let (one, other) = text.split_once('-').unwrap_or_default();
    let ends = [parse_replica(one)?, parse_replica(other)?];
    if ends[0] == ends[1] {
        return Err("a node has no link to itself".to_owned());
    }
    Ok(ends)
}

fn parse_replica(text: &str) -> Result<ReplicaId, String> {
    let digits = text.trim().strip_prefix(['r', 'R']);
    let replica = digits.and_then(|n| n.parse().ok()).map(ReplicaId);
    replica.ok_or_else(|| format!("expected a replica such as r0, not {text:?}"))
}

fn split_time(text: &str, mark: char) -> Result<(&str, Option<Span>), String> {
    match text.split_once(mark) {
        Some((rest, time)) => Ok((rest, Some(time.parse()?))),
        None => Ok((text, None)),
    }
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
        let kind: Kind = kind.parse().map_err(|e| format!("{e}"))?;
        if let Ok(misbehaviour) = kind.to_string().parse() {
            let replica = parse_replica(rest)
                .map_err(|_| format!("write this fault as {kind}:r0, with no time"))?;
            return Ok(Self::Byzantine(replica, misbehaviour));
        }
        if kind == Kind::Slow {
            return match split_time(rest, '+')? {
                (who, Some(by)) if !who.contains('@') => Ok(Self::Slow(parse_replica(who)?, by)),
                _ => Err("write a slow replica as slow:r3+5ms".to_owned()),
            };
        }
        let (who, times) = match rest.split_once('@') {
            Some((who, times)) => (who, Some(split_time(times, '+')?)),
            None => (rest, None),
        };
        let at = times.map(|(at, _)| at.parse::<Span>()).transpose()?;
        let lasts = times.and_then(|(_, lasts)| lasts);
        let during = at.zip(lasts).map(|(at, lasts)| at..Span(at.0 + lasts.0));
        match (kind, at, during) {
            (Kind::Crash, Some(at), None) => Ok(Self::Crash(parse_replica(who)?, at)),
            (Kind::Pause, _, Some(during)) => Ok(Self::Pause(parse_replica(who)?, during)),
            (Kind::Blackout, _, Some(during)) => Ok(Self::Blackout(parse_replica(who)?, during)),
            (Kind::Partition, _, Some(during)) => {
                let side: BTreeSet<_> = who.split('+').map(parse_replica).try_collect()?;
                Ok(Self::Partition(side.into_iter().collect(), during))
            }
            (Kind::Restart, _, Some(during)) => Ok(Self::Restart(parse_replica(who)?, during)),
            (Kind::Cut, _, Some(during)) if who.contains('-') => {
                Ok(Self::Cut(parse_link(who)?, during))
            }
            (Kind::Drop, Some(at), None) if who.contains('-') => {
                Ok(Self::Drop(parse_link(who)?, at))
            }
            (Kind::Cut, ..) => Err("write a cut link as cut:r0-r3@2s+3s".to_owned()),
            (Kind::Drop, ..) => Err("write one lost packet as drop:r0-r2@2s".to_owned()),
            (Kind::Crash, ..) => Err("write a crash as crash:r0@2s".to_owned()),
            (Kind::Partition, ..) => Err("write a partition as partition:r0+r1@2s+1s".to_owned()),
            _ => Err(format!("write a {kind} as {kind}:r0@2s+300ms")),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = |it: &Range<Span>| format!("{}+{}", it.start, Span(it.end.0 - it.start.0));
        match self {
            Self::Crash(replica, at) => write!(f, "crash:{replica}@{at}"),
            Self::Pause(replica, during) => write!(f, "pause:{replica}@{}", period(during)),
            Self::Blackout(replica, during) => write!(f, "blackout:{replica}@{}", period(during)),
            Self::Partition(side, during) => {
                write!(f, "partition:{}@{}", side.iter().join("+"), period(during))
            }
            Self::Restart(replica, during) => write!(f, "restart:{replica}@{}", period(during)),
            Self::Cut([one, other], during) => write!(f, "cut:{one}-{other}@{}", period(during)),
            Self::Drop([from, to], at) => write!(f, "drop:{from}-{to}@{at}"),
            Self::Slow(replica, by) => write!(f, "slow:{replica}+{by}"),
            Self::Byzantine(replica, misbehaviour) => write!(f, "{misbehaviour}:{replica}"),
        }
    }
}

serde_as_text!(Fault);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_read_back_as_written() {
        for text in [
            "crash:r0@2s",
            "pause:r12@1500ms+300ms",
            "slow:r3+5ms",
            "hide-lock:r0",
            "blackout:r1@2s+4s",
            "drop:r0-r2@2s",
            "partition:r0+r1@2s+1s",
        ] {
            assert_eq!(
                text.to_uppercase().parse::<Fault>().unwrap().to_string(),
                text
            );
        }
    }

    #[test]
    fn a_wrong_fault_says_what_is_expected() {
        for (text, hint) in [
            ("crahs:r0@2s", "did you mean crash?"),
            ("crash:r0", "crash:r0@2s"),
            ("pause:r0@2s", "pause:r0@2s+300ms"),
            ("partition:r0+r1", "partition:r0+r1@2s+1s"),
            ("blackout:r0+r1@2s+1s", "such as r0"),
            ("crash:c0@2s", "such as r0"),
            ("silent:r1@2s", "silent:r0, with no time"),
            ("slow:r1+5", "needs a unit"),
        ] {
            let error = text.parse::<Fault>().unwrap_err();
            assert!(error.contains(hint), "{error}");
        }
    }
}
