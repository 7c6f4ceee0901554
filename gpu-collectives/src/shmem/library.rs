//! The host functions of NVSHMEM and rocSHMEM.

use std::ffi::{c_int, c_uint, c_void};
use std::path::PathBuf;
use std::sync::OnceLock;

use gpu_core::backend::{RawModule, RawStream};
use gpu_core::{Error, ErrorKind, Result};
use gpu_dylib::{Dylib, Search};

use crate::Id;
use crate::communicator::Vendor;
use crate::support::{invalid, unsupported};
use crate::sys::nvshmem as nv;

/// `rocshmem_init_attr_t`, which only the library fills in, with room to grow.
type Attributes = [u64; 64];
type Handle = *mut c_void;

/// `ROCSHMEM_INIT_WITH_UNIQUEID`.
const WITH_ID: c_uint = 1;

gpu_dylib::table! {
    /// They are C++ functions in the namespace `rocshmem`.
    struct Roc {
        required {
            fn _ZN8rocshmem21rocshmem_get_uniqueidEPSt5arrayIhLm128EE(id: *mut [u8; 128]) -> c_int;
            fn _ZN8rocshmem31rocshmem_set_attr_uniqueid_argsEiiPSt5arrayIhLm128EEPNS_20rocshmem_init_attr_tE(
                rank: c_int, size: c_int, id: *mut [u8; 128], attributes: *mut Attributes,
            ) -> c_int;
            fn _ZN8rocshmem18rocshmem_init_attrEjPNS_20rocshmem_init_attr_tE(flags: c_uint, attributes: *mut Attributes) -> c_int;
            fn _ZN8rocshmem23rocshmem_hipmodule_initEP12ihipModule_tP12ihipStream_t(module: Handle, stream: Handle) -> c_int;
            fn _ZN8rocshmem15rocshmem_mallocEm(bytes: usize) -> Handle;
            fn _ZN8rocshmem30rocshmem_barrier_all_on_streamEP12ihipStream_t(stream: Handle);
            fn _ZN8rocshmem13rocshmem_freeEPv(address: Handle);
            fn _ZN8rocshmem17rocshmem_finalizeEv();
        }
    }
}

enum Api {
    Nvidia(nv::Api),
    Amd(Roc),
}

/// Its unsafe functions need the device to be current, and no other of them to be running. All but
/// `start` need the library to have started.
pub(super) struct Functions {
    api: Api,
    pub name: &'static str,
    pub heap_variable: &'static str,
    pub folder: PathBuf,
}

/// The word that each of NVSHMEM's structs starts with.
fn version<T>() -> c_int {
    (1 << 16) + size_of::<T>() as c_int
}

impl Functions {
    pub fn open(vendor: Vendor) -> Result<&'static Self> {
        static OPEN: [OnceLock<Result<Functions>>; 2] = [const { OnceLock::new() }; 2];
        let (name, variable, heap_variable, files, folders): (_, _, _, &[_], _) = match vendor {
            Vendor::Nvidia => (
                "NVSHMEM",
                "GPU_NVSHMEM_LIBRARY",
                "NVSHMEM_SYMMETRIC_SIZE",
                &["libnvshmem_host.so.3"],
                gpu_dylib::Vendor::Nvidia,
            ),
            Vendor::Amd => (
                "rocSHMEM",
                "GPU_ROCSHMEM_LIBRARY",
                "ROCSHMEM_HEAP_SIZE",
                &["librocshmem.so.1", "librocshmem.so"],
                gpu_dylib::Vendor::Amd,
            ),
        };
        let accept = |library: Dylib| {
            // SAFETY: the tables follow the libraries' headers.
            let api = unsafe {
                match vendor {
                    Vendor::Nvidia => nv::Api::load(&library).map(Api::Nvidia),
                    Vendor::Amd => Roc::load(&library).map(Api::Amd),
                }
            };
            let (api, folder) = (
                api.map_err(|missing| missing.to_string())?,
                library.path().with_file_name(""),
            );
            Ok(Self {
                api,
                name,
                heap_variable,
                folder,
            })
        };
        let search = || {
            Search::new(name, variable)
                .vendor(folders)
                .names(files.iter().copied())
        };
        // SAFETY: these are the names of the vendor's library.
        let open = || unsafe { search().open_with(accept) }.map_err(unsupported);
        OPEN[vendor as usize]
            .get_or_init(open)
            .as_ref()
            .map_err(Error::clone)
    }

    fn check(&self, what: &'static str, status: c_int) -> Result<()> {
        let failed = || Error::new(ErrorKind::Backend, "the library's own messages say why");
        (status == 0)
            .then_some(())
            .ok_or_else(|| failed().with_status(self.name, what, status.into()))
    }

    pub fn not_linked(&self) -> Error {
        invalid(format!(
            "the kernels were not linked with this {}'s device library: see `Shmem::link`",
            self.name
        ))
    }

    pub fn id(&self) -> Result<Id> {
        let mut id = [0u32; 32];
        id[0] = version::<nv::nvshmemx_uniqueid_t>() as u32;
        // SAFETY: each writes one id, which has this size, and needs no start.
        let status = unsafe {
            match &self.api {
                Api::Nvidia(api) => (api.nvshmemx_get_uniqueid)((&raw mut id).cast()),
                Api::Amd(api) => (api._ZN8rocshmem21rocshmem_get_uniqueidEPSt5arrayIhLm128EE)(
                    (&raw mut id).cast(),
                ),
            }
        };
        self.check("making an id", status)
            .map(|()| Id(bytemuck::cast(id)))
    }

    pub unsafe fn start(&self, id: Id, place: [usize; 2]) -> Result<()> {
        let ([rank, size], mut id) = (
            place.map(|it| it as c_int),
            bytemuck::cast::<_, [u32; 32]>(id.0),
        );
        // SAFETY: the id and the attributes have the libraries' sizes, and outlive the calls.
        unsafe {
            match &self.api {
                Api::Nvidia(api) => {
                    let mut attributes = nv::nvshmemx_init_attr_t {
                        version: version::<nv::nvshmemx_init_attr_t>(),
                        ..Default::default()
                    };
                    attributes.args.version = version::<nv::nvshmemx_init_args_t>();
                    attributes.args.uid_args.version = version::<nv::nvshmemx_uniqueid_args_t>();
                    self.check(
                        "taking the id",
                        (api.nvshmemx_set_attr_uniqueid_args)(
                            rank,
                            size,
                            (&raw const id).cast(),
                            &mut attributes,
                        ),
                    )?;
                    self.check(
                        "starting",
                        (api.nvshmemx_hostlib_init_attr)(
                            nv::flags::NVSHMEMX_INIT_WITH_UNIQUEID.0 as c_uint,
                            &mut attributes,
                        ),
                    )
                }
                Api::Amd(api) => {
                    let (set, mut attributes) = (api._ZN8rocshmem31rocshmem_set_attr_uniqueid_argsEiiPSt5arrayIhLm128EEPNS_20rocshmem_init_attr_tE, [0; 64]);
                    self.check(
                        "taking the id",
                        set(rank, size, (&raw mut id).cast(), &mut attributes),
                    )?;
                    self.check(
                        "starting",
                        (api._ZN8rocshmem18rocshmem_init_attrEjPNS_20rocshmem_init_attr_tE)(
                            WITH_ID,
                            &mut attributes,
                        ),
                    )
                }
            }
        }
    }

    /// NVSHMEM copies at once, and rocSHMEM on the stream.
    pub unsafe fn initialise(&self, module: RawModule, stream: RawStream) -> Result<()> {
        // SAFETY: the caller vouches for the handles.
        let status = unsafe {
            match &self.api {
                Api::Nvidia(api) => (api.nvshmemx_cumodule_init)(module.as_ptr()),
                Api::Amd(api) => (api
                    ._ZN8rocshmem23rocshmem_hipmodule_initEP12ihipModule_tP12ihipStream_t)(
                    module.as_ptr(),
                    stream.as_ptr(),
                ),
            }
        };
        (self.check("initialising a module", status))
            .map_err(|error| self.not_linked().with_log(error.to_string()))
    }

    pub unsafe fn finalise(&self, module: RawModule) -> Result<()> {
        match &self.api {
            // SAFETY: the caller vouches for the module.
            Api::Nvidia(api) => self.check("finalising a module", unsafe {
                (api.nvshmemx_cumodule_finalize)(module.as_ptr())
            }),
            Api::Amd(_) => Ok(()),
        }
    }

    /// Zero if there is no room.
    pub unsafe fn allocate(&self, bytes: usize) -> u64 {
        let allocate = match &self.api {
            Api::Nvidia(api) => api.nvshmem_malloc,
            Api::Amd(api) => api._ZN8rocshmem15rocshmem_mallocEm,
        };
        // SAFETY: it takes any size.
        unsafe { allocate(bytes) as u64 }
    }

    pub unsafe fn barrier(&self, stream: RawStream) {
        // SAFETY: the caller vouches for the stream.
        unsafe {
            match &self.api {
                Api::Nvidia(api) => (api.nvshmemx_barrier_all_on_stream)(stream.as_ptr()),
                Api::Amd(api) => {
                    (api._ZN8rocshmem30rocshmem_barrier_all_on_streamEP12ihipStream_t)(
                        stream.as_ptr(),
                    )
                }
            }
        }
    }

    pub unsafe fn end(&self, allocations: &[u64]) {
        let (free, end) = match &self.api {
            Api::Nvidia(api) => (api.nvshmem_free, api.nvshmemx_hostlib_finalize),
            Api::Amd(api) => (
                api._ZN8rocshmem13rocshmem_freeEPv,
                api._ZN8rocshmem17rocshmem_finalizeEv,
            ),
        };
        // SAFETY: the caller vouches that they came from `allocate`, and are not in use.
        unsafe {
            allocations
                .iter()
                .for_each(|&address| free(address as Handle));
            end();
        }
    }
}
