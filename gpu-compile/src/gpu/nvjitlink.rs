//! NVIDIA's run-time linker.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::PathBuf;
use std::ptr;

use gpu_dylib::{Dylib, Search, Vendor};
use gpu_image::{Format, KernelInfo, Target};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};

use super::Strings;
use super::nvjitlink_sys::{Api, nvJitLinkHandle, nvJitLinkInputType as Input, nvJitLinkResult};
use crate::link::Library;
use crate::{Error, ErrorKind, Result};

pub(super) struct Linker(Api);

fn search(major: u32) -> Search {
    let name = match cfg!(windows) {
        true => format!("nvJitLink_{major}0_0.dll"),
        false => format!("libnvJitLink.so.{major}"),
    };
    (Search::new("nvJitLink", "GPU_NVJITLINK_LIBRARY").vendor(Vendor::Nvidia)).names([name])
}

/// Every copy that might be used with an NVRTC of this major version.
pub(super) fn files(major: u32) -> Vec<PathBuf> {
    search(major).files()
}

impl Linker {
    /// It reads only the code of compilers that are no newer than itself.
    pub(super) fn open(nvrtc: &Dylib, needed: (u32, u32)) -> Result<Self, String> {
        let accept = |library| {
            // SAFETY: the table is generated from the library's header.
            let api = unsafe { Api::load(&library) }.map_err(|missing| missing.to_string())?;
            let mut version = (0, 0);
            // SAFETY: the call writes two integers.
            unsafe { (api.nvJitLinkVersion)(&mut version.0, &mut version.1) };
            match version >= needed {
                true => Ok(Self(api)),
                false => Err(format!("it is older than NVRTC {}.{}", needed.0, needed.1)),
            }
        };
        let search = search(needed.0);
        // SAFETY: this is the name of NVIDIA's linker.
        let found = unsafe {
            (search.clone().beside(nvrtc).open_with(accept)).or_else(|_| search.open_with(accept))
        };
        found.map_err(|not_found| not_found.to_string())
    }

    /// Makes a cubin of relocatable ones, each with its name, and of libraries.
    pub(super) fn link<'a>(
        &self,
        target: Target,
        cubins: impl Iterator<Item = (&'a str, &'a [u8])>,
        libraries: &'a [Library],
    ) -> Result<Vec<u8>> {
        let mut options = Strings::new([format!("-arch={target}")])?;
        let mut inputs: Vec<_> = cubins
            .map(|(name, cubin)| (name, cubin.into(), Input::NVJITLINK_INPUT_CUBIN))
            .collect();
        inputs.extend(libraries.iter().map(|library @ Library { name, bytes }| {
            let kind = match Format::detect(bytes) {
                Ok(Format::Ptx) => {
                    return (
                        &**name,
                        Cow::from([bytes, &b"\0"[..]].concat()),
                        Input::NVJITLINK_INPUT_PTX,
                    );
                }
                Ok(Format::Cubin) => Input::NVJITLINK_INPUT_CUBIN,
                Ok(Format::Fatbin) => Input::NVJITLINK_INPUT_FATBIN,
                _ if library.is_archive() => Input::NVJITLINK_INPUT_LIBRARY,
                _ => Input::NVJITLINK_INPUT_OBJECT,
            };
            (name, bytes.into(), kind)
        }));
        let cubins = inputs
            .iter()
            .filter(|input| input.2 == Input::NVJITLINK_INPUT_CUBIN);
        refuse_duplicates(cubins.map(|input| &*input.1))?;
        let names = Strings::new(inputs.iter().map(|input| input.0))?;

        let mut link = Link(&self.0, ptr::null_mut());
        // SAFETY: the array has one C string, and the names and the bytes outlive the link.
        unsafe {
            let status = (self.0.nvJitLinkCreate)(&mut link.1, 1, options.pointers.as_mut_ptr());
            link.check(status)?;
            for ((_, bytes, kind), name) in inputs.iter().zip(&names.pointers) {
                link.check((self.0.nvJitLinkAddData)(
                    link.1,
                    *kind,
                    bytes.as_ptr().cast(),
                    bytes.len(),
                    *name,
                ))?;
            }
        }
        link.finish()
    }
}

/// nvJitLink would print a message, pick one, and report success.
fn refuse_duplicates<'a>(cubins: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let mut defined = HashSet::new();
    for file in cubins.filter_map(|cubin| ElfFile64::<LittleEndian>::parse(cubin).ok()) {
        let own = file
            .symbols()
            .filter(|it| it.is_global() && !it.is_weak() && it.section_index().is_some());
        if let Some(name) = own
            .filter_map(|it| it.name().ok())
            .find(|name| !defined.insert(*name))
        {
            let message = format!(
                "`{}` is defined in more than one of the linked sources",
                KernelInfo::new(name, []).name()
            );
            return Err(Error::new(ErrorKind::Compile, message));
        }
    }
    Ok(())
}

struct Link<'a>(&'a Api, nvJitLinkHandle);

impl Link<'_> {
    fn finish(self) -> Result<Vec<u8>> {
        let (Self(api, handle), mut length) = (&self, 0);
        // SAFETY: the handle is live, and the last call writes as many bytes as the one before gave.
        unsafe {
            self.check((api.nvJitLinkComplete)(*handle))?;
            self.check((api.nvJitLinkGetLinkedCubinSize)(*handle, &mut length))?;
            let mut cubin = vec![0u8; length];
            self.check((api.nvJitLinkGetLinkedCubin)(
                *handle,
                cubin.as_mut_ptr().cast(),
            ))?;
            Ok(cubin)
        }
    }

    fn check(&self, nvJitLinkResult(status): nvJitLinkResult) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let log = self.log();
        let undefined = log.split_once("Undefined reference to '");
        Err(
            match undefined.and_then(|(_, rest)| rest.split_once('\'')) {
                Some((symbol, _)) => Error::undefined(symbol),
                None => Error::new(
                    ErrorKind::Compile,
                    format!("nvJitLink failed with status {status}"),
                )
                .with_log(log),
            },
        )
    }

    fn log(&self) -> String {
        let mut length = 0;
        // SAFETY: the handle is live, and the second call writes as many bytes as the first gave.
        let log = unsafe {
            if self.1.is_null() || (self.0.nvJitLinkGetErrorLogSize)(self.1, &mut length).0 != 0 {
                return String::new();
            }
            let mut log = vec![0u8; length + 1];
            (self.0.nvJitLinkGetErrorLog)(self.1, log.as_mut_ptr().cast());
            log
        };
        String::from_utf8_lossy(&log)
            .trim_end_matches('\0')
            .to_owned()
    }
}

impl Drop for Link<'_> {
    fn drop(&mut self) {
        if !self.1.is_null() {
            // SAFETY: the handle is live, and nothing uses it afterwards.
            unsafe { (self.0.nvJitLinkDestroy)(&mut self.1) };
        }
    }
}
