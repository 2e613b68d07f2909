//! Our library, through its public API at its defaults, except that the runner does the syncing.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use anyhow::{Context, Result, bail};
use ztensor::{Checksum, Compression, DType, ElementType, Format, GgmlType, IoMode, Object};
use ztensor::{ReadOptions, Reader, Request, WriteOptions};

use super::mapped::{View, check_sliceable, missing};
use super::types::{FLOAT8, Types, logical_type, numeric_types};
use super::{Library, Read, Unsupported, Write, calls, view_then_owned};
use crate::model::{Cache, Dtype, Mode, Slice};
use crate::protocol::{Measurement, Strategy};
use crate::remote;
use crate::worker::{Call, Goal, Loader, Sink, Task, Timer, ValueType, Work};

const TYPES: Types<DType> = numeric_types!(DType, (Dtype::Bool, DType::Bool));
pub(super) const DATA: &str = "data";

#[derive(Clone, Copy)]
pub(super) struct Ztensor {
    pub compression: Compression,
    pub checksum: Checksum,
    pub io_mode: IoMode,
    /// Gives views whatever the scenario asks for.
    pub always_views: bool,
}

impl Ztensor {
    pub const PLAIN: Self = Self {
        compression: Compression::Raw,
        checksum: Checksum::None,
        io_mode: IoMode::Auto,
        always_views: false,
    };
}

impl Library for Ztensor {
    fn real_types(&self) -> Vec<&'static str> {
        let blocks = (0..u8::MAX.into()).filter_map(GgmlType::from_id);
        FLOAT8
            .into_iter()
            .chain(blocks.map(GgmlType::as_str))
            .collect()
    }

    fn strategies(&self) -> Vec<Strategy> {
        // Our writer leaves the cache cold.
        view_then_owned(&[Cache::Cold, Cache::Saved])
    }

    fn casts(&self) -> bool {
        !self.always_views
    }

    /// The other settings are about local files.
    fn takes_urls(&self) -> bool {
        self.io_mode == IoMode::Auto && !self.always_views
    }

    fn call(&self, work: Work, task: &Task) -> Call {
        let call = match ztensor::is_url(&task.path) {
            true => calls::ztensor_remote(work, self),
            false => calls::ztensor(work, self),
        };
        let Some(to) = task.cast.and_then(|to| TYPES.theirs(to.into()).ok()) else {
            return call;
        };
        let options = format!("ztensor::ReadOptions::new().cast(ztensor::DType::{to:?})");
        (call.replacing("ztensor::ReadOptions::new()", &options))
            .replacing("ztensor::open(", &format!("{options}.open("))
            .replacing(
                "ztensor_remote::open(&path)",
                &format!("ztensor_remote::Client::from_env().open(&path, &{options})"),
            )
    }

    fn prepare_write<'a>(&'a self, task: &'a Task) -> Result<Write<'a>> {
        let tensors = task.source(|_| Ok(()))?;
        Ok(Box::new(move || {
            let mut writer = WriteOptions::new().sync(false).create(&task.path)?;
            for tensor in &tensors {
                let (format, element) = stored_as(tensor.dtype)?;
                let object = writer.add_object(&tensor.name, &tensor.shape[..], format);
                let object = object.component_bytes(DATA, element, tensor.bytes());
                object
                    .compress(self.compression)
                    .checksum(self.checksum)
                    .write()?;
            }
            writer.finish()?;
            Ok(None)
        }))
    }

    fn prepare_read<'a>(&'a self, task: &'a Task) -> Result<Read<'a>> {
        let mut options = ReadOptions::new().io_mode(self.io_mode);
        if let Some(to) = task.cast {
            options = options.cast(TYPES.theirs(to.into())?);
        }
        Ok(Box::new(move |mut timer| {
            let file = remote::open(&task.path, &options)?;
            timer.opened();
            match &task.goal {
                Goal::Blocks(loader) => read_blocks(&file, loader, timer),
                Goal::Slices(slices) => load_slices(&file, task, slices, timer),
                Goal::Owned if !self.always_views => load(&file, task, timer),
                Goal::Owned | Goal::Views => match views(&file, task) {
                    Ok(views) => {
                        // The call fetches the whole model, which a part of it must not pay for.
                        if task.names.is_none() {
                            file.prefetch_views()?;
                        }
                        Ok(timer.finish(Mode::View, &views))
                    }
                    Err(error) => match error.downcast_ref() {
                        Some(ztensor::Error::NotViewable { .. }) if task.takes_any_mode() => {
                            load(&file, task, timer)
                        }
                        Some(ztensor::Error::NotViewable { .. }) => {
                            bail!(Unsupported(error.to_string()))
                        }
                        _ => Err(error),
                    },
                },
            }
        }))
    }
}

/// How our library describes a tensor of this type.
pub(super) fn stored_as(dtype: ValueType) -> Result<(Format, ElementType)> {
    let ValueType::Real(name) = dtype else {
        return Ok((Format::Dense, TYPES.theirs(dtype)?.into()));
    };
    let blocks = GgmlType::from_name(name).map(|blocks| (Format::Ggml(blocks), DType::U8.into()));
    let values = || Some((Format::Dense, ElementType::from_name(name)?));
    blocks
        .or_else(values)
        .with_context(|| format!("the library has no {name} type"))
}

fn value_type(object: &Object) -> ValueType {
    match (&object.format, object.element_type().logical()) {
        (Format::Ggml(blocks), _) => ValueType::Real(blocks.as_str()),
        (Format::Dense, Some(logical)) => logical_type(logical.as_str()),
        (Format::Dense, None) => TYPES.ours(&object.dtype()).unwrap_or(ValueType::Other),
        _ => ValueType::Other,
    }
}

/// One array of a tensor, as the manifest names it. A sparse tensor, say, has several.
fn array<'a>(name: &'a str, object: &Object, role: &str, bytes: &'a [u8]) -> View<'a> {
    let (name, dtype) = match object.is_dense() && role == DATA {
        true => (Cow::Borrowed(name), value_type(object)),
        false => (format!("{name}.{role}").into(), ValueType::Other),
    };
    View::new(name, dtype, object.shape.iter().copied(), bytes)
}

/// The tensor and the role of the array that the manifest calls `name`.
fn find<'a>(file: &'a Reader, name: &'a str) -> Result<(&'a str, &'a Object, &'a str)> {
    let whole = file.get(name).map(|object| (name, object, DATA));
    let part = || {
        name.rsplit_once('.')
            .and_then(|(name, role)| Some((name, file.get(name)?, role)))
    };
    whole.or_else(part).with_context(|| missing(name))
}

fn load(file: &Reader, task: &Task, timer: Timer) -> Result<Measurement> {
    let Some(names) = &task.names else {
        let tensors = file.load_all()?;
        return Ok(finish_owned(&tensors, timer));
    };
    if task.as_is.is_none() {
        let tensors = file.load(names)?;
        return Ok(finish_owned(&tensors, timer));
    }
    let owners = names.iter().map(|name| Ok(find(file, name)?.0));
    let mut owners: Vec<_> = owners.collect::<Result<_>>()?;
    owners.dedup();
    let (tensors, wanted) = (
        file.load(owners)?,
        HashSet::<_>::from_iter(names.iter().map(String::as_str)),
    );
    let is_wanted = |array: &View| wanted.contains(&*array.name);
    Ok(timer.finish_with(Mode::Owned, || arrays(&tensors).filter(is_wanted)))
}

fn finish_owned(tensors: &ztensor::Tensors, timer: Timer) -> Measurement {
    let is_one_array = |it: &Object| it.is_dense() && it.components.len() == 1;
    if !tensors.iter().all(|tensor| is_one_array(tensor.object())) {
        return timer.finish_with(Mode::Owned, || arrays(tensors));
    }
    // Looking up components by their roles would add 3% to a load of small tensors.
    timer.finish_with(Mode::Owned, || {
        tensors.iter().map(|tensor| {
            let (dtype, shape) = (value_type(tensor.object()), tensor.shape().iter().copied());
            View::new(tensor.name(), dtype, shape, tensor.bytes())
        })
    })
}

fn load_slices(
    file: &Reader,
    task: &Task,
    slices: &HashMap<String, Slice>,
    timer: Timer,
) -> Result<Measurement> {
    let requests = task
        .names
        .iter()
        .flatten()
        .map(|name| request(file, &slices[name]));
    let tensors = file
        .request(requests.collect::<Result<Vec<_>>>()?)?
        .load()?;
    Ok(timer.finish_with(Mode::Owned, || {
        tensors.iter().map(|tensor| {
            let (dtype, shape) = (value_type(tensor.object()), tensor.shape().iter().copied());
            let mut view = View::new(tensor.name(), dtype, shape, tensor.bytes());
            view.flatten_blocks();
            view
        })
    }))
}

fn request(file: &Reader, slice: &Slice) -> Result<Request> {
    let &Slice {
        ref name,
        axis,
        start,
        end,
    } = slice;
    let (_, object, _) = find(file, name)?;
    let refuse = |cause| bail!(Unsupported(format!("tensor {name:?} {cause}")));
    check_sliceable(value_type(object), object.shape.len(), slice)?;
    match (&object.format, axis) {
        _ if !object.is_dense() => refuse("is part of one that is not dense"),
        (_, None) => Ok(Request::new(name)),
        // The slice counts bytes, and the library counts values.
        (Format::Ggml(blocks), Some(axis)) if axis + 1 == object.shape.len() => {
            let (bytes, values) = (blocks.block_bytes(), blocks.block_elements());
            match start % bytes + end % bytes {
                0 => Ok(
                    Request::new(name).range(axis, start / bytes * values..end / bytes * values)
                ),
                _ => refuse("would be cut within a block"),
            }
        }
        (_, Some(axis)) => Ok(Request::new(name).range(axis, start..end)),
    }
}

fn arrays(tensors: &ztensor::Tensors) -> impl Iterator<Item = View<'_>> {
    tensors.iter().flat_map(|tensor| {
        let (name, object) = (tensor.name(), tensor.object());
        let roles = object.components.iter();
        roles.filter_map(move |(role, _)| Some(array(name, object, role, tensor.component(role)?)))
    })
}

fn views<'a>(file: &'a Reader, task: &'a Task) -> Result<Vec<View<'a>>> {
    let view =
        |(name, object, role)| Ok(array(name, object, role, file.view_component(name, role)?));
    if let Some(names) = &task.names {
        return names.iter().map(|name| view(find(file, name)?)).collect();
    }
    let mut views = Vec::with_capacity(file.tensors().len());
    for (name, object) in file.tensors().iter() {
        for (role, _) in object.components.iter() {
            views.push(view((name, object, role))?);
        }
    }
    Ok(views)
}

fn read_blocks(file: &Reader, loader: &Loader, timer: Timer) -> Result<Measurement> {
    loader.run(timer, || {
        let mut buffer = Vec::new();
        Ok(move |name: &str, rows: Range<u64>, sink: &mut Sink| {
            let object: &Object = file.get(name).with_context(|| missing(name))?;
            let dtype = TYPES.ours(&object.dtype())?;
            if file.is_local() && object.components.iter().all(|(_, data)| data.is_viewable()) {
                return sink.put(dtype, file.view_rows(name, rows)?);
            }
            let len = (object.byte_len() / object.shape[0] * (rows.end - rows.start)) as usize;
            if buffer.len() < len {
                buffer = vec![0; len];
            }
            file.read_rows_into(name, rows, &mut buffer[..len])?;
            sink.put(dtype, &buffer[..len])
        })
    })
}
