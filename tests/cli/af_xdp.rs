//! DPDK on XDP sockets, which only the machine's real root may open.

use crate::support::Lab;

#[test]
fn anyone_but_root_is_told_what_it_needs() {
    // The root of a user namespace is no root of the machine, whoever runs this.
    let arguments = "run --proto dpdk --dpdk-device af_xdp";
    let refused = Lab::new().execute_within(r#"exec "$@""#, arguments);
    refused.assert_refused(3, "af_xdp needs root");
}

/// `make test-full` says so if it has to leave these out.
mod as_root {
    use std::fs;

    use serde_json::Value;

    use crate::{
        runs::assert_loss_within_5_sigma,
        support::{Finished, Lab, number},
    };

    fn lab() -> Lab {
        assert!(rustix::process::geteuid().is_root(), "this test needs root");
        Lab::new()
    }

    #[test]
    #[ignore = "needs root: make test-full"]
    fn replicas_commit_under_loss() {
        let arguments =
            "run --json --proto dpdk --dpdk-device af_xdp --loss 2% --seed 7 --duration 2s";
        let result = lab().execute(arguments).json(0);
        assert_loss_within_5_sigma(&result, 0.02);
        assert!(number(&result, "consensus/blocks") > 20.0);
    }

    /// The hosts are the two ends of a veth. One replica ends in order, and one by SIGKILL.
    #[test]
    #[ignore = "needs root and Ansible: make test-full"]
    fn on_hosts_it_has_an_interface_of_its_own_and_leaves_no_program_there() {
        let lab = lab();
        let inventory = "[replicas]\na lab_dpdk_address=10.8.0.1/24\nb lab_dpdk_address=10.8.0.2/24\n\
            [clients]\na\n[all:vars]\nansible_connection=local\nlab_address=127.0.0.1\n\
            lab_dpdk_device=af_xdp\nlab_folder={{ inventory_dir }}";
        fs::write(lab.path("hosts.ini"), inventory).unwrap();
        let script = r#"
            PATH=$PATH:/sbin
            ip link set lo up
            ip link add xa up type veth peer name xb
            ip link set xb up
            ip address add 10.8.0.1/24 dev xa
            ip address add 10.8.0.2/24 dev xb
            "$@" >result.json || echo "exit $?" >&2
            for _ in $(seq 100); do ip link | grep -q xdp || break; sleep 0.1; done
            ip -json link >links.json
        "#;
        let arguments = "run --json --inventory hosts.ini --proto dpdk -n 2 --warmup 0 --duration 2s \
            --fault crash:r1@1500ms";
        let wrapper = ["unshare", "--net", "sh", "-ec", script, "sh"];
        let output = lab.command_under(&wrapper, arguments).output().unwrap();
        let read = |name| fs::read(lab.path(name)).unwrap();
        let result: Value = serde_json::from_slice(&read("result.json"))
            .unwrap_or_else(|_| panic!("{:?}", Finished::from(output)));
        assert!(number(&result, "requests/completed") > 0.0);
        assert_eq!(result["hosts"][1]["dpdk_device"], "af_xdp");
        let links: Vec<Value> = serde_json::from_slice(&read("links.json")).unwrap();
        assert!(links.iter().any(|link| link["ifname"] == "xb"));
        assert!(links.iter().all(|link| link["xdp"].is_null()), "{links:?}");
    }
}
