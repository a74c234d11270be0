//! A transport that was not compiled in is refused. `make test-full` also runs this without any
//! of the Cargo features.

use std::process::Command;

#[test]
fn a_transport_exits_3_and_names_its_feature_only_if_that_was_left_out() {
    for (flags, feature, is_compiled) in [
        ("--proto tcp", "", true),
        ("--proto rudp", "", true),
        ("--proto tcp --tls", "tls", cfg!(feature = "tls")),
        ("--proto quic", "quic", cfg!(feature = "quic")),
        ("--proto sctp", "sctp", cfg!(feature = "sctp")),
        ("--proto rudp --tls", "dtls", cfg!(feature = "dtls")),
        ("--proto dpdk", "dpdk", cfg!(feature = "dpdk")),
    ] {
        let output = Command::new(env!("CARGO_BIN_EXE_transport-lab"))
            .args(["run", "--dry-run", "--backend", "loopback"])
            .args(flags.split(' '))
            .output()
            .unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        if is_compiled {
            assert!(output.status.success(), "{flags}: {stderr}");
        } else {
            assert_eq!(output.status.code(), Some(3), "{flags}: {stderr}");
            let remedy = format!("--features {feature}");
            assert!(stderr.contains(&remedy), "{flags}: {stderr}");
        }
    }
}
