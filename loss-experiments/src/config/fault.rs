//! Faults, as `--fault` writes them.

use std::{collections::BTreeSet, fmt, ops::Range, str::FromStr, time::Duration};

use consensus_shim::{ReplicaId, byzantine::Misbehaviour};
use profiles::{Span, named_enum, serde_as_text};

named_enum! {
    enum Kind("fault") {
        Crash = "crash",
        Pause = "pause",
        Blackout = "blackout",
        Partition = "partition",
        Drop = "drop",
        Slow = "slow",
        Silent = "silent",
        Equivocate = "equivocate",
        HideLock = "hide-lock",
    }
}

/// Something that goes wrong on purpose. Times count from the end of warm-up.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The replica's process is killed.
    Crash {
        /// Whose.
        replica: ReplicaId,
        /// When.
        at: Span,
    },
    /// The replica neither reads, sends nor runs a timer for a while. Its kernel carries on.
    Pause {
        /// Who.
        replica: ReplicaId,
        /// From when.
        at: Span,
        /// For how long.
        lasts: Span,
    },
    /// The replica's impaired links drop everything for a while, in both directions.
    Blackout {
        /// Whose.
        replica: ReplicaId,
        /// From when.
        at: Span,
        /// For how long.
        lasts: Span,
    },
    /// So do the impaired links between some replicas and all other nodes.
    Partition {
        /// The replicas on one side.
        side: Vec<ReplicaId>,
        /// From when.
        at: Span,
        /// For how long.
        lasts: Span,
    },
    /// One packet is lost: the next from one replica to another.
    Drop {
        /// The sender and the receiver.
        ends: [ReplicaId; 2],
        /// From when.
        at: Span,
    },
    /// Every message that the replica sends leaves late, throughout the run.
    Slow {
        /// Who.
        replica: ReplicaId,
        /// How late.
        by: Span,
    },
    /// The replica is Byzantine from the end of warm-up on.
    Byzantine {
        /// Who.
        replica: ReplicaId,
        /// What it does.
        misbehaviour: Misbehaviour,
    },
}

impl Fault {
    /// The replicas that it strikes.
    pub fn replicas(&self) -> &[ReplicaId] {
        match self {
            Self::Crash { replica, .. }
            | Self::Pause { replica, .. }
            | Self::Blackout { replica, .. }
            | Self::Slow { replica, .. }
            | Self::Byzantine { replica, .. } => std::slice::from_ref(replica),
            Self::Partition { side, .. } => side,
            Self::Drop { ends, .. } => ends,
        }
    }

    /// When it begins, unless it is there throughout.
    pub fn begins(&self) -> Option<Span> {
        match self {
            Self::Crash { at, .. }
            | Self::Pause { at, .. }
            | Self::Blackout { at, .. }
            | Self::Partition { at, .. }
            | Self::Drop { at, .. } => Some(*at),
            Self::Slow { .. } | Self::Byzantine { .. } => None,
        }
    }

    /// Who is Byzantine and how, if this makes one so.
    pub fn misbehaviour(&self) -> Option<(ReplicaId, Misbehaviour)> {
        match *self {
            Self::Byzantine {
                replica,
                misbehaviour,
            } => Some((replica, misbehaviour)),
            _ => None,
        }
    }

    /// When it cuts its replicas off from the other nodes, if it does.
    pub fn outage(&self) -> Option<Range<Duration>> {
        match self {
            Self::Blackout { at, lasts, .. } | Self::Partition { at, lasts, .. } => {
                Some(at.0..at.0 + lasts.0)
            }
            _ => None,
        }
    }
}

fn parse_replica(text: &str) -> Result<ReplicaId, String> {
    let number = text
        .trim()
        .strip_prefix(['r', 'R'])
        .and_then(|n| n.parse().ok());
    let replica = number.map(ReplicaId);
    replica.ok_or_else(|| format!("expected a replica such as r0, not {text:?}"))
}

/// Splits off the time after `mark`, if there is one.
fn split_time(text: &str, mark: char) -> Result<(&str, Option<Span>), String> {
    match text.split_once(mark) {
        Some((rest, time)) => Ok((rest, Some(time.parse().map_err(|e| format!("{e}"))?))),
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
            return Ok(Self::Byzantine {
                replica,
                misbehaviour,
            });
        }
        if kind == Kind::Slow {
            return match split_time(rest, '+')? {
                (who, Some(by)) if !who.contains('@') => Ok(Self::Slow {
                    replica: parse_replica(who)?,
                    by,
                }),
                _ => Err("write a slow replica as slow:r3+5ms".to_owned()),
            };
        }
        let (who, times) = match rest.split_once('@') {
            Some((who, times)) => (who, Some(split_time(times, '+')?)),
            None => (rest, None),
        };
        let at = times
            .map(|(at, _)| at.parse())
            .transpose()
            .map_err(|e| format!("{e}"))?;
        let (replica, lasts) = (parse_replica(who), times.and_then(|(_, lasts)| lasts));
        match (kind, at, lasts) {
            (Kind::Crash, Some(at), None) => Ok(Self::Crash {
                replica: replica?,
                at,
            }),
            (Kind::Pause, Some(at), Some(lasts)) => Ok(Self::Pause {
                replica: replica?,
                at,
                lasts,
            }),
            (Kind::Blackout, Some(at), Some(lasts)) => Ok(Self::Blackout {
                replica: replica?,
                at,
                lasts,
            }),
            (Kind::Partition, Some(at), Some(lasts)) => {
                let side: BTreeSet<_> = who
                    .split('+')
                    .map(parse_replica)
                    .collect::<Result<_, _>>()?;
                Ok(Self::Partition {
                    side: side.into_iter().collect(),
                    at,
                    lasts,
                })
            }
            (Kind::Drop, Some(at), None) if who.contains('-') => {
                let (from, to) = who.split_once('-').unwrap_or_default();
                let ends = [parse_replica(from)?, parse_replica(to)?];
                (ends[0] != ends[1])
                    .then_some(Self::Drop { ends, at })
                    .ok_or("a node has no link to itself".to_owned())
            }
            (Kind::Drop, ..) => Err("write one lost packet as drop:r0-r2@2s".to_owned()),
            (Kind::Crash, ..) => Err("write a crash as crash:r0@2s".to_owned()),
            (Kind::Partition, ..) => Err("write a partition as partition:r0+r1@2s+1s".to_owned()),
            _ => Err(format!("write a {kind} as {kind}:r0@2s+300ms")),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Crash { replica, at } => write!(f, "crash:{replica}@{at}"),
            Self::Pause { replica, at, lasts } => write!(f, "pause:{replica}@{at}+{lasts}"),
            Self::Blackout { replica, at, lasts } => write!(f, "blackout:{replica}@{at}+{lasts}"),
            Self::Partition { side, at, lasts } => {
                let side: Vec<_> = side.iter().map(ToString::to_string).collect();
                write!(f, "partition:{}@{at}+{lasts}", side.join("+"))
            }
            Self::Drop {
                ends: [from, to],
                at,
            } => write!(f, "drop:{from}-{to}@{at}"),
            Self::Slow { replica, by } => write!(f, "slow:{replica}+{by}"),
            Self::Byzantine {
                replica,
                misbehaviour,
            } => write!(f, "{misbehaviour}:{replica}"),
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
