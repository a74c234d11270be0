//! Finds the settings that set the points of a report apart.

use clap::{Args, Command};
use itertools::Itertools;
use profiles::NetworkProfile;

use super::{
    key::Key,
    point::{Point, group_by},
    settings::Settings,
};
use crate::{NetworkSettings, RunConfig};

/// Takes `sim` and `uml` for one backend, since they charge the same costs in virtual time, unless
/// some settings ran on both and so compare the two. True if it did, and both occur.
pub(super) fn merge_virtual_backends(points: &mut [Point]) -> bool {
    let backend = Key::new("backend");
    let simulated = || points.iter().filter(|point| point.is_simulated);
    let merged = |point: &Point| point.settings.clone().in_virtual_time();
    let has_both = !simulated().map(|it| it.settings.value(backend)).all_equal();
    if !has_both || simulated().map(merged).sorted().dedup().count() < simulated().count() {
        return false;
    }
    for point in &mut *points {
        point.settings = merged(point);
    }
    points.sort_by(|one, other| one.settings.cmp(&other.settings));
    true
}

/// The settings that differ between `points`, and do not merely follow from another setting.
pub(super) fn varying(points: &[Point]) -> Vec<Key> {
    let mut derived = set_by_network_profile(points);
    if points.iter().all(|point| point.has_default_in_flight) {
        derived.push(Key::new("in_flight"));
    }
    if points.iter().all(reorders_if_it_has_jitter) {
        derived.push(Key::new("jitter_reorders"));
    }
    let mut keys = Vec::new();
    for key in points[0].settings.0.keys() {
        let mut values = points.iter().map(|point| point.settings.0.get(key));
        if !values.all_equal() && !derived.contains(key) {
            keys.push(*key);
        }
    }
    if is_warmup_derived(&keys, points) {
        keys.retain(|key| key.name() != "warmup");
    }
    keys
}

/// The network's settings that every point has as its network profile gives them.
fn set_by_network_profile(points: &[Point]) -> Vec<Key> {
    // A network flag without a default takes its value from the profile.
    let flags = NetworkSettings::augment_args(Command::new("run"));
    let mut keys: Vec<_> = flags
        .get_arguments()
        .filter(|arg| arg.get_default_values().is_empty())
        .filter_map(|arg| Key::find(arg.get_id().as_str()))
        .collect();
    let network = Key::new("network");
    for (name, group) in group_by(points, &[network]) {
        let built_in = built_in_network(&name.value(network).text);
        // A user's file may be gone, so it is taken to say what all its runs share.
        let profile = built_in.as_ref().unwrap_or(&group[0].settings);
        for point in &group {
            keys.retain(|&key| point.settings.value(key) == profile.value(key));
        }
    }
    keys
}

/// The settings of a run with no flag but `--network name`, if that profile is built in.
fn built_in_network(name: &str) -> Option<Settings> {
    let name = NetworkProfile::built_in_names().find(|known| *known == name)?;
    let mut config = RunConfig::default();
    config.network.name = name.to_owned();
    let hosts = config.network_spec();
    config.network.resolve(&hosts).ok()?;
    Some(Settings::of(&config))
}

/// A result of version 0.1 is read as reordering if it has jitter, which its user did not choose.
fn reorders_if_it_has_jitter(point: &Point) -> bool {
    let has_jitter = point.settings.value(Key::new("jitter")).number() > Some(0.0);
    let reorders = point.settings.value(Key::new("jitter_reorders")).text == "true";
    reorders == has_jitter
}

/// Whether points that differ only in choices always have the same warm-up, or each its default.
fn is_warmup_derived(varying: &[Key], points: &[Point]) -> bool {
    let warmup = Key::new("warmup");
    let mut conditions = varying.to_vec();
    conditions.retain(|key| *key != warmup && !key.is_choice());
    group_by(points, &conditions).values().all(|group| {
        let mut values = group.iter().map(|point| point.settings.value(warmup));
        values.all_equal() || group.iter().all(|point| point.has_default_warmup)
    })
}
