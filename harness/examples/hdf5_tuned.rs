//! Loads an HDF5 file with `rust-hdf5`, as the contender `hdf5_tuned` does.
//!
//! ```sh
//! cargo run --release --example hdf5_tuned -- model.h5
//! ```

#[path = "tuning/hdf5.rs"]
mod hdf5;
#[expect(dead_code, reason = "the other examples show the calls for views")]
mod tuning;

use std::error::Error;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    let path = PathBuf::from(
        std::env::args_os()
            .nth(1)
            .ok_or("give the path of a file")?,
    );
    let file = rust_hdf5::H5File::open(&path)?;
    let names = file.dataset_names()?;
    let loaded = hdf5::load(&path, &file, &names)?;
    for (dataset, bytes) in loaded.datasets.iter().zip(loaded.buffers.iter()) {
        println!("{:?}: {} bytes", dataset.shape()?, bytes.len());
    }
    Ok(())
}
