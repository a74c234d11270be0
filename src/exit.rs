//! The exit statuses, which scripts rely on.

#[derive(Clone, Copy)]
pub struct Exit(pub u8);

impl Exit {
    pub const DONE: Self = Self(0);
    pub const FAILED: Self = Self(1);
    pub const BAD_INPUT: Self = Self(2);
    pub const UNAVAILABLE: Self = Self(3);
    pub const INTERRUPTED: Self = Self(130);

    pub fn done_unless(interrupted: bool) -> Self {
        if interrupted {
            Self::INTERRUPTED
        } else {
            Self::DONE
        }
    }
}
