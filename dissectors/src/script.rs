//! Bundles the dissectors into one Lua file, and installs it.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::DissectorError;

const FILE_NAME: &str = "transport-lab.lua";
/// The first words of the file, in every version.
const SIGNATURE: &str = "-- The dissectors of transport-lab ";

macro_rules! modules {
    ($($name:literal,)+) => { [$(($name, include_str!(concat!("../lua/", $name, ".lua"))),)+] };
}

/// Each module comes after those that it requires.
const MODULES: &[(&str, &str)] = &modules![
    "bytes",
    "hotstuff_fields",
    "rudp_fields",
    "traffic",
    "summary",
    "hotstuff",
    "stream",
    "reassembly",
    "rudp_sessions",
    "rudp",
    "carriers",
];

const PROLOGUE: &str = r#"
-- The file is loaded twice if it is installed and also named by -X.
local ok, loaded = pcall(Dissector.get, "hotstuff")
if ok and loaded then return end
local modules = {}
local function require(name) return modules[name] end
"#;

/// The text of the Lua file.
pub fn script() -> String {
    let version = env!("CARGO_PKG_VERSION");
    let head = format!("{SIGNATURE}{version}, for Wireshark 4.0 and later.{PROLOGUE}");
    let module =
        |(name, text): &(&str, &str)| format!("\nmodules.{name} = (function()\n{text}end)()\n");
    head + &MODULES.iter().map(module).collect::<String>()
}

/// Writes the file to the user's cache, and returns its path.
pub fn cached_path() -> Result<PathBuf, DissectorError> {
    let cache = match env::var_os("XDG_CACHE_HOME") {
        Some(path) if Path::new(&path).is_absolute() => path.into(),
        _ => home()?.join(".cache"),
    };
    write_into(&cache.join("transport-lab").join(env!("CARGO_PKG_VERSION")))
}

/// Writes the file to the user's Wireshark plugin folder, and returns its path.
pub fn install() -> Result<PathBuf, DissectorError> {
    write_into(&home()?.join(".local/lib/wireshark/plugins"))
}

fn home() -> Result<PathBuf, DissectorError> {
    match env::var_os("HOME") {
        Some(home) if !home.is_empty() => Ok(home.into()),
        _ => Err(DissectorError::Unavailable(
            "HOME is not set; set it to a folder of yours".to_owned(),
        )),
    }
}

/// Writes atomically, since Wireshark may be reading the file. It replaces only the lab's own file.
pub(crate) fn write_into(folder: &Path) -> Result<PathBuf, DissectorError> {
    let path = folder.join(FILE_NAME);
    let script = script();
    let write = || {
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(script.as_bytes())?;
        draft.persist(&path)?;
        io::Result::Ok(())
    };
    let found = fs::read(&path).unwrap_or_default();
    if found == script.as_bytes() {
        return Ok(path);
    }
    if path.symlink_metadata().is_ok() && !found.starts_with(SIGNATURE.as_bytes()) {
        return Err(DissectorError::InTheWay(format!(
            "{} was not written by transport-lab, and is left as it is; move it away first",
            path.display()
        )));
    }
    write().map_err(|error| {
        DissectorError::Failed(format!("cannot write {}: {error}", path.display()))
    })?;
    Ok(path)
}
