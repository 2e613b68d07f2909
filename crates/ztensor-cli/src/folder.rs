//! All the files of a model's folder, on disk or at a URL, whether they are weights or not.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use ztensor::{ReadOptions, Reader, Source, SourceFile, display_name};

/// Its paths are spelled as those of [`Reader::paths`] are.
pub struct Folder {
    source: Option<Arc<dyn Source>>,
    pub root: PathBuf,
}

impl Folder {
    /// The folder that `reader` was opened from as `path`. `None` if that is a file.
    pub fn of(path: &Path, reader: &Reader) -> Result<Option<Self>> {
        let Self { source, root } = Self::locate(path)?;
        let is_file = |path: &Path| reader.paths().any(|file| file == path);
        if is_file(&root) || is_file(&root.with_added_extension("index.json")) {
            return Ok(None);
        }
        // A repository's folder in the Hugging Face cache stands for one of its snapshots.
        let snapshots = root.join("snapshots");
        let snapshot = (reader.paths().flat_map(Path::ancestors))
            .find(|folder| folder.parent() == Some(&snapshots));
        let root = snapshot.map_or(root, Path::to_owned);
        Ok(Some(Self { source, root }))
    }

    fn locate(path: &Path) -> Result<Self> {
        #[cfg(feature = "remote")]
        let client = ztensor_remote::Client::from_env();
        #[cfg(feature = "remote")]
        let Some(path) = client.local_path(path)? else {
            let location = client.locate(&path.to_string_lossy())?;
            return Ok(Self {
                source: Some(location.source()),
                root: location.name().into(),
            });
        };
        Ok(Self {
            source: None,
            root: path.to_path_buf(),
        })
    }

    /// The files in it and below, sorted, but not those of hidden folders such as `.git`.
    pub fn files(&self) -> io::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        if let Some(source) = &self.source {
            let mut folders = vec![self.root.clone()];
            while let Some(folder) = folders.pop() {
                for entry in source.list(&name_in_source(&folder))? {
                    // A name from a server must not lead a copy out of its folder.
                    if Path::new(&entry.name).file_name() != Some(entry.name.as_ref()) {
                        continue;
                    }
                    match entry.size {
                        Some(_) => files.push(folder.join(entry.name)),
                        None if entry.name.starts_with('.') => {}
                        None => folders.push(folder.join(entry.name)),
                    }
                }
            }
        } else {
            let is_hidden = |entry: &walkdir::DirEntry| {
                let name = entry.file_name().as_encoded_bytes();
                entry.depth() > 0 && entry.file_type().is_dir() && name.starts_with(b".")
            };
            let walk = walkdir::WalkDir::new(&self.root).follow_links(true);
            for entry in walk.into_iter().filter_entry(|entry| !is_hidden(entry)) {
                let entry = entry?;
                files.extend(entry.file_type().is_file().then(|| entry.into_path()));
            }
        }
        files.sort_unstable();
        Ok(files)
    }

    /// What messages call one of its files.
    pub fn describe(&self, file: &Path) -> String {
        match &self.source {
            Some(source) => source.describe(&name_in_source(file)),
            None => display_name(file),
        }
    }

    pub fn open_model(&self, file: &Path, options: &ReadOptions) -> ztensor::Result<Reader> {
        match &self.source {
            Some(source) => options.open_source(source.clone(), &name_in_source(file)),
            None => options.open(file),
        }
    }

    pub fn open_bytes(&self, file: &Path) -> Result<Box<dyn Read>> {
        let opened = match &self.source {
            Some(source) => source.open(&name_in_source(file)).map(|file| {
                let bytes = SourceBytes { file, offset: 0 };
                let len = source.request_size() as usize;
                Box::new(io::BufReader::with_capacity(len, bytes)) as Box<dyn Read>
            }),
            None => File::open(file).map(|file| Box::new(file) as Box<dyn Read>),
        };
        opened.with_context(|| self.describe(file))
    }
}

pub fn name_in_source(path: &Path) -> String {
    Vec::from_iter(path.iter().map(|step| step.to_string_lossy())).join("/")
}

struct SourceBytes {
    file: Box<dyn SourceFile>,
    offset: u64,
}

impl Read for SourceBytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (self.file.size() - self.offset).min(buffer.len() as u64);
        if len > 0 {
            self.file
                .read_at(self.offset, &mut buffer[..len as usize])?;
        }
        self.offset += len;
        Ok(len as usize)
    }
}
