//! Filling pinned memory.

/// Copies bytes that only the device will read next. Ordinary stores would first fetch each line
/// that they overwrite, and push useful ones out of the cache. On the megabytes that a lane
/// moves at a time, the C library's own copy is quicker.
///
/// The ranges must be valid and apart.
pub(super) unsafe fn copy_for_device(from: *const u8, to: *mut u8, bytes: usize) {
    #[allow(unused_mut)]
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    if bytes >= 128 << 10 && to.addr().is_multiple_of(x86::LINE) {
        done = bytes / x86::LINE * x86::LINE;
        // SAFETY: the lines are aligned and within the ranges, and the processor has the feature.
        unsafe {
            if is_x86_feature_detected!("avx512f") {
                x86::stream_whole_lines(from, to, done)
            } else {
                x86::stream_quarter_lines(from, to, done)
            }
        }
    }
    // SAFETY: the caller vouches for the ranges.
    unsafe { std::ptr::copy_nonoverlapping(from.add(done), to.add(done), bytes - done) }
}

/// For each function, the ranges must be valid and apart, and the destination whole lines.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        _mm_loadu_si128, _mm_sfence, _mm_stream_si128, _mm512_loadu_si512, _mm512_stream_si512,
    };

    pub const LINE: usize = 64;

    /// Its rate is steady in a virtual machine, where that of narrower stores varies by a fifth.
    #[target_feature(enable = "avx512f")]
    pub unsafe fn stream_whole_lines(from: *const u8, to: *mut u8, bytes: usize) {
        for at in (0..bytes).step_by(LINE) {
            // SAFETY: the store is aligned and in range, and the fence follows before anyone can look.
            unsafe {
                _mm512_stream_si512(to.add(at).cast(), _mm512_loadu_si512(from.add(at).cast()))
            }
        }
        _mm_sfence();
    }

    #[target_feature(enable = "sse2")]
    pub unsafe fn stream_quarter_lines(from: *const u8, to: *mut u8, bytes: usize) {
        for line in (0..bytes).step_by(LINE) {
            for at in [line, line + 16, line + 32, line + 48] {
                // SAFETY: the store is aligned and in range, and the fence follows before anyone can look.
                unsafe { _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast())) }
            }
        }
        _mm_sfence();
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        fn check(copy: unsafe fn(*const u8, *mut u8, usize)) {
            let from: Vec<u8> = (1..=250).collect();
            let (mut to, mut expected) = ([0u8; 5 * LINE], [0u8; 5 * LINE]);
            let start = to.as_ptr().align_offset(LINE);
            // SAFETY: both ranges hold three lines, and the destination is aligned.
            unsafe { copy(from[3..].as_ptr(), to[start..].as_mut_ptr(), 3 * LINE) };
            expected[start..][..3 * LINE].copy_from_slice(&from[3..][..3 * LINE]);
            assert_eq!(to, expected);
        }

        #[test]
        fn narrow_stores_copy_exactly_their_lines() {
            check(stream_quarter_lines);
        }

        #[test]
        fn wide_stores_copy_exactly_their_lines() {
            if !is_x86_feature_detected!("avx512f") {
                gpu_testkit::skip!("this processor has no AVX-512")
            }
            check(stream_whole_lines);
        }
    }
}
