//! Has a hypervisor back the memory that a worker is about to take.

use std::fs;

use memmap2::MmapMut;
use rayon::prelude::*;
use rustix::param::page_size;

/// Allocates and touches `bytes`. Once they are dropped, they are the next that Linux gives out.
pub fn take(bytes: u64) -> Option<MmapMut> {
    let mut memory = MmapMut::map_anon(bytes as usize).ok()?;
    #[cfg(target_os = "linux")]
    memory.advise(memmap2::Advice::HugePage).ok();
    memory.par_chunks_mut(16 << 20).for_each(|part| {
        let pages = part.iter_mut().step_by(page_size());
        pages.for_each(|byte| *byte = 1);
        std::hint::black_box(part);
    });
    Some(memory)
}

/// The freed bytes that Linux may just now keep for the core that frees them. That can be hundreds
/// of megabytes, which no other core gets, and nor does a request for pages of another size.
pub fn kept_by_one_core() -> u64 {
    let zones = fs::read_to_string("/proc/zoneinfo").unwrap_or_default();
    most_pages_kept(&zones) * page_size() as u64
}

fn most_pages_kept(zones: &str) -> u64 {
    let limits = zones
        .lines()
        .filter_map(|it| it.trim().strip_prefix("high:"));
    let limits = limits.filter_map(|pages| pages.trim().parse().ok());
    limits.max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_list_of_a_core_counts_and_no_watermark_or_bound_does() {
        let zones = "Node 0, zone   Normal
              pages free     3500567
                    high     91198
              pagesets
                cpu: 0
                          count:    47
                          high:     8906
                          high_max: 227328
                cpu: 1
                          count:    1440
                          high:     69314
                          high_max: 227328";
        assert_eq!(most_pages_kept(zones), 69314);
        assert_eq!(most_pages_kept(""), 0);
    }
}
