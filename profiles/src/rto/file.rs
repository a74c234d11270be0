//! The TOML form of a profile.

use std::collections::BTreeSet;

use toml::Table;

use super::{Override, RtoProfile, RudpCongestion, Section};
use crate::{
    ProfileError,
    document::{Document, Entry, FORMAT},
};

pub(super) fn parse(
    document: &Document,
    defaults: &[Override],
) -> Result<RtoProfile, ProfileError> {
    let mut profile = RtoProfile {
        name: document.name.clone(),
        ..RtoProfile::default()
    };
    let (mut seen, mut settings) = (BTreeSet::new(), Vec::new());
    for entry in Entry::flatten(document.entries(r#"min = "50ms""#)?) {
        let (key, value) = (&entry.key, document.text_of(&entry)?);
        if !seen.insert(key.clone()) {
            return Err(document.error_at(entry.line, format!("{key} is set twice")));
        } else if key == "description" {
            value.clone_into(&mut profile.description);
        } else {
            settings.push(Override::new(key, value).map_err(|e| document.error_at(entry.line, e))?);
        }
    }
    profile.apply(defaults);
    profile.apply(&settings);
    Ok(profile)
}

/// A timer that all sections share goes to the top, where editing it changes them all.
pub(super) fn write(profile: &RtoProfile) -> String {
    let mut file = Table::try_from(profile).expect("TOML can hold strings, numbers and booleans");
    file.remove("name");
    // Written out, it would turn off the congestion control that RUDP has on real hosts.
    if let (RudpCongestion::None, Some(rudp)) =
        (profile.rudp.congestion, file["rudp"].as_table_mut())
    {
        rudp.remove("congestion");
    }
    let timers = Section::ALL
        .iter()
        .map(|section| profile.timers(*section).by_key());
    let timers: Vec<_> = timers.collect();
    let mut top = format!("format = {FORMAT}\n");
    top.extend(
        file.remove("description")
            .map(|text| format!("description = {text}\n\n")),
    );
    for (index, (key, value)) in timers[0].into_iter().enumerate() {
        if let Some(value) = value.filter(|_| timers.iter().all(|other| other[index].1 == value)) {
            top += &format!("{key} = \"{value}\"\n");
            for section in file
                .iter_mut()
                .filter_map(|(_, section)| section.as_table_mut())
            {
                section.remove(key);
            }
        }
    }
    format!("{}\n\n{file}", top.trim_end())
}
