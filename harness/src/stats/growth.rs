//! When a larger file or a higher memory peak counts as a regression.

const FILE_PERCENT: u128 = 1;
const MEMORY_PERCENT: u128 = 10;
/// Below this, a change in peak memory is the allocator's or the binary's, whatever its share.
const MEMORY_BYTES: u64 = 16 << 20;

/// Whether a file grew by more than 1%.
pub fn file_grew(base: u64, new: u64) -> bool {
    grew_by_more_than(FILE_PERCENT, base, new)
}

/// Whether peak memory grew by more than 10% and by more than 16 MiB.
pub fn memory_grew(base: u64, new: u64) -> bool {
    grew_by_more_than(MEMORY_PERCENT, base, new) && new - base > MEMORY_BYTES
}

fn grew_by_more_than(percent: u128, base: u64, new: u64) -> bool {
    u128::from(new) * 100 > u128::from(base) * (100 + percent)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn a_file_may_grow_by_one_percent() {
        assert!(!file_grew(1000, 1010));
        assert!(file_grew(1000, 1011));
        assert!(!file_grew(1000, 10));
    }

    #[test]
    fn memory_must_pass_both_bounds() {
        assert!(!memory_grew(10 * MIB, 26 * MIB));
        assert!(memory_grew(10 * MIB, 26 * MIB + 1));
        assert!(!memory_grew(1000 * MIB, 1100 * MIB));
        assert!(memory_grew(1000 * MIB, 1100 * MIB + 1));
        assert!(!memory_grew(1000 * MIB, MIB));
    }
}
