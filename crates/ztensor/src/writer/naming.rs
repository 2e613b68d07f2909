//! What a file's name says about its format.

use std::path::Path;

use crate::FileFormat::{self, Gguf, Npy, Npz, Pickle, SafeTensors, Torch, Zt};

/// With their extensions, which count even in a build that lacks the format.
const WRITTEN: [(&str, FileFormat); 4] = [
    ("zt", Zt),
    ("safetensors", SafeTensors),
    ("gguf", Gguf),
    ("npz", Npz),
];

impl FileFormat {
    /// The format of the last tensor extension in a file's name, in either letter case. So
    /// `model.safetensors.tmp` names safetensors.
    pub fn from_name(path: impl AsRef<Path>) -> Option<Self> {
        last_extension(path.as_ref()).map(|(_, format)| format)
    }

    /// Whether programs that go by a file's name would read this format from it. Any format suits a
    /// name with no tensor extension.
    pub fn suits_name(self, path: impl AsRef<Path>) -> bool {
        let Some((extension, named)) = last_extension(path.as_ref()) else {
            return true;
        };
        match (&*extension, named, self) {
            _ if named == self => true,
            // People give either name to both, and their libraries tell them apart by content.
            (_, Torch | Pickle, Torch | Pickle) | (_, Npy | Npz, Npy | Npz) => true,
            ("keras", _, Npz) => true,
            // Many frameworks use these two, but none for the formats that have a name of their own.
            ("bin" | "ckpt", ..) => !matches!(self, Zt | SafeTensors),
            _ => false,
        }
    }

    pub(super) fn is_written(self) -> bool {
        WRITTEN.iter().any(|&(_, format)| format == self)
    }
}

fn last_extension(path: &Path) -> Option<(String, FileFormat)> {
    let mut name = Path::new(path.file_name()?);
    loop {
        let extension = name.extension()?.to_string_lossy().to_ascii_lowercase();
        // Temporary names also end in `.safetensors~` and `.safetensors_tmp`.
        let word = extension.split(|it: char| !it.is_alphanumeric()).next();
        let written = WRITTEN.iter().find(|(known, _)| Some(*known) == word);
        if let Some(format) = written.map(|it| it.1).or(FileFormat::named_by(name)) {
            return Some((extension, format));
        }
        name = Path::new(name.file_stem()?);
    }
}

/// For the writers that know only `.zt`.
pub(super) fn refuse_unless_zt(path: &Path) -> crate::Result<()> {
    match FileFormat::from_name(path).filter(|&named| named != Zt) {
        Some(named) => Err(crate::Error::InvalidArgument(format!(
            "{}: the name is that of {named} files, but this call writes only .zt; name it *.zt",
            crate::display_name(path)
        ))),
        None => Ok(()),
    }
}
