//! Reads one byte of each page of a result, so that a lazy mapping pays for its faults.

use std::hint::black_box;

use rustix::param::page_size;
use smallvec::SmallVec;

/// Linux maps this much of a cached file on one fault.
const FAULT_AROUND: usize = 64 << 10;

/// Reads one byte of each page of each of `tensors`.
// Inlined, so that a contender's iterator need not build more of each tensor than its bytes.
#[inline(always)]
pub fn touch<'a>(tensors: impl Iterator<Item = &'a [u8]>) {
    in_batches(tensors, touch_batch);
}

fn touch_batch(batch: &[&[u8]]) {
    let page = page_size();
    for bytes in batch {
        paced(bytes, page, |byte| _ = black_box(*byte));
    }
}

/// Waits wherever a fault may come: a processor that runs ahead into pages that are not mapped
/// makes each fault cost several times what a program that uses the bytes pays for it. Goes in
/// order, since the kernel's read-ahead can miss a reader that skips.
fn paced(bytes: &[u8], page: usize, mut read: impl FnMut(&u8)) {
    for byte in bytes.iter().step_by(page) {
        read(byte);
        if std::ptr::from_ref(byte).addr() % FAULT_AROUND < page {
            finish_reads();
        }
    }
    // A slice that starts within a page can end in one that the steps do not reach.
    bytes.last().into_iter().for_each(read);
}

/// Keeps an x86 processor from starting later reads before the earlier ones have ended.
#[allow(unsafe_code)]
#[inline]
fn finish_reads() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction is part of SSE2, which every such processor has.
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
}

/// Lets the cache misses of several tensors overlap. Otherwise the time to touch small ones would
/// depend on how much code their contender runs between two of them.
#[inline(always)]
fn in_batches<T>(items: impl Iterator<Item = T>, mut visit: impl FnMut(&[T])) {
    let mut batch = SmallVec::<[T; 64]>::new();
    items.for_each(|item| {
        batch.push(item);
        if batch.len() == batch.inline_size() {
            visit(&batch);
            batch.clear();
        }
    });
    visit(&batch);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_page_is_read_in_order() {
        let memory = vec![0; 3 * FAULT_AROUND];
        for page in [4096, 16384] {
            let page_of = |byte: &u8| std::ptr::from_ref(byte).addr() / page;
            for start in [0, 1, page / 2, page - 1] {
                for len in [0, 1, page - 1, page, page + 1, 2 * FAULT_AROUND + 7] {
                    let bytes = &memory[start..][..len];
                    let (mut read, mut all) = (vec![], Vec::from_iter(bytes.iter().map(page_of)));
                    paced(bytes, page, |byte| read.push(page_of(byte)));
                    read.dedup();
                    all.dedup();
                    assert_eq!(read, all, "{len} bytes from {start}");
                }
            }
        }
    }

    #[test]
    fn batches_leave_out_no_tensor() {
        for count in [0, 1, 63, 64, 65, 128, 200] {
            let mut visited = Vec::new();
            in_batches(0..count, |batch| visited.extend_from_slice(batch));
            assert_eq!(visited, Vec::from_iter(0..count));
        }
    }
}
