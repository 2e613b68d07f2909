//! The library, `raw` and the tuned rivals each allocate for themselves. If ours cleared fewer huge
//! pages than the others, it would win races by that alone.

use procfs::process::{Process, VmFlags};

use crate::platform::memory::Arena;
use crate::worker::contenders::tuning::Buffers;

const HUGE_PAGE: usize = 2 << 20;

fn ends_in_a_huge_page(bytes: &[u8]) -> bool {
    let last = bytes.as_ptr_range().end.addr() as u64 - 1;
    let maps = Process::myself().unwrap().smaps().unwrap();
    let mut maps = maps.iter();
    let map = maps.find(|map| (map.address.0..map.address.1).contains(&last));
    map.unwrap().extension.vm_flags.contains(VmFlags::HG)
}

#[test]
fn the_ceiling_and_the_tuned_rivals_get_the_pages_that_we_get() {
    // Without this folder, the kernel refuses the advice.
    let has_huge_pages = std::fs::exists("/sys/kernel/mm/transparent_hugepage").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.zt");
    // Ours pads by less than a block, so these lie a block to either side of the limit.
    for (tail, is_huge) in [(4 << 10, false), (124 << 10, false), (132 << 10, true)] {
        let bytes = vec![1_u8; HUGE_PAGE + tail];
        let mut writer = ztensor::Writer::create(&path).unwrap();
        writer.add("w", &[bytes.len() as u64], &bytes).unwrap();
        writer.finish().unwrap();

        let ours = ztensor::open(&path).unwrap().load_all().unwrap();
        let raw = Arena::new(bytes.len()).unwrap();
        let tuned = Buffers::copy_of(&[&bytes]).unwrap();
        let all = [
            ours.get("w").unwrap().bytes(),
            &raw,
            tuned.iter().next().unwrap(),
        ];
        let expected = [is_huge && has_huge_pages; 3];
        assert_eq!(all.map(ends_in_a_huge_page), expected, "a tail of {tail}");
    }
}
