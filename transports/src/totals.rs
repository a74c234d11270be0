//! Structs of counters that can be added and subtracted.

/// Declares such a struct. `later - earlier` is the growth between two readings.
macro_rules! totals {
    ($(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)+
        }

        impl std::ops::Add for $name {
            type Output = Self;

            fn add(self, other: Self) -> Self {
                Self { $($field: self.$field + other.$field,)+ }
            }
        }

        impl std::ops::AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl std::iter::Sum for $name {
            fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
                all.fold(Self::default(), std::ops::Add::add)
            }
        }

        impl std::ops::Sub for $name {
            type Output = Self;

            fn sub(self, earlier: Self) -> Self {
                use $crate::totals::Growth;
                Self { $($field: self.$field.since(earlier.$field),)+ }
            }
        }
    };
}

pub(crate) use totals;

pub(crate) trait Growth: std::ops::Sub<Output = Self> + Sized {
    fn since(self, earlier: Self) -> Self {
        self - earlier
    }
}

impl Growth for f64 {}

impl Growth for u64 {
    fn since(self, earlier: Self) -> Self {
        self.saturating_sub(earlier)
    }
}
