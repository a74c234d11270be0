//! The TOML form of a profile.

use std::collections::BTreeSet;

use toml::Table;

use super::{Override, RtoProfile, RudpCongestion, Section, setting::shared_keys};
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

/// A value that all sections share goes to the top, where editing it changes them all.
pub(super) fn write(profile: &RtoProfile) -> String {
    let mut file = Table::try_from(profile).expect("TOML can hold strings, numbers and booleans");
    file.remove("name");
    // Written out, it would turn off the congestion control that RUDP has on real hosts.
    if let (RudpCongestion::None, Some(rudp)) =
        (profile.rudp.congestion, file["rudp"].as_table_mut())
    {
        rudp.remove("congestion");
    }
    let mut top = format!("format = {FORMAT}\n");
    if let Some(text) = file.remove("description") {
        top += &format!("description = {text}\n\n");
    }
    for section in Section::ALL {
        let windows = profile.windows(*section);
        for (key, size) in [
            ("buffer", windows.buffer),
            ("send_queue", windows.send_queue),
        ] {
            if let Some(size) = size {
                file[&section.to_string()][key] = size.to_string().into();
            }
        }
    }
    for key in shared_keys() {
        let mut values = file.values().map(|section| section.get(key));
        let first = values.next().flatten();
        if let Some(value) = first.filter(|_| values.all(|other| other == first)) {
            top += &format!("{key} = {value}\n");
            for section in file.iter_mut().filter_map(|(_, it)| it.as_table_mut()) {
                section.remove(key);
            }
        }
    }
    format!("{}\n\n{file}", top.trim_end())
}
