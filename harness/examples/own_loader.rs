//! A loader of your own, in Rust: `ztbench run --loader target/release/examples/own_loader`.

use safetensors::SafeTensors;
use ztbench_worker::{Loader, Result, Tensor};

fn main() -> Result<()> {
    Loader::reading("safetensors").serve(|path, timer| {
        let bytes = std::fs::read(path)?;
        let file = SafeTensors::deserialize(&bytes)?;
        let tensors = file.iter();
        let tensors =
            tensors.map(|(name, it)| Tensor::new(name, it.dtype(), it.shape(), it.data()));
        Ok(timer.deliver(tensors))
    })
}
