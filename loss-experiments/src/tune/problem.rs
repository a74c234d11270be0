//! What a search is asked: a workload on a network, and the transports that may carry it.

use std::{path::PathBuf, time::Duration};

use clap::ArgMatches;
use itertools::Itertools;
use profiles::{Override, Protocol, RtoProfile, Span};

use super::{candidate::Candidate, flags::TuneFlags, keys, measurement::Objective};
use crate::{
    Backend, LabError, Plan, RunConfig, WarningCode, Warnings, config::is_given,
    experiment::config_from_flags,
};

/// The first of these that can run is the baseline, unless the user names one.
const PROTOCOLS: [Protocol; 4] = [
    Protocol::Tcp,
    Protocol::Quic,
    Protocol::Sctp,
    Protocol::Rudp,
];
const DEFAULT_SEED: u64 = 1;

/// A search whose settings have been checked.
#[derive(Debug)]
pub struct Problem {
    /// What to lower.
    pub objective: Objective,
    /// The real time that it may take.
    pub budget: Duration,
    /// What the user should know before it starts.
    pub warnings: Warnings,
    pub(super) folder: PathBuf,
    /// One for each transport, with the user's profile. The first is the baseline.
    plans: Vec<Plan>,
}

impl Problem {
    /// `matches` are those that `flags` came from.
    pub fn new(flags: &TuneFlags, matches: &ArgMatches) -> Result<Self, LabError> {
        let mut warnings = Warnings::default();
        let mut config = config_from_flags(matches)?;
        let backend = config.network.backend;
        if !is_given(matches, "backend") || backend == Backend::Auto {
            config.network.backend = Backend::Virtual;
        } else if !backend.is_simulated() && backend != Backend::Virtual {
            refuse!(
                "tune searches in virtual time, which --backend {backend} does not have; use sim, uml or virtual"
            );
        }
        for (flag, value) in [
            ("capture", &mut config.capture),
            ("trace", &mut config.trace),
            ("samples", &mut config.samples),
        ] {
            if std::mem::take(value) && is_given(matches, flag) {
                warnings.add(
                    WarningCode::NoEffect,
                    format!("--{flag} has no effect, since tune keeps no recordings"),
                );
            }
        }
        config.network.seed.get_or_insert(DEFAULT_SEED);
        // A stored run of QUIC has TLS without being asked.
        config.transport.tls &= config.proto != Protocol::Quic || is_given(matches, "tls");

        let plans = if is_given(matches, "proto") {
            let named = matches.get_many::<Protocol>("proto").into_iter().flatten();
            named
                .unique()
                .map(|it| plan_for(&config, *it))
                .try_collect()?
        } else {
            plans_that_run(&config, flags.config.from.is_some(), &mut warnings)?
        };
        let mut problem = Self {
            objective: flags.minimize,
            budget: flags.budget.0,
            warnings,
            folder: flags.out.clone(),
            plans,
        };
        problem.warnings.extend(problem.plans[0].warnings.clone());
        Ok(problem)
    }

    /// The baseline's settings.
    pub fn config(&self) -> &RunConfig {
        &self.plans[0].config
    }

    pub(super) fn baseline(&self) -> Candidate {
        Candidate::unchanged(self.config().proto)
    }

    /// Those of the simulator first, since a guest's runs take far longer.
    pub(super) fn protocols(&self) -> impl Iterator<Item = Protocol> {
        let plans = self
            .plans
            .iter()
            .sorted_by_key(|plan| plan.lab.backend != Backend::Sim);
        plans.map(|plan| plan.config.proto)
    }

    pub(super) fn first_seed(&self) -> u64 {
        self.config().network.seed.unwrap_or(DEFAULT_SEED)
    }

    /// The user's, with the changes of `candidate`.
    pub(super) fn profile(&self, candidate: &Candidate) -> RtoProfile {
        let mut profile = self.config().transport.profile.clone().unwrap_or_default();
        profile.apply(&candidate.changes);
        profile
    }

    /// `candidate` as it may be recommended: with congestion control, and without a change that
    /// changes nothing. `None` if its timers contradict each other.
    pub(super) fn admit(&self, mut candidate: Candidate) -> Option<Candidate> {
        let unchanged = self.profile(&self.baseline());
        candidate.changes.retain(|change| {
            let mut profile = unchanged.clone();
            profile.apply(std::slice::from_ref(change));
            profile != unchanged
        });
        if self.lacks_congestion_control(&candidate) {
            candidate = candidate.with([keys::congestion_control()]);
        }
        let is_valid = self
            .profile(&candidate)
            .check(candidate.proto.section())
            .is_ok();
        is_valid.then_some(candidate)
    }

    /// `None` if `candidate` cannot do without `change`.
    pub(super) fn without(&self, candidate: &Candidate, change: &Override) -> Option<Candidate> {
        self.admit(candidate.without(change))
            .filter(|it| it != candidate)
    }

    /// The least that may be recommended for `proto`.
    pub(super) fn start(&self, proto: Protocol) -> Candidate {
        self.admit(Candidate::unchanged(proto))
            .expect("resolving has checked the user's profile")
    }

    pub(super) fn lacks_congestion_control(&self, candidate: &Candidate) -> bool {
        let mut transport = self.plan_of(candidate.proto).lab.transport.clone();
        transport.profile = Some(self.profile(candidate));
        transport.lacks_congestion_control()
    }

    fn plan_of(&self, proto: Protocol) -> &Plan {
        let plan = self.plans.iter().find(|plan| plan.config.proto == proto);
        plan.expect("candidates are made from the plans")
    }

    pub(super) fn plan(&self, candidate: &Candidate, seed: u64) -> Result<Plan, LabError> {
        self.plan_of(candidate.proto).amend(|config| {
            config.transport.profile = Some(self.profile(candidate));
            config.network.seed = Some(seed);
        })
    }

    pub(super) fn too_small_a_budget(&self) -> LabError {
        LabError::BadInput(format!(
            "--budget {} is too small for one run; raise it, or shorten --duration",
            Span(self.budget)
        ))
    }
}

fn plan_for(config: &RunConfig, proto: Protocol) -> Result<Plan, LabError> {
    match proto {
        Protocol::Udp => refuse!("tune does not choose udp, which has no congestion control"),
        Protocol::Dpdk => {
            refuse!("dpdk cannot run in virtual time; tune rudp, whose profile it follows")
        }
        Protocol::Tcp | Protocol::Sctp | Protocol::Quic | Protocol::Rudp => {}
    }
    let plan = RunConfig {
        proto,
        ..config.clone()
    }
    .resolve()?;
    plan.dry_run()?;
    Ok(plan)
}

/// Of every transport that can carry `config` here. That of a stored run must.
fn plans_that_run(
    config: &RunConfig,
    is_stored: bool,
    warnings: &mut Warnings,
) -> Result<Vec<Plan>, LabError> {
    let mut plans = Vec::new();
    let mut errors = Vec::new();
    let is_system = config.system.name.is_some();
    if is_stored || is_system {
        plans.push(plan_for(config, config.proto)?);
    }
    for proto in PROTOCOLS {
        if is_system || (is_stored && proto == config.proto) {
            continue;
        }
        match plan_for(config, proto) {
            Ok(plan) => plans.push(plan),
            Err(error) => errors.push((proto, error)),
        }
    }
    if plans.is_empty() {
        // TCP's is likely about the backend, and the last about the settings.
        return Err(errors
            .pop()
            .expect("each transport has a plan or an error")
            .1);
    }
    for (proto, error) in errors {
        warnings.add(
            WarningCode::NotMeasured,
            format!("{proto} is left out: {error}"),
        );
    }
    Ok(plans)
}
