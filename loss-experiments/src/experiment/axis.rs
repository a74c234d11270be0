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
    /// Whether its values are `KEY=VALUE`.
    pub fn is_keyed(flag: &str) -> bool {
        ["set", "traffic-set"].contains(&flag)
    }

    /// `rate` and `in-flight` replace each other too, and `set` only the values that it names.
    pub fn replaces(&self, old: &Self) -> bool {
        if Self::is_keyed(&self.key) && old.key == self.key {
            let own = self.profile_keys();
            return own.is_empty() || old.profile_keys().iter().all(|key| own.contains(key));
        }
        let is_load = |axis: &Self| ["rate", "in-flight"].contains(&axis.key.as_str());
        old.key == self.key || (is_load(self) && is_load(old))
    }

    /// The keys of the RTO profile or the pattern that it changes, if any.
    pub fn profile_keys(&self) -> Vec<String> {
        if !Self::is_keyed(&self.key) {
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
