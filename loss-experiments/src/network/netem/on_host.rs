//! netem on a real host, for the lab's packets alone.
//!
//! The interface keeps its own qdisc. Filters on its way out lead each node's packets through an
//! ifb device of the lab's, which has a netem for each link. A shell that waits for this process to
//! end takes it all away, so that not even SIGKILL leaves anything behind.

use std::{
    collections::BTreeSet,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use super::commands::{Link, Plan};
use crate::{
    LabError,
    network::{Flow, Impairment},
    tools::Tool,
};

/// Its arguments are tc, ip, the filters' preference, the ifb devices, the interfaces, and those of
/// them that had no clsact. Its own output stays open, so that ssh waits for it.
const GUARD: &str = r#"
trap '' HUP INT TERM PIPE
set -f
read -r _
{
  for interface in $5; do "$1" filter del dev "$interface" egress pref "$3"; done
  for device in $4; do "$2" link del dev "$device"; done
  for interface in $6; do
    others=$("$1" filter show dev "$interface" egress; "$1" filter show dev "$interface" ingress)
    [ -n "$others" ] || "$1" qdisc del dev "$interface" clsact
  done
} >/dev/null 2>&1
"#;

/// A rate that no host reaches, where htb only sorts.
const OUT_OF_REACH: u64 = 30_000_000_000;

fn tc_shows(arguments: &[&str]) -> Result<String, LabError> {
    Ok(String::from_utf8_lossy(&Tool::TC.command()?.args(arguments).output()?.stdout).into_owned())
}

/// What to do, the ifb devices that it makes, and the shell that undoes it once its input closes.
pub(super) fn plan(
    flows: &[Flow],
    impairment: &Impairment,
) -> Result<(Plan, Vec<String>, Child), LabError> {
    let interfaces: BTreeSet<_> = flows.iter().map(|flow| &*flow.interface).collect();
    let (mut plan, mut bare, mut filters) = (Plan::default(), Vec::new(), String::new());
    for interface in &interfaces {
        if !tc_shows(&["qdisc", "show", "dev", interface])?.contains("qdisc clsact") {
            plan.install
                .push(format!("qdisc add dev {interface} clsact"));
            bare.push(*interface);
        }
        filters += &tc_shows(&["filter", "show", "dev", interface, "egress"])?;
    }
    let process = std::process::id();
    let mut preferences = (20_000 + process % 20_000)..;
    let preference = preferences
        .find(|number| !filters.contains(&format!("pref {number} ")))
        .unwrap_or_default();

    let mut devices = Vec::new();
    for flow in flows {
        let (device, class) = (
            format!("tlab{process:x}-{}", flow.from.host),
            2 + u16::from(flow.to.host),
        );
        let rate = impairment
            .capacity(flow.from.host.into())
            .bandwidth
            .bits_per_second()
            .unwrap_or(OUT_OF_REACH);
        let burst = (rate / 8 / 4_000).max(3_000);
        let shaping = format!("ceil {rate}bit burst {burst} cburst {burst} quantum 1514");
        if !devices.contains(&device) {
            plan.devices.push(format!("link add {device} up type ifb"));
            plan.install
                .push(format!("qdisc add dev {device} root handle 1: htb"));
            plan.install.push(format!(
                "class add dev {device} parent 1: classid 1:1 htb rate {rate}bit {shaping}"
            ));
            devices.push(device.clone());
        }
        // Each link has next to nothing of its own, and borrows from the node's bandwidth.
        let own = (rate / 128).max(8_000);
        plan.install.push(format!(
            "class add dev {device} parent 1:1 classid 1:{class:x} htb rate {own}bit {shaping}"
        ));
        let mut link = Link::new(&[flow.from], flow.to, Some(class), impairment);
        link.device.clone_from(&device);
        plan.add_link(link);
        for selector in flow.selectors() {
            let interface = &flow.interface;
            plan.install.extend([
                format!("filter add dev {device} parent 1: protocol ip pref 1 u32 {selector} flowid 1:{class:x}"),
                format!("filter add dev {interface} egress protocol ip pref {preference} u32 {selector} action mirred egress redirect dev {device}"),
            ]);
        }
    }

    let guard = Command::new("sh")
        .args(["-c", GUARD, "transport-lab-guard"])
        .args([Tool::TC.find()?, Tool::IP.find()?])
        .args([
            preference.to_string(),
            devices.join(" "),
            Vec::from_iter(interfaces).join(" "),
            bare.join(" "),
        ])
        .stdin(Stdio::piped())
        .process_group(0)
        .spawn()?;
    Ok((plan, devices, guard))
}
