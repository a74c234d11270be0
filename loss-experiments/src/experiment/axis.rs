//! The values that one flag takes in a sweep.

use profiles::names;

#[derive(Debug, Clone)]
pub(super) struct Axis {
    /// The flag, without its `--`.
    pub key: String,
    /// Each is one value or, for a repeatable flag, any number of them.
    pub choices: Vec<Vec<String>>,
    /// `None` for an axis from the command line.
    pub line: Option<usize>,
}

impl Axis {
    /// `rate` and `in-flight` replace each other too, and `set` only the values that it names.
    pub fn replaces(&self, old: &Self) -> bool {
        if self.key == "set" && old.key == "set" {
            let own = self.profile_keys();
            return own.is_empty() || old.profile_keys().iter().all(|key| own.contains(key));
        }
        let is_load = |axis: &Self| ["rate", "in-flight"].contains(&axis.key.as_str());
        old.key == self.key || (is_load(self) && is_load(old))
    }

    /// The keys of the RTO profile that it changes, if it is a `set`.
    pub fn profile_keys(&self) -> Vec<String> {
        if self.key != "set" {
            return Vec::new();
        }
        let values = self.choices.iter().flatten();
        values.map(|value| profile_key(value)).collect()
    }
}

/// The `min` of `min=20ms`.
pub(super) fn profile_key(value: &str) -> String {
    names::fold(value.split('=').next().unwrap_or(value))
}
