//! Replaces functions that one shared library imports, for that library alone.
//!
//! A library calls an import through a slot of its global offset table, which the loader has filled.
//! Defining the function in the program instead would change it for every other caller too.
#![allow(unsafe_code)]

use std::{ffi::CStr, ops::Range, ptr, slice};

use libc::{Elf64_Sym, c_int, c_void, dl_phdr_info};

const DT_NULL: usize = 0;
const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: u64,
    info: u64,
    addend: i64,
}

/// A shared library in this process.
pub struct Library {
    base: usize,
    dynamic: usize,
    /// What the loader has made read-only after filling it in.
    relro: Range<usize>,
}

struct Search {
    address: usize,
    found: Option<Library>,
}

unsafe extern "C" fn visit(object: *mut dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader describes a loaded object, and `search` is what `containing` passed.
    let (object, search) = unsafe { (&*object, &mut *search.cast::<Search>()) };
    // SAFETY: the object has that many program headers.
    let headers = unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
    let base = object.dlpi_addr as usize;
    let segments = |kind| {
        let of_kind = headers.iter().filter(move |header| header.p_type == kind);
        of_kind.map(|header| {
            // An object that was linked for a higher address, as a vDSO may be, has a negative base.
            let start = base.wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        })
    };
    // SAFETY: the name is a C string, which is empty for the program itself.
    let is_library = unsafe { *object.dlpi_name != 0 };
    if is_library && segments(libc::PT_LOAD).any(|it| it.contains(&search.address)) {
        search.found = segments(libc::PT_DYNAMIC).next().map(|dynamic| Library {
            base,
            dynamic: dynamic.start,
            relro: segments(libc::PT_GNU_RELRO).next().unwrap_or_default(),
        });
    }
    search.found.is_some().into()
}

impl Library {
    /// The 64-bit shared library that has `function`.
    pub fn containing(function: *const ()) -> Option<Self> {
        let mut search = Search {
            address: function.addr(),
            found: None,
        };
        // SAFETY: `visit` takes its last argument for a `Search`.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.found.filter(|_| cfg!(target_pointer_width = "64"))
    }

    /// The value of `tag` in the dynamic section.
    fn value(&self, tag: usize) -> Option<usize> {
        let entries = ptr::with_exposed_provenance::<[usize; 2]>(self.dynamic);
        // SAFETY: the section is pairs of words, and is read up to the one that ends it.
        let entries = (0..).map(|index| unsafe { *entries.add(index) });
        let mut entries = entries.take_while(|entry| entry[0] != DT_NULL);
        entries.find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// Some loaders add the base to the addresses in the dynamic section, and some do not.
    fn table<T>(&self, tag: usize) -> Option<*const T> {
        let address = self.value(tag)?;
        let base = if address < self.base { self.base } else { 0 };
        Some(ptr::with_exposed_provenance(base + address))
    }

    fn relocations(&self, table: usize, size: usize) -> &[Relocation] {
        let (Some(first), Some(bytes)) = (self.table(table), self.value(size)) else {
            return &[];
        };
        // SAFETY: the dynamic section gives the table's place and size.
        unsafe { slice::from_raw_parts(first, bytes / size_of::<Relocation>()) }
    }

    /// The address of the slot through which the library calls `name`.
    fn slot(&self, name: &CStr) -> Option<usize> {
        let symbols = self.table::<Elf64_Sym>(DT_SYMTAB)?;
        let names = self.table::<libc::c_char>(DT_STRTAB)?;
        let calls = self.relocations(DT_JMPREL, DT_PLTRELSZ);
        let mut all = calls.iter().chain(self.relocations(DT_RELA, DT_RELASZ));
        // SAFETY: a relocation has the index of a symbol, and that the offset of its name.
        let found = all.find(|relocation| unsafe {
            let symbol = &*symbols.add((relocation.info >> 32) as usize);
            CStr::from_ptr(names.add(symbol.st_name as usize)) == name
        })?;
        Some(self.base + found.offset as usize)
    }

    /// Has the library call `replacement` in place of `name`. False if it cannot.
    ///
    /// # Safety
    ///
    /// `replacement` must be callable as `name` is, and no thread may be in the library.
    pub unsafe fn replace_import(&self, name: &CStr, replacement: *const ()) -> bool {
        let Some(slot) = self.slot(name) else {
            return false;
        };
        let page_bytes = rustix::param::page_size();
        let page = slot - slot % page_bytes;
        // The loader leaves a last, partial page writable.
        let is_protected = self.relro.contains(&slot) && page + page_bytes <= self.relro.end;
        let page = ptr::with_exposed_provenance_mut(page);
        // SAFETY: the slot is a pointer in the library's own data, whose protection is restored.
        unsafe {
            let writable = libc::PROT_READ | libc::PROT_WRITE;
            if is_protected && libc::mprotect(page, page_bytes, writable) != 0 {
                return false;
            }
            *ptr::with_exposed_provenance_mut(slot) = replacement;
            !is_protected || libc::mprotect(page, page_bytes, libc::PROT_READ) == 0
        }
    }
}
