//! A host's port for DPDK, and whether DPDK can safely take it.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;
use transports::dpdk::{Device, Gateway};

use super::{
    interfaces::Interfaces,
    survey::{Survey, variable},
};

/// The inventory's `lab_dpdk_*`.
#[derive(Debug)]
pub(crate) struct DpdkPort {
    pub device: Option<Device>,
    /// The port's address and subnet.
    pub address: Option<Ipv4Net>,
    pub gateway: Option<Gateway>,
    lab_address: Ipv4Addr,
    /// The address that ssh connected to.
    ssh_address: Option<IpAddr>,
    interfaces: Interfaces,
}

impl DpdkPort {
    /// An error follows the host's name.
    pub(super) fn new(survey: &Survey, lab_address: Ipv4Addr) -> Result<Self, String> {
        let devices = "a PCI address, af_packet or af_xdp";
        let device = variable("lab_dpdk_device", &survey.dpdk_device, devices)?;
        let with_prefix = "an IPv4 address with its prefix, such as 10.1.0.5/24";
        let address = variable::<Ipv4Net>("lab_dpdk_address", &survey.dpdk_address, with_prefix)?;
        let router = variable("lab_dpdk_gateway", &survey.dpdk_gateway, "an IPv4 address")?;
        let gateway = match (router, address) {
            (Some(router), Some(own)) => Some(Gateway {
                address: router,
                prefix_len: own.prefix_len(),
            }),
            (Some(_), None) => {
                return Err("has a lab_dpdk_gateway, which needs a lab_dpdk_address".to_owned());
            }
            (None, _) => None,
        };
        Ok(Self {
            device,
            address,
            gateway,
            lab_address,
            ssh_address: survey.ssh_address(),
            interfaces: survey.interfaces(),
        })
    }

    /// The address on the interface that `af_packet` or `af_xdp` uses.
    pub fn kernel_address(&self) -> Ipv4Addr {
        self.address.map_or(self.lab_address, |own| own.addr())
    }

    pub fn interface(&self) -> Option<&str> {
        self.interfaces.with_address(self.kernel_address().into())
    }

    /// Who would be cut off if DPDK took all that arrives at `interface`.
    fn user_of(&self, interface: &str) -> Option<&'static str> {
        let is_on_it = |address| self.interfaces.with_address(address) == Some(interface);
        if self.ssh_address.is_some_and(is_on_it) {
            Some("ssh")
        } else if is_on_it(self.lab_address.into()) {
            Some("the clients")
        } else {
            None
        }
    }

    pub fn obstacle(&self, device: &Device) -> Option<String> {
        if let Device::Pci(card) = device {
            // mlx5 and its like take the traffic of a card that stays with the kernel.
            return self.interfaces.of_card(card).find_map(|interface| {
                let user = self.user_of(interface)?;
                Some(format!(
                    "has the card {card} as {interface}, which DPDK would take from {user}; name \
                     another card or a virtual function"
                ))
            });
        }
        let address = self.kernel_address();
        if self.interfaces.lack(address) {
            return Some(format!(
                "has the lab_dpdk_address {address}, which none of its interfaces has"
            ));
        }
        match device {
            Device::AfXdp => self.obstacle_to_xdp(),
            _ => None,
        }
    }

    fn obstacle_to_xdp(&self) -> Option<String> {
        let Some(interface) = self.interface() else {
            return Some(
                "lacks ip, which af_xdp needs; on Debian: sudo apt-get install iproute2".to_owned(),
            );
        };
        if let Some(user) = self.user_of(interface) {
            Some(format!(
                "would lose {user} to af_xdp, which takes all of {interface}; set lab_dpdk_address \
                 to the address of another interface, or use af_packet"
            ))
        } else if self.interfaces.with_xdp.contains(interface) {
            // DPDK would fail, and then detach that program.
            Some(format!(
                "has an XDP program on {interface} already; if it is not needed: sudo ip link set \
                 dev {interface} xdp off"
            ))
        } else if self.interfaces.multi_queue.contains(interface) {
            Some(format!(
                "has several receive queues on {interface}, and af_xdp reads only the first; run: \
                 sudo ethtool -L {interface} combined 1"
            ))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::netlab::testbed::Host;

    const FACTS: &str = r"
ssh=fd00::9 50000 fd00::1 22
address=2: eno1    inet6 fd00::1/64 scope global \       valid_lft forever
address=2: eno1    inet 10.0.1.1/24 brd 10.0.1.255 scope global eno1\       valid_lft forever
address=3: eno2    inet 10.0.2.1/24 scope global eno2\       valid_lft forever
address=3: eno2    inet 10.0.2.2/24 scope global secondary eno2:1\       valid_lft forever
address=4: busy    inet 10.0.3.1/24 scope global busy\       valid_lft forever
address=5: wide    inet 10.0.4.1/24 scope global wide\       valid_lft forever
address=6: xdp    inet 10.0.5.1/24 scope global xdp\       valid_lft forever
link=4: busy@if9: <BROADCAST,UP> mtu 1500 xdp qdisc noqueue state UP
link=6: xdp: <BROADCAST,UP> mtu 1500 qdisc noqueue state UP
sysfs=/sys/class/net/wide/queues/rx-1
sysfs=/sys/bus/pci/devices/0000:3b:00.0/net/eno1
sysfs=/sys/bus/pci/devices/0000:3b:00.1/net/wide
";

    fn port(address: &str, gateway: &str) -> Result<DpdkPort, String> {
        Host::sample("10.0.2.1", [address, gateway], FACTS).map(|host| host.dpdk)
    }

    #[test]
    fn dpdk_gets_no_interface_that_others_need_or_that_it_cannot_read() {
        for (device, address, cause) in [
            ("af_xdp", "", Some("would lose the clients")),
            ("af_xdp", "10.0.1.1/24", Some("would lose ssh")),
            ("af_xdp", "10.0.2.2/24", Some("would lose the clients")),
            ("af_xdp", "10.0.3.1/24", Some("XDP program on busy")),
            ("af_xdp", "10.0.4.1/24", Some("ethtool -L wide")),
            ("af_xdp", "10.0.5.1/24", None),
            ("af_packet", "", None),
            ("af_packet", "10.0.1.1/24", None),
            ("af_packet", "10.0.9.1/24", Some("none of its interfaces")),
            ("3b:00.0", "", Some("would take from ssh")),
            ("3b:00.1", "10.0.9.1/24", None),
        ] {
            let obstacle = port(address, "")
                .unwrap()
                .obstacle(&device.parse().unwrap());
            let is_right = match (&obstacle, cause) {
                (Some(obstacle), Some(cause)) => obstacle.contains(cause),
                (obstacle, cause) => obstacle.is_none() && cause.is_none(),
            };
            assert!(is_right, "{device} at {address}: {obstacle:?}");
        }
    }

    #[test]
    fn a_gateway_needs_an_address_with_its_prefix() {
        let gateway = Gateway {
            address: [10, 1, 0, 1].into(),
            prefix_len: 20,
        };
        assert_eq!(
            port("10.1.0.5/20", "10.1.0.1").unwrap().gateway,
            Some(gateway)
        );
        assert!(
            port("10.1.0.5", "")
                .unwrap_err()
                .contains("with its prefix")
        );
        assert!(
            port("", "10.1.0.1")
                .unwrap_err()
                .contains("needs a lab_dpdk_address")
        );
    }
}
