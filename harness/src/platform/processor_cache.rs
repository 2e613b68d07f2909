//! Pushes what an earlier sample read out of the processor's caches.

use std::hint::black_box;
use std::sync::LazyLock;

/// Twice the last-level cache that one core can reach on most processors.
const FILLER_LEN: usize = 64 << 20;
const LINE: usize = 64;

/// Reads other memory on every core, since the next worker may run on any.
pub fn flush() {
    // Pages of zeros would all be the same one.
    static FILLER: LazyLock<Vec<u8>> = LazyLock::new(|| vec![1; FILLER_LEN]);
    rayon::broadcast(|_| {
        let lines = black_box(&*FILLER).iter().step_by(LINE);
        black_box(lines.fold(0, |all, byte| all ^ byte));
    });
}
