//! RTO profiles, network profiles and RTT matrices, in any encoding.
#![no_main]

use profiles::{NetworkProfile, RtoProfile, network::Node};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    for name in ["it.toml", "it.csv"] {
        let path = folder.path().join(name).display().to_string();
        std::fs::write(&path, bytes).unwrap();
        if let Ok(profile) = RtoProfile::load(&path) {
            RtoProfile::parse("again", &profile.to_toml()).unwrap();
        }
        if let Ok(profile) = NetworkProfile::load(&path) {
            NetworkProfile::parse("again", &profile.to_toml()).unwrap();
            let nodes = [Node::Replica(0), Node::Replica(1), Node::Client(0)];
            if profile.check(&nodes).is_ok() {
                for link in profile.links_among(&nodes) {
                    std::hint::black_box(link);
                }
            }
        }
    }
});
