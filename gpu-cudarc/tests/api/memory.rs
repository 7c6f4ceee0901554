use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaSlice, CudaStream, DevicePtr, DeviceSlice, SyncOnDrop, result};

use crate::{Result, assert_says, stream};

#[test]
fn copies_fill_the_start_of_a_longer_destination_and_refuse_a_shorter() -> Result {
    let stream = stream()?;
    let (mut all, pair) = (
        stream.clone_htod(&[9u16; 7])?,
        stream.clone_htod(&[3u16, 4])?,
    );
    stream.memcpy_htod(&[1, 2], &mut all)?;
    stream.memcpy_dtod(&pair, &mut all.slice_mut(2..))?;
    stream.memset_zeros(&mut all.split_at_mut(5).1.slice_mut(..1))?;
    let mut host = [8; 8];
    stream.memcpy_dtoh(&all.clone(), &mut host)?;
    assert_eq!(host, [1, 2, 3, 4, 9, 0, 9, 8]);

    assert_says(stream.memcpy_htod(&host, &mut all), "16 bytes");
    assert_says(stream.memcpy_dtod(&pair, &mut all.slice_mut(6..)), "only 2");
    assert_says(stream.memcpy_dtoh(&all, &mut host[..6]), "7 elements");
    assert_says(stream.alloc_zeros::<u64>(usize::MAX), "overflows");
    assert!(stream.clone_dtoh(&stream.null::<u8>()?)?.is_empty());
    Ok(())
}

#[test]
fn views_stay_within_their_slice() -> Result {
    let stream = stream()?;
    let all = stream.clone_htod(&[0u32, 1, 2, 3, 4, 5])?;
    let middle = all.slice(1..=4);
    assert!(
        middle.try_slice(..5).is_none()
            && middle.try_slice(5..).is_none()
            && middle.try_split_at(5).is_none()
    );
    let chunks = middle
        .chunks_exact(2)
        .map(|chunk| stream.clone_dtoh(&chunk).unwrap());
    assert_eq!(chunks.collect::<Vec<_>>(), [[1, 2], [3, 4]]);
    // SAFETY: any bytes are numbers.
    let (fits, overruns) = unsafe { (middle.transmute::<u16>(8), middle.transmute::<u64>(3)) };
    assert_eq!(stream.clone_dtoh(&fits.unwrap())?, [1, 0, 2, 0, 3, 0, 4, 0]);
    assert!(overruns.is_none());
    Ok(())
}

#[test]
fn pinned_memory_goes_both_ways() -> Result {
    let stream = stream()?;
    // SAFETY: any bytes are numbers.
    let mut pinned = unsafe { stream.context().alloc_pinned::<f32>(2)? };
    pinned.as_mut_slice()?.copy_from_slice(&[1.0, 2.0]);
    let slice = stream.clone_htod(&pinned)?;
    pinned.as_mut_slice()?.fill(0.0);
    stream.memcpy_dtoh(&slice, &mut pinned)?;
    assert_eq!(pinned.as_slice()?, [1.0, 2.0]);
    Ok(())
}

#[test]
fn leaked_memory_lives_until_it_is_taken_back_and_a_loan_owns_none() -> Result {
    let stream = stream()?;
    let address = stream.clone_htod(&[1u8, 2, 3, 4])?.leak();
    let _others = [stream.clone_htod(&[0u8; 4])?, stream.clone_htod(&[0u8; 4])?];
    // SAFETY: each range is within the four bytes, which stay allocated until `owner` goes.
    unsafe {
        result::memset_d8_async(address + 1, 7, 2, stream.cu_stream())?;
        assert_says(
            result::memset_d8_async(address + 1, 7, 4, stream.cu_stream()),
            "only 3",
        );
        let owner = stream.upgrade_device_ptr::<u8>(address, 4);
        assert_eq!(stream.upgrade_device_ptr::<u8>(address, 4).leak(), address);
        assert_says(
            result::free_async(address, stream.cu_stream()),
            "cannot free",
        );
        assert_eq!(Vec::try_from(owner)?, [1, 7, 7, 4]);
    }
    Ok(())
}

/// All but the first element of a slice.
struct Tail(CudaSlice<i32>);

impl DeviceSlice<i32> for Tail {
    fn len(&self) -> usize {
        self.0.len() - 1
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.0.stream()
    }
}

impl DevicePtr<i32> for Tail {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        self.0.slice(1..).view_ptr(stream)
    }
}

#[test]
fn a_dependents_own_slice_type_can_be_copied_from() -> Result {
    let tail = Tail(stream()?.clone_htod(&[1, 2, 3])?);
    assert_eq!(stream()?.clone_dtoh(&tail)?, [2, 3]);
    Ok(())
}
