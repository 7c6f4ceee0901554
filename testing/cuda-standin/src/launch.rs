//! Kernel launches.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use cudarc::driver::sys::{CUlaunchAttributeID, CUlaunchConfig};
use standin_executor::{Failure, Shape, faults, violation};

use crate::abi::*;
use crate::device;
use crate::graph::Node;
use crate::module::{FUNCTIONS, Function};
use crate::stream::Stream;
use crate::updatable::DeviceNode;

/// The two ways to pass arguments. Only C callers supply these, laid out as the driver documents.
pub struct Arguments {
    pub pointers: *mut *mut c_void,
    pub extra: *mut *mut c_void,
}

impl Arguments {
    fn pack(&self, function: &Function) -> Status<Vec<u8>> {
        let mut packed = vec![0; function.kernel.argument_bytes()];
        if packed.is_empty() {
            return Ok(packed);
        }
        require(self.pointers.is_null() != self.extra.is_null())?;
        // SAFETY: see the type.
        unsafe {
            if self.extra.is_null() {
                for (index, param) in function.kernel.info().params().iter().enumerate() {
                    let value = std::slice::from_raw_parts(
                        (*self.pointers.add(index)).cast(),
                        param.size(),
                    );
                    packed[param.offset()..][..value.len()].copy_from_slice(value);
                }
                return Ok(packed);
            }
            let (mut buffer, mut bytes, mut entry) = (std::ptr::null(), 0, self.extra);
            while !(*entry).is_null() {
                match *entry as usize {
                    1 => buffer = (*entry.add(1)).cast::<u8>(),
                    2 => bytes = *(*entry.add(1)).cast::<usize>(),
                    _ => return Err(CUDA_ERROR_INVALID_VALUE),
                }
                entry = entry.add(2);
            }
            require(!buffer.is_null() && bytes == packed.len())?;
            packed.copy_from_slice(std::slice::from_raw_parts(buffer, bytes));
        }
        Ok(packed)
    }
}

/// A checked launch with its own copy of the arguments.
#[derive(Clone)]
pub struct Launch {
    function: Arc<Function>,
    pub shape: Shape,
    arguments: Vec<u8>,
    /// Takes the place of the grid and the arguments, in a node that kernels may change.
    pub on_device: Option<Arc<DeviceNode>>,
}

impl Launch {
    pub fn new(function: usize, shape: Shape, arguments: Arguments) -> Status<Self> {
        let function = FUNCTIONS.get(function);
        let within = |sizes: [u32; 3], limits: [u32; 3]| {
            (0..3).all(|axis| (1..=limits[axis]).contains(&sizes[axis]))
        };
        require(within(shape.grid, device::GRID) && within(shape.block, device::BLOCK))?;
        require(shape.block.iter().product::<u32>() <= function.max_threads())?;
        require(shape.shared_bytes <= function.dynamic_shared_limit.load(SeqCst))?;
        Ok(Self {
            arguments: arguments.pack(&function)?,
            function,
            shape,
            on_device: None,
        })
    }

    pub fn make_updatable(&mut self) {
        // What the node will be given is not known until it runs, so none of its memory is held.
        let node = DeviceNode::new(self.shape.grid, &self.arguments);
        self.arguments.fill(0);
        self.on_device = Some(Arc::new(node));
    }

    pub fn waits(&self) -> bool {
        self.function.waits
    }

    pub fn queue(self, stream: &Arc<Stream>) -> Status {
        if stream.captures(|| Node::Launch(self.clone())) {
            return Ok(());
        }
        let Self {
            function,
            mut shape,
            mut arguments,
            on_device,
        } = self;
        if function.unloaded.load(SeqCst) {
            violation("a graph was launched after one of its modules was unloaded");
        }
        if function.gpu.index != stream.gpu.index {
            return Err(CUDA_ERROR_INVALID_HANDLE);
        }
        let in_flight = (
            function.kernel.in_flight(&arguments),
            Arc::clone(&function.launches),
        );
        stream.push(move |health| {
            let _held_until_done = in_flight;
            health?;
            if let Some(node) = &on_device {
                (shape.grid, arguments) = node.read();
            }
            // SAFETY: the driver's caller vouches for what the kernel does with its arguments.
            unsafe { function.kernel.run(shape, &arguments) }.map_err(|failure| match failure {
                Failure::Trap(_) => CUDA_ERROR_LAUNCH_FAILED,
                Failure::NoTwin(why) => violation(why),
            })
        });
        Ok(())
    }
}

export!(
    fn cuLaunchKernel(
        function: usize,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u32,
        stream: usize,
        pointers: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) {
        let shape = Shape {
            grid: [grid_x, grid_y, grid_z],
            block: [block_x, block_y, block_z],
            shared_bytes,
            cooperative: false,
        };
        let stream = Stream::current(stream)?;
        Launch::new(function, shape, Arguments { pointers, extra })?.queue(&stream)
    }

    fn cuLaunchKernelEx(
        config: &CUlaunchConfig,
        function: usize,
        pointers: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) {
        // SAFETY: there are that many attributes.
        let attributes =
            (0..config.numAttrs as usize).map(|at| unsafe { config.attrs.add(at).read() });
        let value = |id| attributes.clone().find(|it| it.id == id).map(|it| it.value);
        let shape = Shape {
            grid: [config.gridDimX, config.gridDimY, config.gridDimZ],
            block: [config.blockDimX, config.blockDimY, config.blockDimZ],
            shared_bytes: config.sharedMemBytes,
            cooperative: value(CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
                // SAFETY: that attribute's value is this integer.
                .is_some_and(|value| unsafe { value.cooperative } != 0),
        };
        let cluster = value(CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
        // SAFETY: that attribute's value is a cluster's shape.
        let cluster = cluster.map(|value| unsafe { value.clusterDim });
        let is_allowed = FUNCTIONS.get(function).large_clusters.load(SeqCst);
        if cluster.is_some_and(|it| it.x * it.y * it.z > if is_allowed { 16 } else { 8 }) {
            return Err(CUDA_ERROR_INVALID_CLUSTER_SIZE);
        }
        if value(CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            .is_some()
        {
            if !FUNCTIONS.get(function).waits {
                violation("a kernel that does not wait was started early");
            }
            faults::enter("an early launch");
        }
        let stream = Stream::current(config.hStream as usize)?;
        Launch::new(function, shape, Arguments { pointers, extra })?.queue(&stream)
    }
);
