//! A setting as a dimension of a report. All that is known of it comes from its declaration.

use std::{any::TypeId, sync::LazyLock};

use clap::{Arg, Args, Command};
use profiles::{Bandwidth, ByteSize, Percent, Span, network::Queue};

use crate::{
    RunConfig,
    config::dimension::{Category, NotADimension, Position, Unit},
};

/// Separates runs whose profile files had the same name and different contents.
pub(super) const PROFILE_EDITION: &str = "profile_edition";
/// The same for tables of costs.
pub(super) const COSTS_EDITION: &str = "costs_edition";
/// The lab's version. It is no setting, but it decides what the settings mean.
pub(super) const VERSION: &str = "version";

pub(super) static RUN: LazyLock<Command> =
    LazyLock::new(|| RunConfig::augment_args(Command::new("run")));

/// The flags of `run`, and the three dimensions above.
static DIMENSIONS: LazyLock<Vec<Arg>> = LazyLock::new(|| {
    let mut args: Vec<_> = RUN.get_arguments().cloned().collect();
    args.retain(|arg| arg.get::<NotADimension>().is_none());
    let costs = args.iter().find(|arg| arg.get_id() == "costs");
    args.push(costs.expect("run has --costs").clone().id(COSTS_EDITION));
    args.push(Arg::new(PROFILE_EDITION).add(Category::Choice));
    args.push(Arg::new(VERSION).add(Category::Network));
    args
});

/// One dimension. Keys sort in the order of labels and columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub category: Category,
    position: u8,
    pub arg: &'static Arg,
}

impl Key {
    /// The dimension that a stored `config` has under `name`, if that is one.
    pub fn find(name: &str) -> Option<Self> {
        let arg = DIMENSIONS.iter().find(|arg| arg.get_id() == name)?;
        Some(Self {
            category: category_of(arg),
            position: arg.get().map_or(u8::MAX, |Position(position)| *position),
            arg,
        })
    }

    /// For a dimension that the report treats specially.
    pub fn new(name: &str) -> Self {
        Self::find(name).expect("the report names only dimensions")
    }

    pub fn name(self) -> &'static str {
        self.arg.get_id().as_str()
    }

    pub fn flag(self) -> String {
        self.name().replace('_', "-")
    }

    pub fn is_choice(self) -> bool {
        self.category == Category::Choice
    }

    pub fn unit(self) -> Option<Unit> {
        let by_type = [
            (TypeId::of::<Percent>(), Unit::Percent),
            (TypeId::of::<Span>(), Unit::Milliseconds),
            (TypeId::of::<Queue>(), Unit::Milliseconds),
            (TypeId::of::<ByteSize>(), Unit::Bytes),
            (TypeId::of::<Bandwidth>(), Unit::MbitPerSecond),
        ];
        let value_type = self.arg.get_value_parser().type_id();
        let of_type = by_type.into_iter().find(|(id, _)| value_type == *id);
        self.arg.get().copied().or(of_type.map(|(_, unit)| unit))
    }

    /// The heading of its column in a CSV file.
    pub fn column(self) -> String {
        let suffix = self.unit().map_or("", |unit| spellings(unit).0);
        format!("{}{suffix}", self.name())
    }

    pub fn axis_label(self) -> String {
        match self.unit() {
            Some(unit) => format!("{} ({})", self.flag(), spellings(unit).1),
            None => self.flag(),
        }
    }
}

/// How a column's heading ends, and how an axis names the unit.
fn spellings(unit: Unit) -> (&'static str, &'static str) {
    match unit {
        Unit::Count(things) => ("", things),
        Unit::Percent => ("_percent", "%"),
        Unit::Milliseconds => ("_ms", "ms"),
        Unit::Bytes => ("_bytes", "bytes"),
        Unit::MbitPerSecond => ("_mbit_per_s", "Mbit/s"),
    }
}

fn category_of(arg: &Arg) -> Category {
    match (arg.get(), arg.get_help_heading()) {
        (Some(declared), _) => *declared,
        (None, Some("Transport" | "Consensus" | "Signatures")) => Category::Choice,
        (None, Some("Network" | "Real hosts")) => Category::Network,
        (None, _) => Category::Workload,
    }
}
