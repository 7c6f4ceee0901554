//! What an exported tensor says, and owns.

use super::*;

#[test]
fn export_describes_a_view_in_place() {
    let stream = stream!();
    let mut buffer = stream.upload(&Vec::from_iter(0..10i16)).unwrap();
    let start = buffer.device_ptr().unwrap();
    let view = buffer.slice_mut(3..9).unwrap();
    // SAFETY: only the description is read.
    let tensor = unsafe { stream.export_dlpack(view, &[2, 3], Abi::Versioned, None) }.unwrap();
    let (header, tensor) = inspect(tensor);
    let described = header.dl_tensor;
    assert_eq!((header.version.major, header.flags.bits()), (1, 0));
    assert_eq!(
        (described.data as u64, described.byte_offset),
        (start + 6, 0)
    );
    // SAFETY: the tensor is alive.
    assert_eq!(unsafe { described.strides() }.unwrap(), Some(&[3, 1][..]));
    let info = stream.device().info();
    let expected = match info.backend {
        "cuda" => (2, info.index as i32),
        "hip" => (10, info.index as i32),
        _ => (1, 0),
    };
    assert_eq!(<(u32, i32)>::from(described.device), expected);
    assert_eq!(tensor.shape(), [2, 3]);

    let mut back = import::<i16>(&stream, tensor).unwrap();
    stream.write(&mut back, &[-1; 6]).unwrap();
    drop(back);
    assert_eq!(
        stream.download(&buffer).unwrap(),
        [0, 1, 2, -1, -1, -1, -1, -1, -1, 9]
    );
}

#[test]
fn each_element_type_has_its_dlpack_code() {
    fn code<T: Element>(stream: &Stream) -> (u8, u8, u16) {
        let tensor = export(stream, &mut stream.zeros::<T>(1).unwrap(), &[]).unwrap();
        assert!(tensor.holds::<T>() && tensor.shape().is_empty());
        let DLDataType { code, bits, lanes } = inspect(tensor).0.dl_tensor.dtype;
        (code.0, bits, lanes)
    }
    let stream = stream!();
    assert_eq!(code::<i8>(&stream), (0, 8, 1));
    assert_eq!(code::<i64>(&stream), (0, 64, 1));
    assert_eq!(code::<u16>(&stream), (1, 16, 1));
    assert_eq!(code::<half::f16>(&stream), (2, 16, 1));
    assert_eq!(code::<f64>(&stream), (2, 64, 1));
    assert_eq!(code::<half::bf16>(&stream), (4, 16, 1));

    let halves = export(&stream, &mut stream.zeros::<half::f16>(2).unwrap(), &[2]).unwrap();
    assert!(!halves.holds::<half::bf16>() && !halves.holds::<u16>());
    refused(
        import::<half::bf16>(&stream, halves),
        "holds float16, but bfloat16",
    );
}

#[test]
fn legacy_tensor_outlives_its_buffer_and_stream() {
    let stream = stream!();
    let (first, data) = (stream.device().stream().unwrap(), [1.5f32, 2.5, 3.5]);
    let mut buffer = first.upload(&data).unwrap();
    // SAFETY: the buffer is not used again.
    let raw = unsafe { first.export_dlpack(&mut buffer, &[3], Abi::Legacy, None) }
        .unwrap()
        .into_raw();
    drop(buffer);
    let _would_reuse_it = first.upload(&[0.0f32; 3]).unwrap();
    first.synchronize().unwrap();
    drop(first);
    // SAFETY: it is a legacy tensor, and ours.
    let tensor = unsafe {
        assert_eq!(
            (*raw.cast::<DLManagedTensor>()).dl_tensor.shape().unwrap(),
            [3]
        );
        Tensor::from_raw(raw, Abi::Legacy).unwrap()
    };
    assert_eq!(
        stream
            .download(&import::<f32>(&stream, tensor).unwrap())
            .unwrap(),
        data
    );
}

#[test]
fn deleting_an_export_releases_its_memory() {
    let stream = stream!();
    let (owner, memory) = (Arc::new(()), stream.zeros::<u8>(8).unwrap());
    // SAFETY: the owner holds the memory, which only this stream uses.
    let mut buffer = unsafe {
        stream
            .device()
            .adopt_buffer::<u8>(memory.device_ptr().unwrap(), 8, (owner.clone(), memory))
    }
    .unwrap();
    let tensor = export(&stream, &mut buffer, &[8]).unwrap();
    drop(buffer);
    assert_eq!(Arc::strong_count(&owner), 2);
    drop(tensor);
    assert_eq!(Arc::strong_count(&owner), 1);
}

#[test]
fn shared_reference_exports_read_only() {
    let stream = stream!();
    let buffer = stream.upload(&[7u8, 8]).unwrap();
    // SAFETY: nothing writes the buffer.
    let export = |abi| unsafe { stream.export_dlpack(&buffer, &[2], abi, None) };
    refused(export(Abi::Legacy), "cannot be marked read-only");
    let (header, tensor) = inspect(export(Abi::Versioned).unwrap());
    assert_eq!((header.flags.bits(), tensor.is_read_only()), (1, true));
    refused(import::<u8>(&stream, tensor), "read-only");
    // SAFETY: as above.
    let lent = unsafe { stream.import_dlpack_read_only::<u8>(export(Abi::Versioned).unwrap()) };
    assert_eq!(stream.download(&lent.unwrap()).unwrap(), [7, 8]);
}

#[test]
fn pinned_memory_is_exported_at_its_host_address() {
    let stream = stream!();
    let mut pinned = stream.device().pinned::<u32>(2).unwrap();
    let source = stream.upload(&[4, 2]).unwrap();
    stall(&stream);
    stream.copy(&mut pinned, &source).unwrap();
    let consumer = Some(stream.raw().unwrap());
    // SAFETY: the stream outlives the tensor, and nothing writes meanwhile.
    let tensor = unsafe { stream.export_dlpack(&mut pinned, &[2], Abi::Versioned, consumer) };
    let (header, _tensor) = inspect(tensor.unwrap());
    // SAFETY: the export has waited for the copy.
    assert_eq!(unsafe { *header.dl_tensor.data.cast::<[u32; 2]>() }, [4, 2]);
    let expected = match stream.device().info().backend {
        "cuda" => 3,
        "hip" => 11,
        _ => 1,
    };
    assert_eq!(<(u32, i32)>::from(header.dl_tensor.device), (expected, 0));
    assert_eq!(
        pinned.slice(..).unwrap().dlpack_device().unwrap(),
        (expected, 0)
    );
}

#[test]
fn export_refuses_a_shape_that_does_not_fit_and_a_capture() {
    let stream = stream!();
    let mut buffer = stream.zeros::<f32>(6).unwrap();
    refused(
        export(&stream, &mut buffer, &[2, 4]),
        "[2, 4] does not fit a buffer of 6",
    );
    refused(
        export(&stream, &mut buffer, &[(1 << 63) + 3, 2]),
        "does not fit",
    );
    refused(export(&stream, &mut buffer, &[1; 257]), "257 axes");
    refused(
        stream.capture(|| export(&stream, &mut buffer, &[6]).map(drop)),
        "capture",
    );
    let mut empty = stream.zeros::<f32>(0).unwrap();
    refused(
        export(&stream, &mut empty, &[0, usize::MAX]),
        "does not fit in i64",
    );
    let (header, tensor) = inspect(export(&stream, &mut empty, &[3, 0]).unwrap());
    assert!(header.dl_tensor.data.is_null());
    assert!(import::<f32>(&stream, tensor).unwrap().is_empty());
}

#[test]
fn managed_memory_of_a_custom_element_goes_there_and_back() {
    #[derive(Debug, Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    struct Complex(f32, f32);
    impl Element for Complex {
        const TYPE_CODE: u8 = 5;
    }
    let stream = stream!();
    let mut managed = match stream.device().managed::<Complex>(1) {
        Err(error) if error.kind() == ErrorKind::Unsupported => skip!("{error}"),
        managed => managed.unwrap(),
    };
    managed.write().unwrap()[0] = Complex(1.0, -1.0);
    // SAFETY: the buffer's elements are not used again.
    let tensor = unsafe { stream.export_dlpack(&mut managed, &[1], Abi::Versioned, None) };
    let (header, tensor) = inspect(tensor.unwrap());
    assert_eq!(header.dl_tensor.dtype, DLDataType::C64);
    let is_cuda = stream.device().info().backend == "cuda";
    assert_eq!(
        header.dl_tensor.device.device_type == DLDeviceType::CUDAMANAGED,
        is_cuda
    );
    let told = managed.slice(..).unwrap().dlpack_device().unwrap();
    assert_eq!(told, header.dl_tensor.device.into());
    let back = import::<Complex>(&stream, tensor).unwrap();
    assert_eq!(stream.download(&back).unwrap(), [Complex(1.0, -1.0)]);
}
