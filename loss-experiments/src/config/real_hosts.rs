//! What differs on real hosts, whose network may carry other people's traffic.

use profiles::{Override, Protocol, rto::RudpCongestion};

use super::{Backend, RunConfig};

impl RunConfig {
    /// The values that hold where neither the profile nor `--set` has one.
    pub(super) fn profile_defaults(&self) -> Vec<Override> {
        let is_rudp = matches!(self.proto, Protocol::Rudp | Protocol::Dpdk);
        if self.network.backend == Backend::Hosts && is_rudp {
            vec![
                "rudp.congestion=cubic"
                    .parse()
                    .expect("a key and its value"),
            ]
        } else {
            Vec::new()
        }
    }

    /// Whether the transport under test keeps its pace however much is lost.
    pub(crate) fn lacks_congestion_control(&self) -> bool {
        let profile = self.transport.profile.as_ref();
        match self.proto {
            // It has no acknowledgements to go by.
            Protocol::Udp => true,
            Protocol::Rudp | Protocol::Dpdk => {
                profile.is_some_and(|profile| profile.rudp.congestion == RudpCongestion::None)
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use profiles::RtoProfile;

    use super::*;

    fn lacks_it(proto: Protocol, rto: &str, set: &[&str], inventory: Option<&Path>) -> bool {
        let mut config = RunConfig {
            proto,
            inventory: inventory.map(Path::to_owned),
            ..RunConfig::default()
        };
        config.transport.rto = rto.to_owned();
        config.transport.set = set.iter().map(|one| one.parse().unwrap()).collect();
        config.resolve().unwrap().lacks_congestion_control()
    }

    #[test]
    fn rudp_has_congestion_control_on_real_hosts_unless_it_is_turned_off() {
        let folder = tempfile::tempdir().unwrap();
        let hosts = Some(folder.path());
        let file = |name: &str, text: &str| {
            let path = folder.path().join(name);
            fs::write(&path, text).unwrap();
            path.to_str().unwrap().to_owned()
        };
        let printed = file("printed.toml", &RtoProfile::load("S50").unwrap().to_toml());
        let off = file("off.toml", "[rudp]\ncongestion = \"none\"");
        for proto in [Protocol::Rudp, Protocol::Dpdk] {
            for rto in ["Default", "S50", "Fast", &printed] {
                assert!(!lacks_it(proto, rto, &[], hosts), "{proto} under {rto}");
            }
            assert!(lacks_it(proto, &off, &[], hosts));
            assert!(lacks_it(proto, "Fast", &["rudp.congestion=none"], hosts));
            assert!(!lacks_it(proto, &off, &["rudp.congestion=cubic"], hosts));
        }
        assert!(lacks_it(Protocol::Rudp, "Default", &[], None));
        assert!(lacks_it(Protocol::Udp, "Fast", &[], hosts));
    }
}
