//! Loads a file with release 2 of upstream's `ztensor` crate, as the contender `upstream_v2_tuned` does.
//!
//! ```sh
//! cargo run --release --example upstream_v2_tuned -- model.zt
//! ```

mod tuning;

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os()
        .nth(1)
        .ok_or("give the path of a file")?;
    let file = upstream_v2::Source::open(path)?;
    let mut tensors = Vec::new();
    for tensor in file.tensors() {
        tensors.push((tensor.name(), tensor.data()?.map()?));
    }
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
