//! CPU and peak bandwidth by role.

use super::{
    Section,
    series::{Layout, datum},
};
use crate::report::{
    chart::{Axis, Kind, Scale},
    corpus::Corpus,
};

/// How each one's columns begin, and its name.
const ROLES: [(&str, &str); 3] = [
    ("r0", "r0 (leads first)"),
    ("other_replicas", "other replicas"),
    ("clients", "clients"),
];

pub(super) fn by_role(corpus: &Corpus) -> Section {
    let layout = Layout::new(corpus, None);
    let (panels, count) = layout.panels(|_| true);
    let explanation = "For one node of each role. A peak is the rate in the node's busiest second.";
    let mut section = Section::new("CPU and bandwidth", explanation, count);
    for panel in panels {
        for (title, label, ending) in [
            ("CPU by role", "CPU (% of a core)", "cpu_percent"),
            (
                "Peak bandwidth by role: sent",
                "peak sent (Mbit/s)",
                "peak_tx_mbit_per_s",
            ),
            (
                "Peak bandwidth by role: received",
                "peak received (Mbit/s)",
                "peak_rx_mbit_per_s",
            ),
        ] {
            let series = layout.series(&panel.points, |points| {
                let of_role = |((role, _), at): (&(&str, &str), u8)| {
                    datum(points[0], at.into(), &format!("{role}_{ending}"))
                };
                ROLES.iter().zip(0..).filter_map(of_role).collect()
            });
            let roles = Scale::Steps(ROLES.map(|(_, name)| name.to_owned()).into());
            let axes = [Axis::new("role", roles), Axis::new(label, Scale::Linear)];
            section
                .charts
                .push(panel.chart(title, Kind::Dots, axes, series));
        }
    }
    section
}
