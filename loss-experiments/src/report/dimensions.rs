//! Which settings set the points of a report apart.

use profiles::NetworkProfile;

use super::{
    corpus::Corpus,
    point::Point,
    settings::{Key, Role, Settings},
};
use crate::RunConfig;

const OF_A_NETWORK_PROFILE: [&str; 10] = [
    "loss",
    "burst",
    "delay",
    "jitter",
    "jitter_reorders",
    "reorder",
    "duplicate",
    "bandwidth",
    "queue",
    "mtu",
];

/// Those that differ, and do not only follow from another.
pub(super) fn of(points: &[Point]) -> Vec<Key> {
    let network = Key::new("network");
    let by_network = Corpus::group(points, std::slice::from_ref(&network));
    let by_network: Vec<_> = by_network
        .iter()
        .map(|(name, points)| (built_in(&name.value(&network).text), points))
        .collect();
    let comes_with_the_network = |key: &Key| {
        OF_A_NETWORK_PROFILE.contains(&key.name.as_str())
            && by_network.iter().all(|(own, points)| {
                // A user's file may be gone, so what all its runs share is taken for its own.
                let own = own.as_ref().unwrap_or(&points[0].settings).value(key);
                points.iter().all(|point| point.settings.value(key) == own)
            })
    };
    let follows_the_batch =
        |key: &Key| key.name == "in_flight" && points.iter().all(|point| point.has_usual_window);
    let first = &points[0].settings;
    let differs = |key: &Key| {
        points
            .iter()
            .any(|point| point.settings.0.get(key) != first.0.get(key))
    };
    let keys = first.0.keys().cloned();
    let mut keys: Vec<_> = keys
        .filter(|key| differs(key) && !follows_the_batch(key) && !comes_with_the_network(key))
        .collect();
    if points.iter().all(reorders_as_jitter_did) {
        keys.retain(|key| key.name != "jitter_reorders");
    }
    if warmup_only_follows(&keys, points) {
        keys.retain(|key| key.name != "warmup");
    }
    keys
}

/// A result of version 0.1 is read as reordering if it has jitter, which its user did not choose.
fn reorders_as_jitter_did(point: &Point) -> bool {
    let has_jitter = point.settings.value(&Key::new("jitter")).number > Some(0.0);
    let reorders = point.settings.value(&Key::new("jitter_reorders")).text == "true";
    reorders == has_jitter
}

/// Whether points that differ in choices alone always have the same warm-up, or each its default.
fn warmup_only_follows(varying: &[Key], points: &[Point]) -> bool {
    let warmup = Key::new("warmup");
    let mut conditions = varying.to_vec();
    conditions.retain(|key| *key != warmup && key.role() != Role::Choice);
    Corpus::group(points, &conditions).values().all(|group| {
        let first = group[0].settings.value(&warmup);
        let is_same = |point: &&Point| point.settings.value(&warmup) == first;
        group.iter().all(is_same) || group.iter().all(|point| point.has_usual_warmup)
    })
}

/// Those of a run with no flag but the network profile `name`, if that is built in.
fn built_in(name: &str) -> Option<Settings> {
    let mut config = RunConfig::default();
    config.network.name = NetworkProfile::built_in_names()
        .find(|it| *it == name)?
        .to_owned();
    config.resolve_network().ok()?;
    Some(Settings::of(&config))
}
