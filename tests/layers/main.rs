//! The structure of the source: no cycle among the files or folders of any crate, and layers that
//! use only the layers below them. The tests read the workspace in the current directory.
#![allow(clippy::unwrap_used)]

mod cycles;
mod imports;

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::imports::{Import, imports_of_crate};

/// The top-level modules of `loss-experiments`, lowest first. Each uses only those before it.
const LAYERS: &[&str] = &[
    "error",
    "warning",
    "numbers",
    "files",
    "tools",
    "load",
    "netlab",
    "traffic",
    "floor",
    "config",
    "result",
    "workload",
    "run",
    "experiment",
    "analyze",
    "doctor",
    "explain",
    "sweep",
    "report",
    "tune",
    "bench",
    "serve",
    "lib",
];

/// Folders, and a crate that their code and manifests must not name.
const FORBIDDEN_CRATES: &[(&str, &str)] = &[
    ("loss-experiments/src/netlab", "consensus_shim"),
    ("loss-experiments/src/netlab", "clap"),
    ("transports", "consensus_shim"),
];

/// The Rust files and manifests under a folder, sorted.
fn sources(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_string_lossy();
        if name.ends_with(".rs") || name == "Cargo.toml" {
            files.push(path);
        } else if path.is_dir() && name != "target" && !name.starts_with('.') {
            files.extend(sources(&path));
        }
    }
    files.sort();
    files
}

/// The modules in `src` that `layers` lacks, and the imports of a higher layer by a lower one.
fn layer_violations(src: &Path, layers: &[&str]) -> Vec<String> {
    let module_of = |file: &Path| {
        let top = Path::new(file.strip_prefix(src).unwrap().iter().next().unwrap());
        top.file_stem().unwrap().to_string_lossy().into_owned()
    };
    let layer_of = |file: &Path| layers.iter().position(|layer| *layer == module_of(file));

    let mut violations = Vec::new();
    for file in sources(src) {
        if layer_of(&file).is_none() {
            violations.push(format!(
                "{} is not in the table of layers",
                module_of(&file)
            ));
        }
    }
    violations.dedup();
    for import in imports_of_crate(&src.join("lib.rs")) {
        let Import { from, to, .. } = &import;
        if let (Some(user), Some(used)) = (layer_of(from), layer_of(to)) {
            if user < used {
                violations.push(format!(
                    "{} is below {}: {import}",
                    layers[user], layers[used]
                ));
            }
        }
    }
    violations
}

/// The lines under a folder, other than comments, that name a crate.
fn mentions(folder: &Path, name: &str) -> Vec<String> {
    let mut found = Vec::new();
    for file in sources(folder) {
        for (index, line) in fs::read_to_string(&file).unwrap().lines().enumerate() {
            let code = line.split("//").next().unwrap().replace('-', "_");
            let mut words = code.split(|c: char| !c.is_alphanumeric() && c != '_');
            if words.any(|word| word == name) {
                found.push(format!("{}:{} names {name}", file.display(), index + 1));
            }
        }
    }
    found
}

fn assert_none(problems: &[String]) {
    assert!(problems.is_empty(), "\n{}\n", problems.join("\n"));
}

#[test]
fn no_crate_has_a_cycle_among_its_files_or_folders() {
    let mut roots = sources(Path::new("."));
    roots.retain(|file| file.ends_with("src/lib.rs") || file.ends_with("src/main.rs"));
    assert!(roots.contains(&"./transports/src/lib.rs".into()));
    let mut problems = Vec::new();
    for root in roots {
        let root = root.strip_prefix(".").unwrap();
        problems.extend(cycles::describe(&imports_of_crate(root)));
    }
    assert_none(&problems);
}

#[test]
fn the_modules_of_the_lab_use_only_lower_layers() {
    assert_none(&layer_violations(Path::new("loss-experiments/src"), LAYERS));
}

#[test]
fn the_network_lab_and_the_transports_know_no_consensus() {
    let mut problems = Vec::new();
    for (folder, name) in FORBIDDEN_CRATES {
        problems.extend(mentions(Path::new(folder), name));
    }
    assert_none(&problems);
}

/// Everything that the checks find in a small crate, with `changes` to its well-layered files.
fn check_sample_crate(changes: &[(&str, &str)]) -> Vec<String> {
    let well_layered = [
        (
            "lib.rs",
            "mod low; mod high; pub use high::Top; pub use low::*;",
        ),
        ("low/mod.rs", "mod a; mod b; pub use self::{a::A, b::B};"),
        (
            "low/a.rs",
            "pub struct A; #[cfg(test)] mod tests { use crate::Top; }",
        ),
        ("low/b.rs", "use super::A; pub struct B(A); // Not clap."),
        ("high.rs", "pub struct Top(crate::B);"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let src = folder.path();
    fs::create_dir(src.join("low")).unwrap();
    for (name, code) in well_layered.iter().chain(changes) {
        fs::write(src.join(name), code).unwrap();
    }
    let mut problems = cycles::describe(&imports_of_crate(&src.join("lib.rs")));
    problems.extend(layer_violations(src, &["low", "high", "lib"]));
    problems.extend(mentions(&src.join("low"), "clap"));
    let prefix = format!("{}/", src.display());
    problems
        .iter()
        .map(|text| text.replace(&prefix, ""))
        .collect()
}

#[test]
fn the_checks_pass_a_well_layered_crate() {
    assert_none(&check_sample_crate(&[]));
}

#[test]
fn the_checks_find_a_cycle_through_a_re_export_and_a_macro() {
    let code = "pub struct A;\nfn f() { assert!(crate::B::is_fine()); }";
    assert_eq!(
        check_sample_crate(&[("low/a.rs", code)]),
        ["a cycle of files:\n  low/a.rs:2 uses B of low/b.rs\n  low/b.rs:1 uses A of low/a.rs"]
    );
}

#[test]
fn the_checks_find_a_wrong_import_and_the_cycle_of_folders_that_it_closes() {
    let changes = [
        ("low/b.rs", "use crate::Top as Up; pub struct B(Up);"),
        ("high.rs", "use crate::low; pub struct Top(low::A);"),
    ];
    assert_eq!(
        check_sample_crate(&changes),
        [
            "a cycle of folders:\n  high.rs:1 uses A of low/a.rs\n  low/b.rs:1 uses Top of high.rs",
            "low is below high: low/b.rs:1 uses Top of high.rs",
        ]
    );
}

#[test]
fn the_checks_find_an_unlisted_module_and_a_forbidden_crate() {
    let changes = [
        ("extra.rs", ""),
        ("low/a.rs", "#[derive(clap::Args)] pub struct A;"),
    ];
    assert_eq!(
        check_sample_crate(&changes),
        [
            "extra is not in the table of layers",
            "low/a.rs:1 names clap"
        ]
    );
}
