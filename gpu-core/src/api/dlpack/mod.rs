//! Sharing memory with PyTorch, JAX, CuPy, NumPy and others through DLPack, with no copy.
//!
//! [`Stream::export_dlpack`] describes a buffer as a [`Tensor`], and [`Stream::import_dlpack`] makes
//! a buffer of one. A tensor crosses to the other library as a pointer.
//!
//! ```
//! use gpu_core::dlpack::{Abi, Tensor};
//!
//! let stream = gpu_core::Device::open("cpu")?.stream()?;
//! let mut matrix = stream.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//! // SAFETY: no stream is passed, and `matrix` is not used again.
//! let pointer = unsafe { stream.export_dlpack(&mut matrix, &[2, 3], Abi::Versioned, None)? }.into_raw();
//! drop(matrix);
//!
//! // SAFETY: the pointer is a versioned tensor that nobody else owns.
//! let tensor = unsafe { Tensor::from_raw(pointer, Abi::Versioned)? };
//! assert_eq!(tensor.shape(), [2, 3]);
//! // SAFETY: its elements are ready, and nothing else uses them.
//! let matrix = unsafe { stream.import_dlpack::<f32>(tensor)? };
//! assert_eq!(stream.download(&matrix.slice(3..)?)?, [4.0, 5.0, 6.0]);
//! # Ok::<(), gpu_core::Error>(())
//! ```
//!
//! [`Stream::export_dlpack`]: crate::Stream::export_dlpack
//! [`Stream::import_dlpack`]: crate::Stream::import_dlpack

mod element;
mod export;
mod import;
mod tensor;

pub use element::Element;
pub use import::ReadOnly;
pub use tensor::{Abi, Tensor};
