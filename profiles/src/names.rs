//! Names as users type them: letter case is ignored, and a typo gets a suggestion.

use std::fmt;

use unicode_normalization::UnicodeNormalization;

/// A name that is none of the known ones.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct UnknownName {
    kind: &'static str,
    given: String,
    known: Vec<String>,
}

impl UnknownName {
    /// Reports `given` as an unknown `kind` of thing, such as a "protocol".
    pub fn new(
        kind: &'static str,
        given: &str,
        known: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        Self {
            kind,
            given: given.to_owned(),
            known: known.into_iter().map(|name| name.to_string()).collect(),
        }
    }

    fn nearest(&self) -> Option<&String> {
        let given = fold(&self.given);
        let distance = |name: &str| {
            if given.len() > 2 && name.starts_with(&given) {
                1
            } else {
                strsim::osa_distance(&given, name)
            }
        };
        // The typo may be in one word of a long name, such as "EU (Paris) eu-west-3".
        let min_distance = |name: String| {
            let words = name.split_whitespace().map(distance);
            words.fold(distance(&name), usize::min)
        };
        self.known
            .iter()
            .map(|name| (min_distance(fold(name)), name))
            .filter(|(edits, name)| *edits < name.len().max(given.len()))
            .min_by_key(|(edits, _)| *edits)
            .map(|(_, name)| name)
    }
}

impl fmt::Display for UnknownName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = self.known.join(", ");
        write!(f, "unknown {} {:?} (known: {known})", self.kind, self.given)?;
        match self.nearest() {
            Some(name) => write!(f, "; did you mean {name}?"),
            None => Ok(()),
        }
    }
}

/// The form in which names are compared: lower case, with `-` and `_` alike, in Unicode's
/// normalization form C.
pub fn fold(name: &str) -> String {
    let composed: String = name.trim().nfc().collect();
    composed.to_lowercase().replace('-', "_")
}

/// Finds `given` in a table of names.
pub fn look_up<T: Copy>(
    kind: &'static str,
    given: &str,
    table: &[(&str, T)],
) -> Result<T, UnknownName> {
    let wanted = fold(given);
    table
        .iter()
        .find(|(name, _)| fold(name) == wanted)
        .map(|(_, value)| *value)
        .ok_or_else(|| UnknownName::new(kind, given, table.iter().map(|(name, _)| name)))
}

/// Stores a type as the text that its `Display` writes and its `FromStr` reads.
#[macro_export]
macro_rules! serde_as_text {
    ($type:ty) => {
        impl $crate::__serde::Serialize for $type {
            fn serialize<S: $crate::__serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> $crate::__serde::Deserialize<'de> for $type {
            fn deserialize<D: $crate::__serde::Deserializer<'de>>(
                from: D,
            ) -> Result<Self, D::Error> {
                <String as $crate::__serde::Deserialize>::deserialize(from)?
                    .parse()
                    .map_err($crate::__serde::de::Error::custom)
            }
        }
    };
}

/// Declares an enum together with the names by which users choose its variants.
#[macro_export]
macro_rules! named_enum {
    (
        $(#[$meta:meta])*
        $visibility:vis enum $type:ident($kind:literal) {
            $($(#[$variant_meta:meta])* $variant:ident = $name:literal,)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility enum $type {
            $($(#[$variant_meta])* $variant,)+
        }

        impl $type {
            /// Every variant, in the order of declaration.
            #[allow(unused)]
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// The name of this variant.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::names::UnknownName;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $crate::names::look_up($kind, text, &[$(($name, Self::$variant),)+])
            }
        }

        $crate::serde_as_text!($type);
    };
}

#[cfg(test)]
mod tests {
    use crate::Protocol;

    #[test]
    fn letter_case_is_ignored() {
        assert_eq!("SCTP".parse(), Ok(Protocol::Sctp));
    }

    #[test]
    fn a_typo_lists_the_known_names_and_suggests_the_nearest() {
        let error = "scpt".parse::<Protocol>().unwrap_err().to_string();
        assert!(error.starts_with(r#"unknown protocol "scpt" (known: tcp, sctp"#));
        assert!(error.ends_with("did you mean sctp?"), "{error}");
    }

    #[test]
    fn a_name_far_from_all_gets_no_suggestion() {
        let error = "xyz".parse::<Protocol>().unwrap_err().to_string();
        assert!(!error.contains("did you mean"), "{error}");
    }
}
