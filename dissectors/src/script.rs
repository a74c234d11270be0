//! The dissectors as one Lua file, and the places where it is put.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
};

use crate::DissectorError;

const FILE_NAME: &str = "transport-lab.lua";
/// How the file of every version begins.
const SIGNATURE: &str = "-- The dissectors of transport-lab ";

macro_rules! modules {
    ($($name:literal,)+) => { [$(($name, include_str!(concat!("../lua/", $name, ".lua"))),)+] };
}

/// Each after those that it requires.
const MODULES: &[(&str, &str)] = &modules![
    "bytes",
    "hotstuff_fields",
    "rudp_fields",
    "summary",
    "hotstuff",
    "stream",
    "reassembly",
    "rudp_sessions",
    "rudp",
    "carriers",
];

const PROLOGUE: &str = r#"
-- Installed and also named by -X, it is loaded twice.
local is_answered, loaded = pcall(Dissector.get, "hotstuff")
if is_answered and loaded then return end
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

/// Puts the file into the user's cache, and gives its path.
pub fn cached_path() -> Result<PathBuf, DissectorError> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let cache = cache.map_or_else(|| home().map(|home| home.join(".cache")), Ok)?;
    write_into(&cache.join("transport-lab").join(env!("CARGO_PKG_VERSION")))
}

/// Puts the file among the user's Wireshark plugins, and gives its path.
pub fn install() -> Result<PathBuf, DissectorError> {
    write_into(&home()?.join(".local/lib/wireshark/plugins"))
}

fn home() -> Result<PathBuf, DissectorError> {
    let home = env::var_os("HOME")
        .filter(|home| !home.is_empty())
        .map(PathBuf::from);
    home.ok_or_else(|| {
        DissectorError::Unavailable("HOME is not set; set it to a folder of yours".to_owned())
    })
}

/// Whole or not at all, since a Wireshark may be reading it. It replaces only the lab's own file.
pub(crate) fn write_into(folder: &Path) -> Result<PathBuf, DissectorError> {
    let (path, script) = (folder.join(FILE_NAME), script());
    let write = || {
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(script.as_bytes())?;
        draft
            .persist(&path)
            .map(drop)
            .map_err(|refused| refused.error)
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
