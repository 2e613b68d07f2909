//! What this CPU has to offer.

/// The cores that this process may use.
pub(crate) fn cores() -> usize {
    static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// Runs `kernel`, compiled for the widest vectors that this CPU has if `allowed`.
/// The kernel must be `#[inline(always)]` to gain from that.
#[inline]
pub(crate) fn vectorized(allowed: bool, kernel: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if allowed && std::arch::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(kernel: impl FnOnce()) {
            kernel();
        }
        // SAFETY: the CPU has AVX2, as checked just above.
        return unsafe { with_avx2(kernel) };
    }
    let _ = allowed;
    kernel();
}

/// The CRC-32C of each of three equally long runs of words, which keep the CRC instruction busy.
///
/// `None` where `crc-fast` is quicker. Without AVX-512 it is held back by 128-bit multiplications.
pub(crate) fn crc32c_lanes(lanes: [&[[u8; 8]]; 3]) -> Option<[u32; 3]> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("sse4.2") && !is_x86_feature_detected!("avx512vl") {
        #[target_feature(enable = "sse4.2")]
        fn with_sse42([a, b, c]: [&[[u8; 8]]; 3]) -> [u32; 3] {
            let mut states = [u64::from(u32::MAX); 3];
            for ((a, b), c) in a.iter().zip(b).zip(c) {
                for (state, word) in states.iter_mut().zip([a, b, c]) {
                    *state = std::arch::x86_64::_mm_crc32_u64(*state, u64::from_le_bytes(*word));
                }
            }
            states.map(|state| !state as u32)
        }
        // SAFETY: the CPU has SSE 4.2, as checked just above.
        return Some(unsafe { with_sse42(lanes) });
    }
    let _ = lanes;
    None
}
