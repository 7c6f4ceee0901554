//! MIOpen's immediate mode. Like builds after ROCm 7.2, it rounds to TF32 unless told not to.

use std::collections::HashSet;
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::device::{Queue, holds, use_workspace};
use crate::sys::{
    MiopenApi, hipStream_t, miopenConvSolution_t, miopenConvolutionAttrib_t,
    miopenConvolutionDescriptor_t as ConvPointer, miopenConvolutionMode_t, miopenDataType_t,
    miopenHandle_t, miopenStatus_t as Status, miopenTensorDescriptor_t as TensorPointer,
};

// This compiles only if each function has the signature that the real header gives it.
const _: MiopenApi = MiopenApi {
    miopenGetErrorString,
    miopenCreate,
    miopenSetStream,
    miopenCreateTensorDescriptor,
    miopenSet4dTensorDescriptor,
    miopenCreateConvolutionDescriptor,
    miopenInitConvolutionDescriptor,
    miopenSetConvolutionAttribute,
    miopenConvolutionForwardGetSolution,
    miopenConvolutionForwardGetSolutionWorkspaceSize,
    miopenConvolutionForwardImmediate,
};

/// The fastest solution wants more workspace than any device has.
const GREEDY: u64 = 11;
const MODEST: u64 = 22;
/// Past this dilation there is no solution, so that tests can reach the fallback.
const MAX_DILATION: usize = 8;
/// Past this stride the kernel does not compile, which shows only when it is to run.
const MAX_STRIDE: usize = 8;

/// Until it has rounded, a caller cannot tell this from a build that prints an error when it is told
/// not to.
static HAS_ROUNDED: AtomicBool = AtomicBool::new(false);

struct Handle {
    queue: Queue,
    searched: HashSet<Problem>,
}

type Tensor = [usize; 4];

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Conv {
    padding: [usize; 2],
    stride: [usize; 2],
    dilation: [usize; 2],
    pedantic: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Problem {
    filter: Tensor,
    input: Tensor,
    conv: Conv,
    output: Tensor,
}

impl Problem {
    /// `None` unless the descriptors agree with each other.
    unsafe fn read(
        w: TensorPointer,
        x: TensorPointer,
        conv: ConvPointer,
        y: TensorPointer,
    ) -> Option<Self> {
        // SAFETY: the descriptors are ours.
        let (filter, input, conv, output): (Tensor, Tensor, Conv, Tensor) =
            unsafe { (*w.cast(), *x.cast(), *conv.cast(), *y.cast()) };
        let side = |axis: usize| {
            let reach = filter[2 + axis].checked_sub(1)? * conv.dilation[axis] + 1;
            let room = (input[2 + axis] + 2 * conv.padding[axis]).checked_sub(reach)?;
            Some(room.checked_div(conv.stride[axis])? + 1)
        };
        let agree = input[1] == filter[1] && output == [input[0], filter[0], side(0)?, side(1)?];
        agree.then_some(Self {
            filter,
            input,
            conv,
            output,
        })
    }

    fn workspace_bytes(&self, solution: u64) -> usize {
        match solution {
            MODEST => 4 * length(self.input),
            _ => 1 << 50,
        }
    }

    unsafe fn compute(&self, w: *const f32, x: *const f32, y: *mut f32) {
        let Conv {
            padding,
            stride,
            dilation,
            pedantic,
        } = self.conv;
        let [_, channels, height, width] = self.input;
        let taps = length(self.filter) / self.filter[0];
        HAS_ROUNDED.fetch_or(!pedantic, Ordering::Relaxed);
        let round =
            |value: f32| f32::from_bits(value.to_bits() & if pedantic { !0 } else { !0x1fff });
        for index in 0..length(self.output) {
            let [n, k, p, q] = coordinates(index, self.output);
            let mut sum = 0.0;
            for tap in k * taps..(k + 1) * taps {
                let [_, c, r, s] = coordinates(tap, self.filter);
                let row = (p * stride[0] + r * dilation[0]).wrapping_sub(padding[0]);
                let column = (q * stride[1] + s * dilation[1]).wrapping_sub(padding[1]);
                if row < height && column < width {
                    let pixel = ((n * channels + c) * height + row) * width + column;
                    // SAFETY: the caller checked the lengths.
                    sum += unsafe { round(*w.add(tap)) * round(*x.add(pixel)) };
                }
            }
            // SAFETY: as above.
            unsafe { *y.add(index) = sum };
        }
    }
}

fn length(tensor: Tensor) -> usize {
    tensor.iter().product()
}

fn coordinates(index: usize, [_, b, c, d]: Tensor) -> Tensor {
    [
        index / (b * c * d),
        index / (c * d) % b,
        index / d % c,
        index % d,
    ]
}

fn status(is_valid: bool) -> Status {
    if is_valid {
        Status::miopenStatusSuccess
    } else {
        Status::miopenStatusBadParm
    }
}

unsafe fn create<T, Opaque>(to: *mut *mut Opaque, value: T) -> Status {
    // SAFETY: the caller gives room for a pointer.
    unsafe { to.write(Box::into_raw(Box::new(value)).cast()) };
    status(true)
}

#[unsafe(no_mangle)]
extern "C" fn miopenGetErrorString(status: Status) -> *const c_char {
    let text = if status == Status::miopenStatusBadParm {
        c"miopenStatusBadParm"
    } else {
        c"another status"
    };
    text.as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn miopenCreate(handle: *mut miopenHandle_t) -> Status {
    // SAFETY: the contract is the same.
    unsafe {
        create(
            handle,
            Handle {
                queue: Queue::new(),
                searched: HashSet::new(),
            },
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn miopenCreateTensorDescriptor(tensor: *mut TensorPointer) -> Status {
    // SAFETY: the contract is the same.
    unsafe { create(tensor, Tensor::default()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn miopenCreateConvolutionDescriptor(conv: *mut ConvPointer) -> Status {
    // SAFETY: the contract is the same.
    unsafe { create(conv, Conv::default()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn miopenSetStream(handle: miopenHandle_t, stream: hipStream_t) -> Status {
    // SAFETY: the handle is one of ours.
    status(unsafe { (*handle.cast::<Handle>()).queue.set_stream(stream.cast()) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn miopenSet4dTensorDescriptor(
    tensor: TensorPointer,
    data: miopenDataType_t,
    n: c_int,
    c: c_int,
    h: c_int,
    w: c_int,
) -> Status {
    // SAFETY: the descriptor is one of ours.
    unsafe { *tensor.cast::<Tensor>() = [n, c, h, w].map(|size| size as usize) };
    status(data == miopenDataType_t::miopenFloat && n.min(c).min(h).min(w) > 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn miopenInitConvolutionDescriptor(
    conv: ConvPointer,
    mode: miopenConvolutionMode_t,
    pad_h: c_int,
    pad_w: c_int,
    stride_h: c_int,
    stride_w: c_int,
    dilation_h: c_int,
    dilation_w: c_int,
) -> Status {
    let pair = |h, w| [h as usize, w as usize];
    let described = Conv {
        padding: pair(pad_h, pad_w),
        stride: pair(stride_h, stride_w),
        dilation: pair(dilation_h, dilation_w),
        pedantic: false,
    };
    // SAFETY: the descriptor is one of ours.
    unsafe { *conv.cast::<Conv>() = described };
    status(mode == miopenConvolutionMode_t::miopenConvolution)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn miopenSetConvolutionAttribute(
    conv: ConvPointer,
    attribute: miopenConvolutionAttrib_t,
    value: c_int,
) -> Status {
    // SAFETY: the descriptor is one of ours.
    unsafe { (*conv.cast::<Conv>()).pedantic = value == 1 };
    assert!(
        HAS_ROUNDED.load(Ordering::Relaxed),
        "the math type was set blindly"
    );
    status(attribute.0 == 3)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn miopenConvolutionForwardGetSolution(
    handle: miopenHandle_t,
    w: TensorPointer,
    x: TensorPointer,
    conv: ConvPointer,
    y: TensorPointer,
    room: usize,
    count: *mut usize,
    solutions: *mut miopenConvSolution_t,
) -> Status {
    // SAFETY: the handle and descriptors are ours, and the caller gives the stated room.
    unsafe {
        let Some(problem) = Problem::read(w, x, conv, y) else {
            return status(false);
        };
        if !(*handle.cast::<Handle>()).searched.insert(problem) {
            crate::REPEATED_SEARCHES.fetch_add(1, Ordering::Relaxed);
        }
        let solvable = problem
            .conv
            .dilation
            .iter()
            .all(|&step| step <= MAX_DILATION);
        *count = if solvable { room.min(2) } else { 0 };
        for (i, solution_id) in [GREEDY, MODEST].into_iter().enumerate().take(*count) {
            let workspace_size = problem.workspace_bytes(solution_id);
            *solutions.add(i) = miopenConvSolution_t {
                solution_id,
                workspace_size,
                ..Default::default()
            };
        }
    }
    status(true)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn miopenConvolutionForwardGetSolutionWorkspaceSize(
    _: miopenHandle_t,
    w: TensorPointer,
    x: TensorPointer,
    conv: ConvPointer,
    y: TensorPointer,
    solution: u64,
    bytes: *mut usize,
) -> Status {
    // SAFETY: the descriptors are ours, and the caller gives room for a size.
    let written = unsafe {
        Problem::read(w, x, conv, y).map(|problem| *bytes = problem.workspace_bytes(solution))
    };
    status(written.is_some())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn miopenConvolutionForwardImmediate(
    handle: miopenHandle_t,
    filter: TensorPointer,
    w: *const c_void,
    input: TensorPointer,
    x: *const c_void,
    conv: ConvPointer,
    output: TensorPointer,
    y: *mut c_void,
    workspace: *mut c_void,
    workspace_bytes: usize,
    solution: u64,
) -> Status {
    // SAFETY: the handle and descriptors are ours.
    let (handle, problem) = unsafe {
        (
            &*handle.cast::<Handle>(),
            Problem::read(filter, input, conv, output),
        )
    };
    let Some(problem) = problem else {
        return status(false);
    };
    if problem.conv.stride.iter().any(|&step| step > MAX_STRIDE) {
        return Status::miopenStatusUnknownError;
    }
    let (w, x, y) = (w.cast::<f32>(), x.cast::<f32>(), y.cast::<f32>());
    let fits = workspace_bytes >= problem.workspace_bytes(solution)
        && holds(workspace.cast::<u8>(), workspace_bytes)
        && holds(w, length(problem.filter))
        && holds(x, length(problem.input))
        && holds(y, length(problem.output));
    // SAFETY: every range was checked against HIP's allocations, which the host can reach.
    let work = move || unsafe {
        use_workspace(workspace, workspace_bytes);
        problem.compute(w, x, y);
    };
    status(fits && handle.queue.run(work))
}
