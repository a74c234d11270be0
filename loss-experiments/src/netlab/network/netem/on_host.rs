//! netem on a real host, for the lab's packets alone.
//!
//! The interface keeps its own qdisc. Egress filters redirect each node's packets through an
//! ifb device of the lab's, which has a netem for each link. A shell that waits for this process to
//! end removes it all, so that not even SIGKILL leaves anything behind.

use std::{
    collections::BTreeSet,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};
use transports::link::Impairment;

use super::commands::{Link, Plan};
use crate::{LabError, netlab::network::Flow, tools::Tool};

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

/// A rate that no host reaches, at which htb only classifies.
const UNLIMITED_BITS_PER_SECOND: u64 = 30_000_000_000;

/// Returns the plan, the ifb devices that it creates, and the shell that undoes it once its
/// standard input closes.
pub(super) fn plan(
    flows: &[Flow],
    impairment: &Impairment,
) -> Result<(Plan, Vec<String>, Child), LabError> {
    let interfaces: BTreeSet<_> = flows.iter().map(|flow| &*flow.interface).collect();
    let mut plan = Plan::default();
    let mut without_clsact = Vec::new();
    let mut filters = String::new();
    for &interface in &interfaces {
        let qdiscs = Tool::TC.output(&["qdisc", "show", "dev", interface])?;
        if !qdiscs.contains("qdisc clsact") {
            plan.install
                .push(format!("qdisc add dev {interface} clsact"));
            without_clsact.push(interface);
        }
        filters += &Tool::TC.output(&["filter", "show", "dev", interface, "egress"])?;
    }
    let process = std::process::id();
    let mut preference = 20_000 + process % 20_000;
    while filters.contains(&format!("pref {preference} ")) {
        preference += 1;
    }

    let mut devices = Vec::new();
    for flow in flows {
        let device = format!("tlab{process:x}-{}", flow.from.host);
        let class = 2 + u16::from(flow.to.host);
        let capacity = impairment.capacity(flow.from.host.into());
        let limit = capacity.bandwidth.bits_per_second();
        let rate = limit.unwrap_or(UNLIMITED_BITS_PER_SECOND);
        let burst = (rate / 8 / 4_000).max(3_000);
        let shaping = format!("ceil {rate}bit burst {burst} cburst {burst} quantum 1514");
        if !devices.contains(&device) {
            plan.devices.push(format!("link add {device} up type ifb"));
            plan.install.extend([
                format!("qdisc add dev {device} root handle 1: htb"),
                format!(
                    "class add dev {device} parent 1: classid 1:1 htb rate {rate}bit {shaping}"
                ),
            ]);
            devices.push(device.clone());
        }
        // Each link is guaranteed almost nothing, and borrows from the node's bandwidth.
        let guaranteed = (rate / 128).max(8_000);
        plan.install.push(format!(
            "class add dev {device} parent 1:1 classid 1:{class:x} htb rate {guaranteed}bit {shaping}"
        ));
        let mut link = Link::new(&[flow.from], flow.to, Some(class), impairment);
        link.device.clone_from(&device);
        plan.add_link(link);
        for selector in flow.selectors() {
            let interface = &flow.interface;
            plan.install.extend([
                format!(
                    "filter add dev {device} parent 1: protocol ip pref 1 u32 {selector} \
                     flowid 1:{class:x}"
                ),
                format!(
                    "filter add dev {interface} egress protocol ip pref {preference} u32 \
                     {selector} action mirred egress redirect dev {device}"
                ),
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
            without_clsact.join(" "),
        ])
        .stdin(Stdio::piped())
        .process_group(0)
        .spawn()?;
    Ok((plan, devices, guard))
}
