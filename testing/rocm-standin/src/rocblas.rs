//! rocBLAS: column-major, as BLAS is.

use std::ffi::{c_char, c_void};
use std::ptr;

use half::{bf16, f16};

use crate::device::{Queue, holds, use_workspace};
use crate::sys::{
    RocblasApi, hipStream_t, rocblas_datatype as Type, rocblas_gemm_algo, rocblas_handle,
    rocblas_operation, rocblas_status as Status,
};

// This compiles only if each function has the signature that the real header gives it.
const _: RocblasApi = RocblasApi {
    rocblas_create_handle,
    rocblas_set_stream,
    rocblas_set_workspace,
    rocblas_gemm_strided_batched_ex,
    rocblas_status_to_string,
};

fn status(handle_was_fit: bool) -> Status {
    match handle_was_fit {
        true => Status::rocblas_status_success,
        false => Status::rocblas_status_invalid_handle,
    }
}

struct Handle {
    queue: Queue,
    workspace: (*mut c_void, usize),
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocblas_create_handle(handle: *mut rocblas_handle) -> Status {
    let new = Box::new(Handle {
        queue: Queue::new(),
        workspace: (ptr::null_mut(), 0),
    });
    // SAFETY: the caller gives room for a handle.
    unsafe { handle.write(Box::into_raw(new).cast()) };
    Status::rocblas_status_success
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocblas_set_stream(handle: rocblas_handle, stream: hipStream_t) -> Status {
    // SAFETY: the handle is one of ours.
    status(unsafe { (*handle.cast::<Handle>()).queue.set_stream(stream.cast()) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocblas_set_workspace(
    handle: rocblas_handle,
    start: *mut c_void,
    bytes: usize,
) -> Status {
    if !holds(start.cast::<u8>(), bytes) {
        return Status::rocblas_status_invalid_pointer;
    }
    // SAFETY: the handle is one of ours.
    unsafe { (*handle.cast::<Handle>()).workspace = (start, bytes) };
    Status::rocblas_status_success
}

#[unsafe(no_mangle)]
extern "C" fn rocblas_status_to_string(status: Status) -> *const c_char {
    let text = match status {
        Status::rocblas_status_invalid_handle => c"rocblas_status_invalid_handle",
        Status::rocblas_status_invalid_pointer => c"rocblas_status_invalid_pointer",
        Status::rocblas_status_invalid_size => c"rocblas_status_invalid_size",
        _ => c"another status",
    };
    text.as_ptr()
}

fn bytes(data: Type) -> Result<usize, Status> {
    match data {
        Type::rocblas_datatype_f16_r | Type::rocblas_datatype_bf16_r => Ok(2),
        Type::rocblas_datatype_f32_r => Ok(4),
        Type::rocblas_datatype_f64_r => Ok(8),
        _ => Err(Status::rocblas_status_not_implemented),
    }
}

/// The type must be one that has a size, here and in `write`.
unsafe fn read(from: *const c_void, data: Type) -> f64 {
    // SAFETY: the caller checked the address.
    unsafe {
        match data {
            Type::rocblas_datatype_f16_r => from.cast::<f16>().read().into(),
            Type::rocblas_datatype_bf16_r => from.cast::<bf16>().read().into(),
            Type::rocblas_datatype_f32_r => from.cast::<f32>().read().into(),
            _ => from.cast::<f64>().read(),
        }
    }
}

unsafe fn write(to: *mut c_void, data: Type, value: f64) {
    // SAFETY: the caller checked the address.
    unsafe {
        match data {
            Type::rocblas_datatype_f16_r => to.cast::<f16>().write(f16::from_f32(value as f32)),
            Type::rocblas_datatype_bf16_r => to.cast::<bf16>().write(bf16::from_f32(value as f32)),
            Type::rocblas_datatype_f32_r => to.cast::<f32>().write(value as f32),
            _ => to.cast::<f64>().write(value),
        }
    }
}

#[derive(Clone, Copy)]
struct Matrix {
    start: *mut c_void,
    bytes: usize,
    transposed: bool,
    leading: usize,
    stride: usize,
}

impl Matrix {
    /// Checks a batch of matrices that are `rows` × `columns` once `op` is applied.
    fn new(
        (start, data): (*const c_void, Type),
        op: rocblas_operation,
        [rows, columns, batch]: [i32; 3],
        leading: i32,
        stride: i64,
    ) -> Result<Self, Status> {
        let transposed = op != rocblas_operation::rocblas_operation_none;
        let stored_rows = if transposed { columns } else { rows };
        if rows.min(columns).min(batch) < 1 || leading < stored_rows || stride < 0 {
            return Err(Status::rocblas_status_invalid_size);
        }
        let matrix = Self {
            start: start.cast_mut(),
            bytes: bytes(data)?,
            transposed,
            leading: leading as usize,
            stride: stride as usize,
        };
        let [row, column, item] = [rows, columns, batch].map(|size| size as usize - 1);
        let fits = holds(
            start.cast::<u8>(),
            (matrix.offset(item, row, column) + 1) * matrix.bytes,
        );
        fits.then_some(matrix)
            .ok_or(Status::rocblas_status_invalid_pointer)
    }

    fn offset(&self, item: usize, row: usize, column: usize) -> usize {
        let (row, column) = if self.transposed {
            (column, row)
        } else {
            (row, column)
        };
        item * self.stride + column * self.leading + row
    }

    fn at(&self, item: usize, row: usize, column: usize) -> *mut c_void {
        self.start
            .wrapping_byte_add(self.offset(item, row, column) * self.bytes)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocblas_gemm_strided_batched_ex(
    handle: rocblas_handle,
    op_a: rocblas_operation,
    op_b: rocblas_operation,
    m: i32,
    n: i32,
    k: i32,
    alpha: *const c_void,
    a: *const c_void,
    a_type: Type,
    lda: i32,
    stride_a: i64,
    b: *const c_void,
    b_type: Type,
    ldb: i32,
    stride_b: i64,
    beta: *const c_void,
    c: *const c_void,
    c_type: Type,
    ldc: i32,
    stride_c: i64,
    d: *mut c_void,
    data: Type,
    ldd: i32,
    stride_d: i64,
    batch: i32,
    compute: Type,
    algorithm: rocblas_gemm_algo,
    solution: i32,
    flags: u32,
) -> Status {
    let plain = rocblas_operation::rocblas_operation_none;
    let queue = || {
        // Of the combinations that rocBLAS has, those that sum in at least 32 bits.
        let is_known = [a_type, b_type, c_type] == [data; 3]
            && bytes(compute)? == bytes(data)?.max(4)
            && (algorithm, solution, flags)
                == (rocblas_gemm_algo::rocblas_gemm_algo_standard, 0, 0);
        if !is_known {
            return Err(Status::rocblas_status_not_implemented);
        }
        let a = Matrix::new((a, data), op_a, [m, k, batch], lda, stride_a)?;
        let b = Matrix::new((b, data), op_b, [k, n, batch], ldb, stride_b)?;
        let c = Matrix::new((c, data), plain, [m, n, batch], ldc, stride_c)?;
        let d = Matrix::new((d, data), plain, [m, n, batch], ldd, stride_d)?;
        // SAFETY: the handle is one of ours, and by default the scalars are in host memory.
        let (handle, alpha, beta) = unsafe {
            (
                &*handle.cast::<Handle>(),
                read(alpha, compute),
                read(beta, compute),
            )
        };
        let [m, n, k, batch] = [m, n, k, batch].map(|size| size as usize);
        let (workspace, workspace_bytes) = handle.workspace;
        // SAFETY: every range was checked against HIP's allocations, which the host can reach.
        Ok(handle.queue.run(move || unsafe {
            use_workspace(workspace, workspace_bytes);
            for index in 0..batch * m * n {
                let (item, i, j) = (index / (m * n), index % m, index / m % n);
                let term = |l| read(a.at(item, i, l), data) * read(b.at(item, l, j), data);
                let mut value = alpha * (0..k).map(term).sum::<f64>();
                if beta != 0.0 {
                    value += beta * read(c.at(item, i, j), data);
                }
                write(d.at(item, i, j), data, value);
            }
        }))
    };
    queue().map_or_else(|refusal| refusal, status)
}
