//! System files.
#![allow(clippy::unwrap_used)]

use profiles::System;

#[test]
fn the_sample_of_format_1_opens_whole_and_is_written_back() {
    let system = System::parse("s", include_str!("samples/system-1.toml")).unwrap();
    assert_eq!(
        system.replica,
        "my-node --id $LAB_HOST \\\n  --data \"$LAB_DIR\"\n"
    );
    assert_eq!(system.ready.as_deref(), Some("my-ctl health"));
    assert_eq!(system.ready_timeout.to_string(), "5s");
    assert_eq!(
        (system.rate, &system.ports[..]),
        (Some(2.5), &[7000, 7001][..])
    );
    assert_eq!(
        (&*system.needs[0], system.package.as_deref()),
        ("my-node", Some("mine"))
    );
    assert_eq!(System::parse("s", &system.to_toml()).unwrap(), system);
}

#[test]
fn a_bad_file_is_refused_by_its_line() {
    for (text, cause) in [
        ("replica = 'a'", "line 1: this system lacks `client`"),
        (
            "replica = 'a'\nclient = ' '",
            "line 2: the command `client` is empty",
        ),
        ("replica = 'a'\nclinet = 'b'", "line 2: unknown key"),
        (
            "replica = ['a', 'b']",
            "line 1: replica takes a single value",
        ),
        ("replica = \"a\\u0000\"", "holds a NUL"),
        ("ports = [1, 70000]", "from 1 to 65535"),
        ("rate = 'nan'", "requests a second"),
        ("ready_timeout = '0s'", "above 0"),
        ("format = 2\nnodes = 'a'", "format 2"),
    ] {
        let error = System::parse("s", text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
