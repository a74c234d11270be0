//! Finds usrsctp for the feature `sctp`, and builds the shim for the feature `dpdk`.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "sctp")]
    pkg_config::Config::new()
        .atleast_version("0.9.5")
        .probe("usrsctp")
        .map_err(|error| {
            format!("usrsctp 0.9.5 is needed: apt-get install libusrsctp-dev pkg-config ({error})")
        })?;
    #[cfg(feature = "dpdk")]
    build_dpdk_shim()?;
    Ok(())
}

/// A shared library that the binary carries and loads on demand, so that it runs without DPDK.
/// Without DPDK at build time, the file is empty.
#[cfg(feature = "dpdk")]
fn build_dpdk_shim() -> Result<(), Box<dyn Error>> {
    use std::{env, fs, path::PathBuf};

    const SHIM: &str = "src/dpdk/shim.c";
    println!("cargo::rerun-if-changed={SHIM}");
    // Installing DPDK later puts its description into one of these folders.
    let folders = pkg_config::get_variable("pkg-config", "pc_path").unwrap_or_default();
    for folder in env::split_paths(&folders).filter(|folder| folder.is_dir()) {
        println!("cargo::rerun-if-changed={}", folder.display());
    }

    let library = PathBuf::from(env::var("OUT_DIR")?).join("dpdk-shim.so");
    let Ok(dpdk) = pkg_config::Config::new()
        .cargo_metadata(false)
        .probe("libdpdk")
    else {
        return Ok(fs::write(library, [])?);
    };
    let mut compiler = cc::Build::new()
        .opt_level(2)
        .debug(false)
        .get_compiler()
        .to_command();
    compiler.args(["-shared", "-fPIC", "-o"]);
    compiler.arg(library).arg(SHIM);
    if env::var("CARGO_CFG_TARGET_ARCH")? == "x86_64" {
        // What DPDK's inline functions need, and its libraries assume.
        compiler.arg("-msse4.2");
    }
    for path in &dpdk.include_paths {
        compiler.arg("-isystem").arg(path);
    }
    for path in &dpdk.link_paths {
        compiler.arg("-L").arg(path);
    }
    compiler.args([
        "-lrte_bus_vdev",
        "-lrte_eal",
        "-lrte_ethdev",
        "-lrte_mbuf",
        "-lrte_mempool",
        "-Wl,--as-needed",
    ]);
    compiler.args(dpdk.libs.iter().map(|library| format!("-l{library}")));
    let output = compiler.output()?;
    for line in String::from_utf8_lossy(&output.stderr).lines() {
        println!("cargo::warning={line}");
    }
    if !output.status.success() {
        return Err(format!("{SHIM} does not compile").into());
    }
    Ok(())
}
