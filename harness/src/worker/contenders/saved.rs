//! Our writer for another project's format. That format's own library reads the file back.

use anyhow::{Result, bail};
use ztensor::{Checkpoint, FileFormat, NewTensor, SaveOptions, WriteOptions};

use super::ztensor::{DATA, stored_as};
use super::{Library, Read, Unsupported, Write, calls};
use crate::worker::{Call, Task, Work};

pub(super) struct SavedAs<Reader>(pub FileFormat, pub Reader);

impl<Reader: Library> Library for SavedAs<Reader> {
    fn real_types(&self) -> Vec<&'static str> {
        self.1.real_types()
    }

    fn call(&self, work: Work, task: &Task) -> Call {
        match work {
            Work::Write => calls::save(self.0),
            _ => self.1.call(work, task),
        }
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let tensors = task.source(|_| Ok(()))?;
        Ok(Box::new(move || {
            let mut model = Checkpoint::new();
            if self.0 == FileFormat::Gguf {
                // The one key that the format requires.
                model.set_attribute("general.architecture", "ztbench");
            }
            for tensor in &tensors {
                let (format, element) = stored_as(tensor.dtype)?;
                let object = NewTensor::object(&*tensor.name, &tensor.shape, format);
                model.push(object.component_bytes(DATA, element, tensor.bytes()));
            }
            let unsynced = WriteOptions::new().sync(false);
            let options = SaveOptions::new().format(self.0).write_options(unsynced);
            match options.save(&model, &task.path) {
                Err(error @ ztensor::Error::Unsupported { .. }) => {
                    bail!(Unsupported(error.to_string()))
                }
                outcome => outcome?,
            };
            Ok((self.0 == FileFormat::Npz).then(|| "the format requires CRC-32".into()))
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        self.1.prepare_read(task)
    }
}
