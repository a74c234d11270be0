//! From the flags of `run` to its settings. Under `--from`, they go on top of a stored run's.

use std::path::Path;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use profiles::{Override, Protocol, RtoProfile};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::sweep_folder::refuse_sweep_folder;
use crate::{
    Backend, CpuCosts, LabError, NetworkSettings, RunConfig, RunResult,
    config::{check_workload_flags, is_given},
};

/// Reads the flags of `run`. `matches` may hold others too.
pub fn config_from_flags(matches: &ArgMatches) -> Result<RunConfig, LabError> {
    let run = RunConfig::augment_args(Command::new("run"));
    check_workload_flags(&run, matches).map_err(LabError::BadInput)?;
    let flags = RunConfig::from_arg_matches(matches);
    let flags = flags.map_err(|error| LabError::BadInput(error.to_string()))?;
    let Some(path) = flags.from.clone() else {
        return Ok(flags);
    };
    let result = load(&path)?;
    let mut stored = result.config;
    stored.stored_by = Some(result.machine.version);
    // Secrets go only where the user says now.
    stored.transport.key_log = None;
    let names = run.get_arguments().map(|flag| flag.get_id().as_str());
    let given = Vec::from_iter(names.filter(|name| *name != "from" && is_given(matches, name)));
    let stored_in = (!given.contains(&"system")).then_some(path);
    stored.system.stored_in.clone_from(&stored_in);
    if given.is_empty() {
        return Ok(stored);
    }
    let mut config = overlay(without_derived(&stored, &run)?, &flags, &given)?;
    config.stored_by = stored.stored_by;
    config.system.stored_in = stored_in;
    Ok(config)
}

/// `path` is a result, or its folder.
fn load(path: &Path) -> Result<RunResult, LabError> {
    if path.is_dir() {
        refuse_sweep_folder(path)?;
        return RunResult::load(path);
    }
    Ok(RunResult::read_file(path)?)
}

fn from_json<T: DeserializeOwned>(settings: Value) -> Result<T, LabError> {
    serde_json::from_value(settings).map_err(|error| LabError::BadInput(error.to_string()))
}

/// Opens the settings again that the lab had filled in, such as the warm-up, so that they follow
/// the new flags. Those are the ones that it would fill in the same now.
fn without_derived(stored: &RunConfig, run: &Command) -> Result<RunConfig, LabError> {
    let values = json!(stored);
    let optional = run
        .get_arguments()
        .filter(|it| it.get_default_values().is_empty());
    let mut open = values.clone();
    for name in optional.map(|flag| flag.get_id().as_str()) {
        if values.get(name).is_none_or(Value::is_null) {
            continue;
        }
        let mut without = values.clone();
        without[name] = Value::Null;
        let refilled = from_json(without).and_then(RunConfig::resolve);
        if refilled.is_ok_and(|plan| json!(plan.config)[name] == values[name]) {
            open[name] = Value::Null;
        }
    }
    let mut open: RunConfig = from_json(open)?;
    // The profile holds them all, and a stored `null` has a meaning of its own.
    open.network = stored.network.clone();
    Ok(open)
}

/// `given` names those of `flags` that the user has written.
fn overlay(stored: RunConfig, flags: &RunConfig, given: &[&str]) -> Result<RunConfig, LabError> {
    let has = |name| given.contains(&name);
    let mut settings = json!(stored);
    let values = json!(flags);
    for name in given {
        settings[name] = values[name].clone();
    }
    // Each flag, and what it outdates.
    for (flag, outdated) in [
        ("rate", "in_flight"),
        ("in_flight", "rate"),
        ("rto", "profile"),
        ("traffic", "traffic_pattern"),
        ("system", "system_file"),
    ] {
        if has(flag) && !has(outdated) {
            settings[outdated] = Value::Null;
        }
    }
    let mut config: RunConfig = from_json(settings)?;

    let mut earlier = stored.transport.set.clone();
    if has("rto") {
        earlier = left_open_by(&config.transport.rto, earlier, config.proto)?;
    }
    config.transport.set = [&earlier[..], &flags.transport.set].concat();
    if let Some(profile) = &mut config.transport.profile {
        profile.apply(&flags.transport.set);
    }
    if stored.proto == Protocol::Quic && !has("tls") {
        config.transport.tls = false;
    }
    if !has("traffic") {
        config.traffic = stored.traffic.clone();
        config.traffic.change(&flags.traffic.traffic_set)?;
    } else if !has("traffic_set") {
        config.traffic.traffic_set.clear();
    }
    if config.network.backend != Backend::Hosts && !has("inventory") {
        config.inventory = None;
        config.host_netem = has("host_netem");
    }
    let mut network = network_under(flags, &stored, has("network"))?;
    network.backend = match (has("backend"), has("inventory")) {
        (false, true) => Backend::Hosts,
        _ => config.network.backend,
    };
    network.seed = config.network.seed;
    network.guest_memory = config.network.guest_memory;
    config.network = network;
    let subject = |config: &RunConfig| CpuCosts::subject(&config.key_plan());
    if has("costs") || subject(&config) != subject(&stored) {
        config.charges = None;
    }
    Ok(config)
}

/// Those of the stored `values` that the profile `name` does not set. It is the later word on the others.
fn left_open_by(
    name: &str,
    mut values: Vec<Override>,
    proto: Protocol,
) -> Result<Vec<Override>, LabError> {
    let plain = RtoProfile::load(name)?;
    values.retain(|value| {
        let section = value.section().unwrap_or(proto.section());
        let beneath = RtoProfile::load_over(name, std::slice::from_ref(value));
        // One that contradicts the profile's timers is outdated too.
        beneath.is_ok_and(|it| it.overrides(section) != plain.overrides(section))
    });
    Ok(values)
}

/// The network's flags, on the stored profile. On another profile, the stored run's own flags hold
/// too: those are the values that its profile does not give.
fn network_under(
    flags: &RunConfig,
    stored: &RunConfig,
    is_another: bool,
) -> Result<NetworkSettings, LabError> {
    let mut network = flags.network.clone();
    if !is_another {
        network.base_profile = stored.network.network_profile.clone();
        return Ok(network);
    }
    let mut plain = NetworkSettings::default();
    plain.name.clone_from(&stored.network.name);
    if plain.resolve(&stored.network_spec()).is_err() {
        return Ok(network);
    }
    let [mut own, plain, stored] = [&network, &plain, &stored.network].map(|it| json!(it));
    for (name, value) in own.as_object_mut().into_iter().flatten() {
        let is_open = value.is_null() || *value == false;
        if is_open && name != "network_profile" && stored[name] != plain[name] {
            value.clone_from(&stored[name]);
        }
    }
    from_json(own)
}
