//! One loaded image, and the choice of it.

use std::mem::{ManuallyDrop, take};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use gpu_compile::{Compiled, Compiler};
use gpu_image::{Image, KernelInfo, NvidiaScope, Program, Source, Target, Unit};

use super::shared::Shared;
use crate::backend::RawModule;
use crate::order::{Access, Garbage, Resource, Stamps, Tracker, Use};
use crate::queue::Origin;
use crate::trace::span;
use crate::{Error, ErrorKind, Result, process};

/// The driver takes about half a second over this much PTX, the first time that it sees it.
const MOST_PTX_FOR_A_CUBIN: usize = 256 << 10;

/// The variables in which NVSHMEM and rocSHMEM keep a module's PE. Left at zero, they say PE 0 of 0.
const SHMEM_STATE: [&str; 2] = ["nvshmemi_device_state_d", "ROCSHMEM_CTX_DEFAULT"];

pub(crate) struct Module {
    pub device: Arc<Shared>,
    pub raw: RawModule,
    pub image: Image,
    /// What we compiled it from.
    pub source: Option<Source>,
    /// What the driver was given, which may have been edited to start early.
    loaded: Image,
    pub origin: Arc<Origin>,
    /// If it calls a SHMEM library, whether that has initialised it.
    pub shmem_ready: Option<AtomicBool>,
    /// The kernels of an opaque image, as the driver tells them.
    hidden: Vec<KernelInfo>,
    /// Launches read it, and accesses to globals write it.
    tracker: Tracker,
    /// Its kernels' numbers, and work that may have reached a global through its raw address.
    leftovers: Mutex<(Vec<u64>, Stamps)>,
}

impl Module {
    /// Loads the best image that the driver takes, or else compiles the unit's source.
    pub fn from_unit(device: &Arc<Shared>, unit: &Unit, level: Option<u32>) -> Result<Arc<Self>> {
        let target = &device.info.target;
        let mut refusal = None;
        for image in unit.images_for(target) {
            let is_its_ptx =
                |ptx: &&Image| ptx.ptx_version().is_some() && ptx.target() == image.target();
            let readable = unit.images().iter().find(is_its_ptx).unwrap_or(image);
            match Self::load(device, image, readable, unit.source().cloned(), level) {
                Err(error) if error.kind() == ErrorKind::NoCode => {
                    refusal = refusal.or(Some(error))
                }
                loaded => return loaded,
            }
        }
        let mut held: Vec<_> = unit
            .images()
            .iter()
            .map(|image| image.target().to_string())
            .collect();
        held.dedup();
        let held = match held.split_last() {
            None => "no images".to_owned(),
            Some((only, [])) => only.clone(),
            Some((last, others)) => format!("{} and {last}", others.join(", ")),
        };
        let lack = format!("no code for {target}: this bundle holds {held}");
        match (unit.source(), refusal) {
            (Some(source), refusal) => Self::compile(device, source, |it| it).map_err(|error| {
                let refusal = refusal.map_or(String::new(), |refusal| format!(" ({refusal})"));
                error.context(format_args!(
                    "{lack}{refusal}, and compiling its source failed"
                ))
            }),
            (None, Some(refusal)) => {
                Err(refusal.context(format_args!("{lack}, and no source to compile")))
            }
            (None, None) => Err(Error::new(
                ErrorKind::NoCode,
                format!("{lack}, and no source to compile"),
            )),
        }
    }

    pub fn compile(
        device: &Arc<Shared>,
        source: &Source,
        adjust: fn(Compiler) -> Compiler,
    ) -> Result<Arc<Self>> {
        span!("compile", source = source.file_name());
        // The code is for this device alone, so it may use what later ones lack, such as `wgmma`.
        let mut compiler = Compiler::new(match device.info.target {
            Target::Nvidia(arch) if arch.sm() >= 90 => {
                Target::Nvidia(arch.with_scope(NvidiaScope::Exact))
            }
            other => other,
        });
        if let Some(version) = device.queues.runtime.abilities.cuda_version {
            compiler = compiler.driver_version(version);
        }
        let Compiled { source, image, ptx } =
            process::starting(|| Ok(adjust(compiler).compile_to_load(source)?))?;
        Self::load(
            device,
            &image,
            ptx.as_ref().unwrap_or(&image),
            Some(source),
            None,
        )
    }

    /// `readable` is the same code, in the form that tells the most about it. It may be loaded in
    /// place of a cubin only if we compiled that, since others may have given the assembler options.
    fn load(
        device: &Arc<Shared>,
        image: &Image,
        readable: &Image,
        source: Option<Source>,
        level: Option<u32>,
    ) -> Result<Arc<Self>> {
        span!("load", bytes = image.bytes().len());
        // Loading waits for running kernels anyway.
        device.queues.reap(true);
        let load = |image: &Image| {
            // SAFETY: the image suits the device, and the module keeps it until after the unload.
            device.call(|backend| unsafe {
                match level {
                    Some(level) => backend.load_module_at_level(image, level),
                    None => backend.load_module(image),
                }
            })
        };
        let load = |image: &Image| device.with_room(|| process::starting(|| load(image)));
        let may_edit = image.ptx_version().is_some()
            || (source.is_some() && readable.bytes().len() <= MOST_PTX_FOR_A_CUBIN);
        let few_blocks = device.info.few_blocks();
        // A cubin from a compiler that is newer than the driver loads, though its PTX would not.
        let driver = (device.queues.runtime.abilities.cuda_version)
            .filter(|_| image.ptx_version().is_none());
        let newest = driver.map(|it| {
            (
                (it / 1000).saturating_sub(4),
                (it % 1000 / 10).saturating_sub(1),
            )
        });
        let early = (may_edit && device.queues.runtime.abilities.early_start)
            .then(|| Program::new(readable)?.starting_early(few_blocks, newest))
            .flatten();
        // Whatever is wrong with the code is reported of the code as it was given.
        let early = early.and_then(|(code, waiting)| Some((load(&code).ok()?, code, waiting)));
        let (raw, loaded, waiting) = match early {
            Some(early) => early,
            None => (load(image)?, image.clone(), Default::default()),
        };
        let has_state = (image.globals().iter())
            .any(|it| SHMEM_STATE.iter().any(|name| it.symbol().contains(name)));
        let mut module = Self {
            device: device.clone(),
            raw,
            image: image.clone(),
            source,
            loaded,
            origin: Origin::new(readable.clone(), waiting),
            shmem_ready: has_state.then(AtomicBool::default),
            hidden: Vec::new(),
            tracker: Tracker::new(0, []),
            leftovers: Mutex::default(),
        };
        if module.image.is_opaque() {
            // SAFETY: the module has just been loaded.
            let hidden = device.call(|backend| unsafe { backend.hidden_kernels(raw) });
            module.hidden = hidden.map_err(|error| {
                error.context("the image is compressed, so the driver has to supply its signatures")
            })?;
        }
        Ok(Arc::new(module))
    }

    pub fn kernels(&self) -> &[KernelInfo] {
        if self.image.is_opaque() {
            &self.hidden
        } else {
            self.image.kernels()
        }
    }

    pub fn find_kernel(&self, name: &str) -> Result<usize> {
        if !self.image.is_opaque() {
            return Ok(self.image.find_kernel(name)?);
        }
        let named: Vec<_> = (0..self.hidden.len())
            .filter(|index| {
                [self.hidden[*index].symbol(), self.hidden[*index].name()].contains(&name)
            })
            .collect();
        let symbols = |kernels: &mut dyn Iterator<Item = &KernelInfo>| {
            kernels
                .take(8)
                .map(|kernel| format!("`{}`", kernel.symbol()))
                .collect::<Vec<_>>()
                .join(", ")
        };
        match named[..] {
            [index] => Ok(index),
            [] => Err(Error::new(
                ErrorKind::NotFound,
                format!(
                    "no kernel named `{name}`; the image has {}",
                    symbols(&mut self.hidden.iter())
                ),
            )),
            _ => Err(Error::invalid(format!(
                "`{name}` is overloaded; use one of {}",
                symbols(&mut named.iter().map(|index| &self.hidden[*index]))
            ))),
        }
    }

    #[inline]
    pub fn launched(self: &Arc<Self>) -> Use<'_> {
        Use::new(self, &self.tracker, Access::Read)
    }

    /// Registers one of its kernels with the runtime, until the unload.
    pub fn name_kernel(&self, name: &str) -> Result<u64> {
        let id = self.device.queues.runtime.name_kernel(name)?;
        process::lock(&self.leftovers)?.0.push(id);
        Ok(id)
    }

    pub(super) fn keep_until(&self, users: &Stamps) -> Result<()> {
        let kept = &mut process::lock(&self.leftovers)?.1;
        users.iter().for_each(|stamp| kept.add(stamp));
        Ok(())
    }

    fn retire(&self) -> Result<()> {
        self.keep_until(&self.tracker.before(Access::Write)?)?;
        let (kernels, users) = take(&mut *process::lock(&self.leftovers)?);
        let (queues, image) = (&self.device.queues, ManuallyDrop::new(self.loaded.clone()));
        queues.forget_graphs(Some(&self.origin))?;
        queues.retire(Garbage::Module(self.raw, image, kernels), users);
        Ok(())
    }
}

impl Resource for Module {
    fn tracker(&self) -> &Tracker {
        &self.tracker
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if self.retire().is_err() {
            // The module stays loaded, and the runtime may point into the image.
            std::mem::forget(self.loaded.clone());
        }
    }
}
