//! Pickle through `serde-pickle`: a dict from each name to its type, shape and bytes. The
//! library has no way to write numpy arrays.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Write as _};

use anyhow::Result;
use serde::{Deserialize, Serialize, Serializer};
use serde_bytes::{ByteBuf, Bytes};
use serde_pickle::{DeOptions, SerOptions};

use super::mapped::View;
use super::{Library, Read, Write, calls, require};
use crate::model::{Dtype, Mode};
use crate::worker::{Call, Source, Task, Work};

#[derive(Serialize, Deserialize)]
struct Record<'a, Type, Data> {
    dtype: Type,
    shape: Cow<'a, [u64]>,
    data: Data,
}

struct Records<'a>(&'a [Source]);

impl Serialize for Records<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|tensor| {
            let record = Record {
                dtype: tensor.dtype.name(),
                shape: Cow::Borrowed(&tensor.shape),
                data: Bytes::new(tensor.bytes()),
            };
            (&tensor.name, record)
        }))
    }
}

pub(super) struct Pickle;

impl Library for Pickle {
    fn call(&self, work: Work, _: &Task) -> Call {
        calls::pickle(work)
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let tensors = task.source(|tensor| {
            let reason = "the library writes protocol 3, whose byte strings hold under 4 GiB";
            require(u32::try_from(tensor.length).is_ok(), tensor, reason)
        })?;
        Ok(Box::new(move || {
            let mut file = BufWriter::new(File::create(&task.path)?);
            serde_pickle::to_writer(&mut file, &Records(&tensors), SerOptions::new())?;
            file.flush()?;
            Ok(None)
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        Ok(Box::new(move |mut timer| {
            // The library buffers its input itself.
            let file = File::open(&task.path)?;
            timer.opened();
            let records: HashMap<String, Record<Dtype, ByteBuf>> =
                serde_pickle::from_reader(file, DeOptions::new())?;
            if task.names.is_some() {
                timer.note("loads the whole file");
            }
            let wanted = task.gather(
                std::slice::from_ref(&records),
                |records, name| records.get_key_value(name).map(Ok),
                |records| records.iter().map(Ok),
            )?;
            Ok(timer.finish_with(Mode::Owned, || {
                wanted.iter().map(|(name, record)| {
                    let shape = record.shape.iter().copied();
                    View::new(*name, record.dtype, shape, &record.data)
                })
            }))
        }))
    }
}
