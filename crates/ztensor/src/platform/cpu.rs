//! What this CPU has to offer.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The cores that this process may use.
pub(crate) fn cores() -> usize {
    // No lock, which a fork during the first count would leave taken in the child for ever.
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        CORES.store(cores, Relaxed);
    }
    CORES.load(Relaxed)
}

/// Vector instructions that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Simd(Instructions);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Instructions {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// With VBMI2.
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

impl Simd {
    pub(crate) const PORTABLE: Self = Self(Instructions::Portable);

    /// The widest, if any are `allowed`. To measure narrower ones, name them in `ZTENSOR_SIMD`.
    pub(crate) fn widest(allowed: bool) -> Self {
        // One more than its place in `all`. As for the cores, there is no lock.
        static WIDEST: AtomicUsize = AtomicUsize::new(0);
        if !allowed {
            return Self::PORTABLE;
        }
        let all = Self::all();
        if WIDEST.load(Relaxed) == 0 {
            let limit = std::env::var("ZTENSOR_SIMD").unwrap_or_default();
            let is_limit = |simd: &Self| limit.eq_ignore_ascii_case(&format!("{:?}", simd.0));
            let named = all.iter().position(is_limit);
            WIDEST.store(named.map_or(all.len(), |place| place + 1), Relaxed);
        }
        all[WIDEST.load(Relaxed) - 1]
    }

    /// Narrowest first.
    pub(crate) fn all() -> Vec<Self> {
        let mut all = vec![Instructions::Portable];
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
            all.push(Instructions::Avx2);
            if is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi2") {
                all.push(Instructions::Avx512);
            }
        }
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("neon") {
            all.push(Instructions::Neon);
        }
        all.into_iter().map(Self).collect()
    }

    pub(super) fn instructions(self) -> Instructions {
        self.0
    }

    /// Runs `kernel`, compiled for these instructions if it is `#[inline(always)]`.
    #[inline]
    pub(crate) fn vectorized(self, kernel: impl FnOnce()) {
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(enable = "avx2")]
            fn with_avx2(kernel: impl FnOnce()) {
                kernel();
            }
            #[target_feature(enable = "avx512bw,avx512vbmi2")]
            fn with_avx512(kernel: impl FnOnce()) {
                kernel();
            }
            match self.0 {
                // SAFETY: a `Simd` only names instructions that this processor has.
                Instructions::Avx2 => return unsafe { with_avx2(kernel) },
                // SAFETY: as above.
                Instructions::Avx512 => return unsafe { with_avx512(kernel) },
                Instructions::Portable => {}
            }
        }
        kernel();
    }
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
