//! Finds for each point of the base the new point with the same settings.

use std::collections::BTreeMap;

use itertools::Itertools;
use profiles::{
    System,
    names::{UnknownName, fold},
};

use crate::{
    LabError,
    report::{
        key::{Key, VERSION},
        point::{Point, list},
        result_set::ResultSet,
        settings::Settings,
    },
};

/// These say which build ran, and not what it was asked to do.
const OF_BUILD: [&str; 2] = ["label", VERSION];

pub(super) struct Pair<'a> {
    pub name: String,
    pub base: &'a Point,
    pub new: &'a Point,
}

/// The label that all runs of `set` have, or else its folder.
pub(super) fn name_of(set: &ResultSet) -> String {
    let label = common_value(set, Key::new("label")).filter(|label| !label.is_empty());
    label.unwrap_or_else(|| set.root.display().to_string())
}

fn common_value(set: &ResultSet, key: Key) -> Option<String> {
    let values = set.points.iter().map(|point| point.chosen.value(key).text);
    values.dedup().exactly_one().ok()
}

/// `sets` are the base and the new results. `ignored` names flags.
pub(super) fn pair<'a>(
    sets: &'a [ResultSet; 2],
    ignored: &[String],
    warnings: &mut Vec<String>,
) -> Result<Vec<Pair<'a>>, LabError> {
    let keys = keys_to_match(sets, ignored)?;
    let base = by_settings(&sets[0], &keys)?;
    let new = by_settings(&sets[1], &keys)?;
    let all = || base.keys().chain(new.keys());
    let mut varying = keys.clone();
    varying.retain(|key| !all().map(|it| it.value(*key)).all_equal());
    varying.retain(|key| sets.iter().any(|set| set.varying.contains(key)));
    let name = |point: &Point| match &varying[..] {
        [] => point.name(&[]),
        keys => point.chosen.only(keys).label(),
    };

    let mut pairs = Vec::new();
    for (settings, &base) in &base {
        if let Some(&new) = new.get(settings) {
            let name = name(base);
            pairs.push(Pair { name, base, new });
        }
    }
    if pairs.is_empty() {
        return Err(nothing_in_common(sets, &base, &new));
    }
    for (set, own, other) in [(&sets[0], &base, &new), (&sets[1], &new, &base)] {
        let alone = own.iter().filter(|(it, _)| !other.contains_key(*it));
        let alone = Vec::from_iter(alone.map(|(_, point)| name(point)));
        if !alone.is_empty() {
            warnings.push(format!("only {} has {}", name_of(set), list(alone)));
        }
    }
    if sets[0].machines != sets[1].machines {
        let [base, new] = sets.each_ref().map(|set| set.machines.iter().join(" and "));
        warnings.push(format!("the base ran on {base}, and the new runs on {new}"));
    }
    Ok(pairs)
}

fn keys_to_match(sets: &[ResultSet; 2], ignored: &[String]) -> Result<Vec<Key>, LabError> {
    let mut keys = Vec::from_iter(sets[0].points[0].resolved.0.keys().copied());
    for flag in ignored {
        let name = fold(flag.trim_start_matches('-'));
        if !keys.iter().any(|key| key.name() == name) {
            let known = keys.iter().map(|key| key.flag());
            refuse!("--ignore: {}", UnknownName::new("setting", flag, known));
        }
        keys.retain(|key| key.name() != name);
    }
    keys.retain(|key| !OF_BUILD.contains(&key.name()));
    // Two builds of one system often have a file each.
    let system = Key::new("system");
    let is_file = |name: String| !name.is_empty() && System::built_in_names().all(|it| it != name);
    if sets
        .iter()
        .all(|set| common_value(set, system).is_some_and(is_file))
    {
        keys.retain(|key| *key != system);
    }
    // What follows from other settings matches if those do.
    let points = || sets.iter().flat_map(|set| &set.points);
    if points().all(|point| point.has_default_warmup) {
        keys.retain(|key| key.name() != "warmup");
    }
    if points().all(|point| point.has_default_in_flight) {
        keys.retain(|key| key.name() != "in_flight");
    }
    Ok(keys)
}

fn by_settings<'a>(
    set: &'a ResultSet,
    keys: &[Key],
) -> Result<BTreeMap<Settings, &'a Point>, LabError> {
    let mut points = BTreeMap::new();
    for point in &set.points {
        let settings = point.chosen.only(keys).with_normalized_paths();
        if let Some(twin) = points.insert(settings, point) {
            let flags = differing(&twin.chosen, &point.chosen);
            refuse!(
                "{} holds more than one build, with runs that differ in {} alone; give each its own folder",
                set.root.display(),
                list(flags.map(Key::flag).collect())
            );
        }
    }
    Ok(points)
}

fn differing<'a>(one: &'a Settings, other: &'a Settings) -> impl Iterator<Item = Key> {
    let keys = one.0.keys().copied();
    keys.filter(|key| one.value(*key) != other.value(*key))
}

/// Names what keeps the first point of the base from the new one that is most like it.
fn nothing_in_common(
    sets: &[ResultSet; 2],
    base: &BTreeMap<Settings, &Point>,
    new: &BTreeMap<Settings, &Point>,
) -> LabError {
    let first = base.keys().next().expect("a set has a point");
    let nearest = new.keys().min_by_key(|it| differing(first, it).count());
    let nearest = nearest.expect("a set has a point");
    let contrast = |key: Key| {
        let [base, new] = [first, nearest].map(|it| it.value(key).text);
        format!("{} ({base:?} and {new:?})", key.flag())
    };
    let [base, new] = sets.each_ref().map(|set| set.root.display());
    LabError::BadInput(format!(
        "{base} and {new} have no point in common: they differ in {}. If that is the change to \
         judge, add --ignore {}",
        list(differing(first, nearest).map(contrast).collect()),
        differing(first, nearest).map(Key::flag).join(",")
    ))
}
