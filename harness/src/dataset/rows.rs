//! Reading rows of a dataset back, to work out the right answers.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use ztensor::{ReadOptions, Reader};

use super::{Dataset, check_interrupt};
use crate::model::SpooledTensor;
use crate::remote;

pub(super) enum Rows {
    Spool(File),
    Model(Box<Reader>),
}

impl Dataset {
    pub(super) fn rows(&self) -> Result<Rows> {
        let spool = &self.manifest.spool;
        let unreadable = || format!("cannot read the dataset in {}", spool.display());
        Ok(match &self.model {
            Some(model) => Rows::Model(Box::new(remote::open(model, &ReadOptions::new())?)),
            None => Rows::Spool(File::open(spool).with_context(unreadable)?),
        })
    }
}

impl Rows {
    /// All its bytes, unless it is only an array that stores something else, such as complex numbers.
    pub fn values(&self, tensor: &SpooledTensor) -> Result<Option<Vec<u8>>> {
        let Self::Model(reader) = self else {
            let rows = tensor.shape.first().copied().unwrap_or(1);
            return self.read(tensor, 0..rows).map(Some);
        };
        check_interrupt()?;
        let object = reader.get(&tensor.name);
        if !object.is_some_and(|it| it.is_dense() && it.type_name() == tensor.dtype) {
            return Ok(None);
        }
        let loaded = reader.load([&tensor.name])?;
        Ok(loaded.iter().next().map(|it| it.bytes().to_vec()))
    }

    pub fn read(&self, tensor: &SpooledTensor, rows: Range<u64>) -> Result<Vec<u8>> {
        check_interrupt()?;
        let row = tensor.row_bytes();
        let mut bytes = vec![0; ((rows.end - rows.start) * row) as usize];
        match self {
            Self::Spool(file) => {
                file.read_exact_at(&mut bytes, tensor.offset + rows.start * row)?
            }
            Self::Model(reader) => reader.read_rows_into(&tensor.name, rows, &mut bytes)?,
        }
        Ok(bytes)
    }
}
