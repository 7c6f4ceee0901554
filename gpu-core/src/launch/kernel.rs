//! A kernel, with all that its launches are checked against.

use std::sync::{Arc, Mutex, OnceLock};

use gpu_image::{Effects, KernelInfo, Param};

use super::list::Slot;
use super::words::Outline;
use crate::memory::Module;
use crate::queue::Code;
use crate::{Error, ErrorKind, KernelLimits, Result, process};

pub(crate) struct Loaded {
    pub module: Arc<Module>,
    pub code: Arc<Code>,
    pub limits: KernelLimits,
    pub(super) slots: Box<[Slot]>,
    pub(super) packed_bytes: usize,
    pub(super) outline: Outline,
    /// With up to this many blocks, of up to this many threads, a one-dimensional shape is sure to
    /// pass, so most launches need no other check.
    pub(super) roomy: [u32; 2],
    /// Whether the device's streams batch by themselves.
    pub(super) may_be_held: bool,
    /// By the mask of the arguments that are buffers. Nearly all kernels only ever see the first.
    first_proof: OnceLock<(u64, Effects)>,
    proofs: Mutex<Vec<(u64, Effects)>>,
    /// See [`KernelInfo::spread`].
    pub(super) spread: Option<Box<Self>>,
}

impl Loaded {
    pub fn new(module: &Arc<Module>, info: &KernelInfo) -> Result<Self> {
        let (device, own) = (&module.device, &module.device.info.limits);
        // SAFETY: the module is loaded, and this kernel is one of its own.
        let find = || device.call(|backend| unsafe { backend.kernel(module.raw, info) });
        let blame = |error: Error| error.context(format_args!("kernel `{}`", info.name()));
        let (raw, mut limits) = device.with_room(find).map_err(blame)?;
        let most = (limits.threads_per_block.min(own.threads_per_block))
            .min(info.max_threads().unwrap_or(u32::MAX));
        limits.threads_per_block = most;
        limits.preferred_block = limits.preferred_block.min(most).max(1);
        let (params, end) = (info.params(), |param: &Param| param.offset() + param.size());
        if params
            .windows(2)
            .any(|pair| end(&pair[0]) > pair[1].offset())
        {
            return Err(blame(Error::new(
                ErrorKind::InvalidImage,
                "its parameters overlap",
            )));
        }
        let block = most.min(own.block[0]);
        let blocks = (own.threads_per_axis / u64::from(block.max(1))).min(own.grid[0].into());
        let slot = |(index, param)| Slot::new(param, info.pointee(index));
        let slots: Box<[Slot]> = params.iter().enumerate().map(slot).collect();
        let spread = info
            .spread()
            .map(|spread| Self::new(module, spread).map(Box::new));
        let is_plain =
            spread.is_none() && info.required_block().is_none() && module.shmem_ready.is_none();
        Ok(Self {
            module: module.clone(),
            code: Arc::new(Code {
                raw,
                id: module.name_kernel(info.name())?,
                info: info.clone(),
                params: params.into(),
                origin: module.origin.clone(),
                waits: module.origin.waits(info.symbol()),
            }),
            limits,
            packed_bytes: params.last().map_or(0, end),
            outline: Outline::new(&slots),
            slots,
            may_be_held: device.queues.runtime.abilities.graph_updates,
            first_proof: OnceLock::new(),
            proofs: Mutex::default(),
            roomy: [if is_plain { blocks as u32 } else { 0 }, block],
            spread: spread.transpose()?,
        })
    }

    /// The block must be within its limits.
    pub fn cooperative_blocks(&self, threads: u32, shared_bytes: u32) -> Result<u32> {
        // SAFETY: the kernel is loaded.
        (self.module.device).call(|backend| unsafe {
            backend.cooperative_blocks(self.code.raw, threads, shared_bytes)
        })
    }

    /// What it does to memory, when the arguments in the mask are buffers.
    #[inline(always)]
    pub(super) fn effects(&self, buffers: u64) -> Effects {
        match self.first_proof.get() {
            Some((mask, effects)) if *mask == buffers => *effects,
            _ => self.prove(buffers),
        }
    }

    #[inline(never)]
    fn prove(&self, buffers: u64) -> Effects {
        let Ok(mut proofs) = process::lock(&self.proofs) else {
            return Effects::UNKNOWN;
        };
        if let Some((_, effects)) = proofs.iter().find(|(mask, _)| *mask == buffers) {
            return *effects;
        }
        let effects = self.code.origin.effects(self.code.info.symbol(), buffers);
        proofs.push((buffers, effects));
        self.first_proof.get_or_init(|| (buffers, effects));
        effects
    }
}
