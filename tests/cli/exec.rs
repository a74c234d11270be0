//! `exec`: arbitrary programs on the lab network.

use std::{fs, process::Command};

use crate::support::{Finished, Lab, concurrently, has_code, number, wait_for};

pub fn command(lab: &Lab, flags: &str, hosts: &[&str]) -> Command {
    let mut command = lab.command(&format!("exec {flags}"));
    command.args(hosts.iter().flat_map(|host| ["--host", host]));
    command
}

pub fn exec(lab: &Lab, flags: &str, hosts: &[&str]) -> Finished {
    command(lab, flags, hosts).output().unwrap().into()
}

/// The sequence number and the RTT in milliseconds of each reply in ping's output.
pub fn ping_replies(output: &str) -> Vec<(u32, f64)> {
    let field = |line: &str, key| Some(line.split_once(key)?.1.split(' ').next()?.to_owned());
    let answer = |line| {
        Some((
            field(line, "seq=")?.parse().ok()?,
            field(line, "time=")?.parse().ok()?,
        ))
    };
    output.lines().filter_map(answer).collect()
}

#[test]
fn each_command_has_a_host_of_its_own_and_the_last_gives_the_exit_status() {
    let lab = Lab::new();
    let report = "echo $LAB_HOST $LAB_ADDR $LAB_ADDR_0 $LAB_ADDR_2 $(ip -o -4 address show lab0)";
    let first = format!("{report} >0; mv 0 first; sleep 100");
    let last = format!("until [ -e first ]; do sleep 0.05; done; cat first; {report}; exit 42");
    let finished = exec(&lab, "", &[&first, "exit 7", &last]);
    assert_eq!(finished.code, Some(42));
    let lines: Vec<_> = finished.stdout.lines().collect();
    assert!(
        lines[0].starts_with("0 10.1.0.1 10.1.0.1 10.1.0.3 ") && lines[0].contains("10.1.0.1/24")
    );
    assert!(
        lines[1].starts_with("2 10.1.0.3 10.1.0.1 10.1.0.3 ") && lines[1].contains("10.1.0.3/24")
    );
    assert!(finished.stderr.contains("r1 exited with 7"));
}

#[test]
fn a_host_lists_its_own_interfaces_and_resolves_the_others() {
    let inspect = "ls /sys/class/net; cat /sys/class/net/lab0/address; pwd -P
        for name in r0 r1 localhost; do getent ahostsv4 $name | head -n 1 | cut -d ' ' -f 1; done";
    let lab = Lab::new();
    let finished = exec(&lab, "", &["true", inspect]);
    let folder = lab.path("").canonicalize().unwrap();
    let expected = format!(
        "lab0\nlo\n02:00:00:00:00:01\n{}\n10.1.0.1\n10.1.0.2\n127.0.0.1\n",
        folder.display()
    );
    assert_eq!(finished.stdout, expected, "{}", finished.stderr);
}

#[test]
fn the_programs_tcp_follows_the_profile_and_not_the_machine() {
    // A host's connection to itself would not take the lab's route.
    let listen = r#"perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => 7, Listen => 1);
        open(F, ">up"); sleep 100'"#;
    let connect = r#"until [ -e up ]; do sleep 0.05; done
        perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new("r0:7"); exec("ss -tin >seen") unless fork; wait'
        cd /proc/sys/net/ipv4; cat tcp_slow_start_after_idle tcp_wmem >>"$OLDPWD/seen""#;
    let inspect = |flags: &str| {
        let lab = Lab::new();
        let result = exec(&lab, &format!("--json {flags}"), &[listen, connect]).json(0);
        (result, fs::read_to_string(lab.path("seen")).unwrap())
    };
    let (result, seen) = inspect("");
    assert!(seen.contains(" cubic "), "{seen}");
    assert_eq!(result["transport"]["congestion_control"], "cubic");
    assert!(!has_code(&result, "no-effect"));

    let changes = "min=900ms tcp.congestion=reno initial_window=33 max=2s";
    let (result, seen) = inspect(&format!(
        "--rto Fast --set {}",
        changes.replace(' ', " --set ")
    ));
    for expected in [" reno ", " rto:9", " cwnd:33 ", "\n0\n", "\t33554432\n"] {
        assert!(seen.contains(expected), "{expected}: {seen}");
    }
    assert_eq!(result["transport"]["settings"]["idle_restart"], false);
    assert_eq!(number(&result, "transport/settings/buffer"), 33_554_432.0);
    assert_eq!(number(&result, "transport/min_ms"), 900.0);
    assert!(has_code(&result, "no-effect"));
}

#[test]
fn where_no_sysfs_can_be_mounted_the_programs_run_with_a_warning() {
    // As Docker does. The kernel then refuses a sysfs that would show more.
    let mask = r#"mount -t tmpfs none /sys/firmware && exec "$@""#;
    let result = Lab::new().execute_within(mask, "exec --json --host true");
    assert!(has_code(&result.json(0), "machine-visible"));
}

#[test]
fn exempting_a_link_from_loss_warns_only_if_no_lossy_link_is_left() {
    let lab = Lab::new();
    let spared = "[[link]]\nbetween = ['r0', 'r1']\nloss = 0";
    fs::write(lab.path("net.toml"), spared).unwrap();
    for (hosts, is_warned) in [(3, false), (2, true)] {
        let flags = "--json --network net.toml --loss 2%";
        let result = exec(&lab, flags, &vec!["true"; hosts]).json(0);
        assert_eq!(has_code(&result, "no-effect"), is_warned);
    }
}

pub fn assert_jitter_keeps_the_order_unless_it_is_to_reorder(backend: &str) {
    for (flag, is_ordered) in [("", true), ("--jitter-reorders", false)] {
        let flags = format!("--backend {backend} --delay 200ms --jitter 200ms {flag}");
        let hosts = ["true", "true", "ping -n -l 30 -c 30 -i 10 -w 20 r0"];
        let replies = ping_replies(&exec(&Lab::new(), &flags, &hosts).stdout);
        assert_eq!(replies.len(), 30);
        assert_eq!(replies.is_sorted_by_key(|answer| answer.0), is_ordered);
    }
}

#[test]
#[ignore = "needs ping: make test-full"]
fn jitter_keeps_the_order_on_the_switch_unless_it_is_to_reorder() {
    assert_jitter_keeps_the_order_unless_it_is_to_reorder("switch");
}

#[test]
fn the_other_commands_get_one_sigterm_and_a_grace_period() {
    let lab = Lab::new();
    let server =
        "sh -c 'trap \"sleep 0.2; echo tidied; exit\" TERM; touch up; sleep 100 & wait'; true";
    let finished = exec(&lab, "", &[server, "until [ -e up ]; do sleep 0.05; done"]);
    assert_eq!(finished.stdout, "tidied\n");
}

#[test]
fn with_json_stdout_holds_nothing_else() {
    let finished = exec(
        &Lab::new(),
        "--json --fault crash:r0@1h",
        &["sleep 100", "echo hello"],
    );
    let result = finished.json(0);
    assert!(finished.stderr.contains("hello") && result["hosts"][0]["exit_status"].is_null());
    assert!(crate::support::warns(&result, "never came"));
}

#[test]
fn a_pause_stops_a_program_and_a_crash_kills_it() {
    let lab = Lab::new();
    let clock = "while :; do date +%s%3N >>times; sleep 0.02; done";
    let faults = "--json --fault pause:r0@500ms+1s --fault crash:r0@2500ms";
    assert_eq!(
        exec(&lab, faults, &[clock, "sleep 4"]).json(0)["hosts"][0]["exit_status"],
        137
    );
    let text = fs::read_to_string(lab.path("times")).unwrap();
    let times: Vec<u64> = text.lines().map(|line| line.parse().unwrap()).collect();
    assert!(times.windows(2).any(|pair| pair[1] - pair[0] >= 900));
}

#[test]
fn not_even_a_daemon_outlives_a_sigkill() {
    let lab = Lab::new();
    let daemon = "setsid flock lock sh -c 'touch up; sleep 100' &";
    let mut runner = command(&lab, "", &[daemon, "sleep 100"]).spawn().unwrap();
    let is_free = || {
        Command::new("flock")
            .arg("-n")
            .args([lab.path("lock"), "true".into()])
            .status()
    };
    wait_for(|| lab.path("up").exists().then_some(()));
    assert!(!is_free().unwrap().success());
    runner.kill().unwrap();
    runner.wait().unwrap();
    wait_for(|| is_free().unwrap().success().then_some(()));
}

#[test]
fn what_cannot_work_is_refused_before_any_command_runs() {
    for (flags, cause) in [
        ("--backend loopback", "as --backend switch can"),
        ("--fault blackout:r2@1s+1s", "r0 to r1"),
        ("--fault silent:r0", "the lab's own replicas"),
        ("--fault restart:r0@1s+1s", "the lab's own replicas"),
        ("--backend netem --fault drop:r0-r1@1s", "one chosen packet"),
        ("--set tcp.congestion=cubik", "cubic"),
        ("--reorder 1%", "reorder needs a delay"),
        ("--backend netem --delay 5s --jitter 3s", "2.147s of jitter"),
    ] {
        let lab = Lab::new();
        exec(&lab, flags, &["touch ran", "touch ran"]).assert_refused(2, cause);
        assert!(lab.is_empty());
    }
}

#[test]
#[ignore = "needs ping: make test-full"]
fn outages_and_slow_hosts_apply_and_a_seed_drops_the_same_packets() {
    let ping = |flags| {
        let hosts = ["true", "ping -n -c 130 -i 0.02 $LAB_ADDR_0"];
        // ping hardly waits for its last replies, so those are left out.
        let mut replies = ping_replies(&exec(&Lab::new(), flags, &hosts).stdout);
        replies.retain(|(number, _)| *number <= 100);
        replies
    };
    let lossy = [
        "--loss 20% --seed 7",
        "--loss 20% --seed 7 --delay 1ms",
        "--loss 20% --seed 8",
    ];
    let [first, again, other] = concurrently(lossy, |flags| {
        ping(flags).iter().map(|a| a.0).collect::<Vec<_>>()
    });
    assert!(first == again && first != other && (40..90).contains(&first.len()));

    let replies = ping("--fault blackout:r0@700ms+1s --fault slow:r0+10ms");
    assert!((40..70).contains(&replies.len()) && replies.last().unwrap().0 == 100);
    assert!(replies.iter().all(|(_, millis)| *millis >= 10.0));
}

#[test]
#[ignore = "needs etcd: make test-full"]
fn etcd_keeps_a_value_through_the_loss_of_a_member() {
    assert_etcd_keeps_a_value_through_the_loss_of_a_member("auto");
}

pub fn assert_etcd_keeps_a_value_through_the_loss_of_a_member(backend: &str) {
    let member = concat!(
        "'",
        env!("CARGO_MANIFEST_DIR"),
        "/docs/examples/etcd-member.sh'"
    );
    let client = "export ETCDCTL_API=3
        until etcdctl --endpoints $LAB_ADDR_1:2379 put early 1; do :; done; sleep 4
        until etcdctl --endpoints $LAB_ADDR_1:2379 put late 2; do :; done
        until etcdctl --endpoints $LAB_ADDR_2:2379 get --print-value-only early z >values; do :; done";
    let flags = format!("--json --backend {backend} --loss 1% --delay 5ms --fault crash:r0@3s");
    let lab = Lab::new();
    let result = exec(&lab, &flags, &[member, member, member, client]).json(0);
    assert_eq!(fs::read_to_string(lab.path("values")).unwrap(), "1\n2\n");
    assert!(result["hosts"][0]["exit_status"] == 137 && number(&result, "network/packets") > 100.0);
}
