//! Traffic files and flags that are refused, and how.

use crate::support::Lab;

const FILE: &str = r#"every = "1s"
[[step]]
name = "block"
from = "leader"
to = "all"
size = "1kB"
[[step]]
name = "vote"
from = "all"
to = "leader"
size = "200B"
after = "block"
[done]
at = "leader"
after = "vote"
count = "2f+1"
"#;

#[test]
fn a_pattern_that_cannot_work_is_refused_with_its_file_and_line() {
    for (old, new, cause) in [
        (
            r#"after = "block""#,
            r#"after = "vote""#,
            "line 12: vote waits for itself",
        ),
        (
            r#"size = "1kB""#,
            "size = 9\nafter = 'vote'",
            "line 7: block waits for itself, through vote",
        ),
        (
            r#"after = "block""#,
            r#"after = "blok""#,
            r#"line 12: unknown step "blok""#,
        ),
        (
            r#""2f+1""#,
            "5",
            "line 16: count 5 takes vote from 5 nodes, and 4 of the 4 send it",
        ),
        (
            r#"after = "block""#,
            "after = 'block'\ncount = 2",
            "line 13: count 2 takes block from 2",
        ),
        (
            r#"at = "leader""#,
            r#"at = "all""#,
            "line 15: a round would not be done at all",
        ),
        (
            r#"at = "leader""#,
            "at = 9",
            "line 14: there are 4 nodes, not 9",
        ),
        (
            r#"to = "all""#,
            r#"to = "r4""#,
            "line 5: there is no node r4",
        ),
        (
            r#""2f+1""#,
            "1",
            "line 15: a node has its own message at once",
        ),
        (
            r#""1kB""#,
            r#""17MiB""#,
            "line 6: size: 17MiB is above the limit",
        ),
        (r#""1kB""#, r#""1..2MB""#, "line 6: size: give both ends"),
        (r#"size = "200B""#, "", "line 8: this step lacks `size`"),
        (
            r#"size = "200B""#,
            "size = 9\ncoded = '1/2'",
            "line 12: vote: a coded message goes to all",
        ),
        (
            r#"size = "1kB""#,
            "size = 9\nevery = '1s'",
            "line 16: vote is background traffic",
        ),
        (
            r#""vote"
from"#,
            "'Block'\nfrom",
            "line 8: two steps are named Block",
        ),
        ("every", "format = 2\nevery", "line 1: format 2"),
    ] {
        let lab = Lab::with_file("t.toml", &FILE.replacen(old, new, 1));
        lab.execute("run --traffic t.toml")
            .assert_refused(2, &format!("t.toml, {cause}"));
        assert!(!lab.path("results").exists());
    }
}

#[test]
fn flags_that_do_not_go_with_a_pattern_are_refused() {
    for (flags, cause) in [
        ("--traffic dga", "did you mean dag?"),
        ("--traffic-set every=1s", "--traffic-set needs --traffic"),
        (
            "--traffic dag --traffic-set blok.size=1",
            "did you mean block?",
        ),
        (
            "--traffic dag --traffic-set size=1",
            "written as in block.size",
        ),
        ("--traffic dag --batch 7", "--batch is for consensus"),
        (
            "--traffic leader-block --leader fixed",
            "--leader is for consensus",
        ),
        ("--traffic dag --impair all", "--impair is for consensus"),
        ("--traffic dag --fault silent:r0", "is for consensus"),
        ("--traffic dag -n 1", "two nodes or more"),
        (
            "--traffic dag --traffic-set block.size=16MB -n 1000 --backend sim --proto rudp",
            "half of this machine's memory",
        ),
    ] {
        Lab::new()
            .execute(&format!("run {flags}"))
            .assert_refused(2, cause);
    }
}

#[test]
fn a_printed_preset_is_the_preset() {
    let printed = Lab::new().execute("profiles mempool").stdout;
    assert!(printed.contains("Narwhal"));
    let lab = Lab::with_file("mine.toml", &printed);
    let steps =
        |name: &str| lab.execute(&format!("profiles {name} --json")).json(0)["steps"].clone();
    assert_eq!(steps("mine.toml"), steps("mempool"));
}
