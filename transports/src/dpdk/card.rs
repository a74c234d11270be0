//! Reads from sysfs whether a network card is ready for DPDK.

use std::{fs, path::Path};

const MELLANOX: &str = "0x15b3";
/// The vendor of Azure's MANA.
const MICROSOFT: &str = "0x1414";

pub(super) struct Card<'a> {
    sysfs: &'a Path,
    address: &'a str,
}

impl<'a> Card<'a> {
    pub fn at(address: &'a str) -> Self {
        Self {
            sysfs: Path::new("/sys"),
            address,
        }
    }

    /// Fails if the card is not there, or no hugepage is free.
    pub fn check(&self) -> Result<(), String> {
        let address = self.address;
        if !self.sysfs.join("bus/pci/devices").join(address).exists() {
            return Err(format!(
                "there is no PCI device {address}; `lspci -D` lists them"
            ));
        }
        if !self.has_free_hugepages() {
            return Err(format!(
                "the card {address} needs hugepages, and none is free; reserve some with \
                 `sudo dpdk-hugepages.py --setup 1G`"
            ));
        }
        Ok(())
    }

    fn has_free_hugepages(&self) -> bool {
        let Ok(sizes) = fs::read_dir(self.sysfs.join("kernel/mm/hugepages")) else {
            return false;
        };
        sizes
            .flatten()
            .filter_map(|size| fs::read_to_string(size.path().join("free_hugepages")).ok())
            .any(|count| count.trim() != "0")
    }

    pub fn remedy(&self) -> &'static str {
        let device = self.sysfs.join("bus/pci/devices").join(self.address);
        let vendor = fs::read_to_string(device.join("vendor")).unwrap_or_default();
        // Their DPDK drivers are bifurcated: they work through the kernel's.
        if [MELLANOX, MICROSOFT].contains(&vendor.trim()) {
            return "this card must stay bound to its kernel driver, and needs root, rdma-core \
                    and the module ib_uverbs";
        }
        let driver = fs::read_link(device.join("driver")).unwrap_or_default();
        let dpdk_drivers = ["vfio-pci", "igb_uio", "uio_pci_generic"];
        if dpdk_drivers.iter().any(|name| driver.ends_with(name)) {
            return "the card is bound for DPDK, so it needs root, or is in use, or its DPDK \
                    driver is not installed";
        }
        "bind the card to vfio-pci with dpdk-devbind.py"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDRESS: &str = "0000:3b:00.1";

    fn sysfs(vendor: &str, driver: &str, free_hugepages: u32) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        let device = root.path().join("bus/pci/devices").join(ADDRESS);
        fs::create_dir_all(&device).unwrap();
        fs::write(device.join("vendor"), format!("{vendor}\n")).unwrap();
        std::os::unix::fs::symlink(format!("../drivers/{driver}"), device.join("driver")).unwrap();
        for (size, free) in [("2048kB", 0), ("1048576kB", free_hugepages)] {
            let pages = root
                .path()
                .join(format!("kernel/mm/hugepages/hugepages-{size}"));
            fs::create_dir_all(&pages).unwrap();
            fs::write(pages.join("free_hugepages"), format!("{free}\n")).unwrap();
        }
        root
    }

    fn card(sysfs: &tempfile::TempDir) -> Card<'_> {
        Card {
            sysfs: sysfs.path(),
            address: ADDRESS,
        }
    }

    #[test]
    fn a_card_needs_a_free_hugepage_of_any_size() {
        assert_eq!(card(&sysfs("0x8086", "vfio-pci", 1)).check(), Ok(()));
        let refusal = card(&sysfs("0x8086", "vfio-pci", 0)).check().unwrap_err();
        assert!(refusal.contains("needs hugepages"), "{refusal}");
    }

    #[test]
    fn the_remedy_suits_the_card_and_its_driver() {
        for (vendor, driver, remedy) in [
            ("0x8086", "ice", "bind the card to vfio-pci"),
            ("0x8086", "vfio-pci", "the card is bound for DPDK"),
            ("0x15b3", "mlx5_core", "this card must stay bound"),
            ("0x15b3", "vfio-pci", "this card must stay bound"),
        ] {
            let given = card(&sysfs(vendor, driver, 1)).remedy();
            assert!(given.starts_with(remedy), "{vendor} on {driver}: {given}");
        }
    }
}
