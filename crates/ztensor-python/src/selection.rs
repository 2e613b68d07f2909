//! A basic index of numpy or torch, as the box that the library reads and what is then left to do.

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyInt, PySlice, PyTuple};

enum Item<'py> {
    At(Bound<'py, PyAny>),
    Range(Bound<'py, PySlice>),
    NewAxis,
    Ellipsis,
}

/// The smallest box that holds what an index selects.
pub(crate) struct Selection {
    /// The start and the end on each axis of the tensor.
    pub(crate) ranges: Vec<(u64, u64)>,
    /// Each axis of the result: the tensor's that it is, unless it is new, and the step along it.
    pub(crate) axes: Vec<(Option<usize>, isize)>,
}

impl Selection {
    /// `None` unless the index has only integers, slices, `...` and `None`.
    pub(crate) fn new(shape: &[u64], index: &Bound<PyAny>) -> PyResult<Option<Self>> {
        let items: PyResult<Option<Vec<_>>> = match index.cast::<PyTuple>() {
            Ok(tuple) => tuple.iter().map(Item::new).collect(),
            Err(_) => Item::new(index.clone()).map(|item| Some(vec![item?])),
        };
        let Some(items) = items? else {
            return Ok(None);
        };
        let count = |is: fn(&&Item) -> bool| items.iter().filter(is).count();
        if count(|it| matches!(it, Item::Ellipsis)) > 1 {
            return Err(PyIndexError::new_err("an index can have only one `...`"));
        }
        let (used, rank) = (
            count(|it| matches!(it, Item::At(_) | Item::Range(_))),
            shape.len(),
        );
        let Some(skipped) = rank.checked_sub(used) else {
            let problem = format!("{used} indices are too many for {rank} dimensions");
            return Err(PyIndexError::new_err(problem));
        };
        let mut selection = Self {
            ranges: Vec::with_capacity(rank),
            axes: Vec::with_capacity(rank),
        };
        for item in &items {
            let axis = selection.ranges.len();
            match item {
                Item::At(position) => selection.at(position, shape[axis])?,
                Item::Range(range) => selection.range(range, shape[axis])?,
                Item::NewAxis => selection.axes.push((None, 1)),
                Item::Ellipsis => selection.whole(&shape[axis..axis + skipped]),
            }
        }
        selection.whole(&shape[selection.ranges.len()..]);
        Ok(Some(selection))
    }

    /// Whether the result has just the axes of the box.
    pub(crate) fn keeps_axes(&self) -> bool {
        self.axes.len() == self.ranges.len() && self.axes.iter().all(|(axis, _)| axis.is_some())
    }

    /// Whether the tensor's last axis, if it has one, is cut to a plain range.
    pub(crate) fn keeps_last_axis(&self) -> bool {
        (self.ranges.len().checked_sub(1)).is_none_or(|last| self.axes.contains(&(Some(last), 1)))
    }

    fn whole(&mut self, lens: &[u64]) {
        for &len in lens {
            self.keep((0, len), 1);
        }
    }

    fn keep(&mut self, range: (u64, u64), step: isize) {
        self.axes.push((Some(self.ranges.len()), step));
        self.ranges.push(range);
    }

    fn range(&mut self, range: &Bound<PySlice>, len: u64) -> PyResult<()> {
        let chosen = range.indices(len.try_into()?)?;
        let (first, step) = (chosen.start, chosen.step);
        match chosen.slicelength as isize {
            0 => self.keep((0, 0), 1),
            count => {
                let last = first + (count - 1) * step;
                let range = (first.min(last) as u64, first.max(last) as u64 + 1);
                self.keep(range, if count > 1 { step } else { 1 });
            }
        }
        Ok(())
    }

    fn at(&mut self, position: &Bound<PyAny>, len: u64) -> PyResult<()> {
        let start = position.extract::<i64>().ok().and_then(|it| match it {
            ..0 => len.checked_add_signed(it),
            _ => Some(it as u64).filter(|&it| it < len),
        });
        let start = start.ok_or_else(|| {
            let axis = self.ranges.len();
            PyIndexError::new_err(format!(
                "index {position} is out of bounds for axis {axis} of size {len}"
            ))
        })?;
        self.ranges.push((start, start + 1));
        Ok(())
    }
}

impl<'py> Item<'py> {
    fn new(item: Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        // numpy's integers are no `int`, and its arrays would pass for one by their `__index__`.
        let is_integral = || item.is_instance(&item.py().import("numbers")?.getattr("Integral")?);
        Ok(if let Ok(range) = item.cast::<PySlice>() {
            Some(Self::Range(range.clone()))
        } else if item.is_none() {
            Some(Self::NewAxis)
        } else if item.is_instance_of::<PyEllipsis>() {
            Some(Self::Ellipsis)
        } else if item.is_instance_of::<PyBool>() {
            None
        } else {
            (item.is_instance_of::<PyInt>() || is_integral()?).then_some(Self::At(item))
        })
    }
}
