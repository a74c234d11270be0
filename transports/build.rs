//! Finds usrsctp, and builds the DPDK shim if DPDK is installed.

use std::{env, error::Error, fs, path::PathBuf};

const SHIM: &str = "src/dpdk/shim.c";

fn main() -> Result<(), Box<dyn Error>> {
    let usrsctp = pkg_config::Config::new()
        .atleast_version("0.9.5")
        .probe("usrsctp");
    usrsctp.map_err(|error| {
        format!("usrsctp 0.9.5 is needed: apt-get install libusrsctp-dev pkg-config ({error})")
    })?;
    // DPDK's description appears in the same folder when it is installed later.
    let descriptions = pkg_config::get_variable("usrsctp", "pcfiledir")?;
    println!("cargo::rerun-if-changed={descriptions}");
    println!("cargo::rerun-if-changed={SHIM}");
    build_dpdk_shim()
}

/// A shared library that the binary carries and loads on demand, so that it runs without DPDK.
/// Without DPDK at build time, the file is empty.
fn build_dpdk_shim() -> Result<(), Box<dyn Error>> {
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
    compiler.args(
        dpdk.link_paths
            .iter()
            .map(|path| format!("-L{}", path.display())),
    );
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
    let complaints = String::from_utf8_lossy(&output.stderr);
    complaints
        .lines()
        .for_each(|line| println!("cargo::warning={line}"));
    output
        .status
        .success()
        .then_some(())
        .ok_or_else(|| format!("{SHIM} does not compile").into())
}
