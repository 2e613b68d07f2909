//! `ztensor._native`: the part of the Python package that calls the library.
//!
//! It knows bytes, shapes and type names. numpy and torch are left to the Python part, and
//! `python/ztensor/_native.pyi` lists what that part may call.

mod array;
mod dlpack;
mod error;
mod framework;
mod interrupt;
mod metadata;
mod new_bytes;
mod new_tensor;
mod open;
mod prefetch;
mod process;
mod reader;
mod ring;
mod save;
mod selection;
mod writer;

#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use crate::array::Array;
    #[pymodule_export]
    use crate::framework::Framework;
    #[pymodule_export]
    use crate::open::{display_name, fetch, is_url, traffic};
    #[pymodule_export]
    use crate::prefetch::{Prefetch, prefetch};
    #[pymodule_export]
    use crate::reader::Reader;
    #[pymodule_export]
    use crate::save::{BackgroundSave, Save, release_snapshot_memory};
    #[pymodule_export]
    use crate::writer::{Writer, remove_tensors, replace_tensor, replace_values};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
