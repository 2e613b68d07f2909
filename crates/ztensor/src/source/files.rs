//! The numbered files of one model.

use std::collections::HashMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::{DataFile, Input, ReadAt};
use crate::catalog::Extent;
use crate::fault::{Fault, Outcome};

/// Well under the usual allowance of a process. Files past these are opened for each read.
const MAX_OPEN_FILES: usize = 192;
/// What errors call the source of `Reader::new`.
const STREAM_NAME: &str = "<stream>";

/// Files on disk, or else one stream, which is number 0.
#[derive(Default)]
pub(crate) struct Files {
    on_disk: Vec<Arc<DataFile>>,
    numbers: HashMap<PathBuf, u32>,
    lens: Vec<u64>,
}

impl Files {
    pub(crate) fn open(&mut self, path: &Path) -> Outcome<Input<'static>> {
        let number = match self.numbers.get(path) {
            Some(&number) => number,
            None => {
                let number = self.on_disk.len();
                let file = DataFile::open(path, number < MAX_OPEN_FILES)
                    .map_err(|error| Fault::from(error).in_file(&path.display().to_string()))?;
                self.lens.push(file.len());
                self.on_disk.push(Arc::new(file));
                self.numbers.insert(path.to_owned(), number as u32);
                number as u32
            }
        };
        Ok(Input::of_file(
            number,
            self.on_disk[number as usize].clone(),
        ))
    }

    pub(crate) fn adopt_stream<'a>(&mut self, stream: &'a dyn ReadAt, len: u64) -> Input<'a> {
        self.lens.push(len);
        Input::of_stream(stream, len)
    }

    /// Opens a file that `from` names, which must be in its folder or below.
    ///
    /// The name is checked, not where links lead: the Hugging Face cache links every file of a
    /// model to a blob outside the model's folder.
    pub(crate) fn open_beside(&mut self, from: &Input, relative: &str) -> Outcome<Input<'static>> {
        let Some(folder) = from.path().and_then(Path::parent) else {
            return Err(Fault::unsupported(format_args!(
                "data lies in the file {relative:?}, so the model must be opened by its path"
            )));
        };
        let mut path = folder.to_owned();
        for step in Path::new(relative).components() {
            match step {
                Component::Normal(name) => path.push(name),
                Component::CurDir => {}
                _ => {
                    return Err(Fault::malformed(format_args!(
                        "it names the path {relative:?}, which may lead outside the model's folder"
                    )));
                }
            }
        }
        if !self.numbers.contains_key(&path) && matches!(path.try_exists(), Ok(false)) {
            let message = format!("the model is incomplete: missing file {relative:?}");
            return Err(io::Error::new(io::ErrorKind::NotFound, message).into());
        }
        self.open(&path)
    }

    /// `None` for a stream.
    pub(crate) fn get(&self, number: u32) -> Option<&DataFile> {
        self.on_disk.get(number as usize).map(|file| &**file)
    }

    pub(crate) fn name(&self, number: u32) -> String {
        name_of(self.get(number).map(|file| &*file.path))
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.on_disk.iter().map(|file| &*file.path)
    }

    pub(crate) fn total_len(&self) -> u64 {
        self.lens
            .iter()
            .fold(0, |sum, len| sum.saturating_add(*len))
    }

    #[inline]
    pub(crate) fn check_extent(&self, extent: Extent) -> Outcome<()> {
        let len = self.lens[extent.file as usize];
        let end = extent.offset.saturating_add(extent.len);
        if end <= len {
            return Ok(());
        }
        let fault = Fault::truncated(format_args!(
            "tensor data that runs to byte {end}, at byte {len}"
        ));
        Err(if extent.file == 0 {
            fault
        } else {
            fault.in_file(&self.name(extent.file)).into()
        })
    }
}

pub(super) fn name_of(path: Option<&Path>) -> String {
    path.map_or(STREAM_NAME.to_owned(), |path| path.display().to_string())
}
