//! Loads a GGUF file with `ggus`, as the contender `gguf_tuned` does.
//!
//! ```sh
//! cargo run --release --example gguf_tuned -- model.gguf
//! ```

mod tuning;

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os()
        .nth(1)
        .ok_or("give the path of a file")?;
    #[allow(unsafe_code)]
    // SAFETY: nobody may change the file while it is being loaded.
    let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(path)?)? };
    let file = ggus::GGuf::new(&map)?;
    let mut tensors = Vec::from_iter(file.tensors.iter().map(|(&name, tensor)| {
        let info = tensor.to_info();
        (name, &file.data[info.offset()..][..info.nbytes()])
    }));
    // The order of the file suits read-ahead.
    tensors.sort_unstable_by_key(|(_, view)| view.as_ptr());
    let (names, views): (Vec<&str>, Vec<&[u8]>) = tensors.into_iter().unzip();
    tuning::advise(&views);

    // With `--views` after the path, nothing is copied.
    if std::env::args_os().any(|argument| argument == "--views") {
        tuning::prefault(&views);
        println!("{} views", views.len());
        return Ok(());
    }
    let owned = tuning::Buffers::copy_of(&views)?;
    for (name, bytes) in names.iter().zip(owned.iter()) {
        println!("{name:?}: {} bytes", bytes.len());
    }
    Ok(())
}
