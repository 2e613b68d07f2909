//! Names from formats that do not promise UTF-8, and names that mark a format.

pub(super) const OCDBT_MANIFEST: &str = "manifest.ocdbt";
pub(super) const SAVED_MODEL: [&str; 2] = ["saved_model.pb", "saved_model.pbtxt"];
/// The file in which TensorFlow names the last checkpoint of a folder.
pub(super) const TENSORFLOW_STATE: &str = "checkpoint";

/// Appends `bytes`, with `\xNN` for what is not UTF-8, so that different names stay different.
pub(super) fn push_name(name: &mut String, bytes: &[u8]) {
    if let Ok(text) = std::str::from_utf8(bytes) {
        return name.push_str(text);
    }
    for chunk in bytes.utf8_chunks() {
        name.push_str(chunk.valid());
        name.extend(chunk.invalid().escape_ascii().map(char::from));
    }
}

pub(super) fn to_name(bytes: &[u8]) -> String {
    let mut name = String::new();
    push_name(&mut name, bytes);
    name
}

/// Whether a file of this name marks its folder as a Zarr store, or as a part of one.
pub(super) fn is_zarr_document(name: &str) -> bool {
    [
        "zarr.json",
        ".zarray",
        ".zgroup",
        ".zmetadata",
        OCDBT_MANIFEST,
    ]
    .contains(&name)
}

/// The `PREFIX` of a TensorFlow checkpoint's file `PREFIX.data-00000-of-00001`.
pub(super) fn tensorflow_prefix(name: &str) -> Option<&str> {
    let (prefix, numbers) = name.rsplit_once(".data-")?;
    let (number, count) = numbers.split_once("-of-")?;
    (number.parse::<u32>().is_ok() && count.parse::<u32>().is_ok()).then_some(prefix)
}

/// A metadata string, kept as bytes if it is not UTF-8.
pub(super) fn text_value(bytes: &[u8]) -> crate::Value {
    std::str::from_utf8(bytes).map_or_else(|_| crate::Value::Bytes(bytes.to_vec()), Into::into)
}

#[cfg(test)]
mod tests {
    #[test]
    fn latin_1_names_stay_apart() {
        assert_eq!(super::to_name(b"caf\xE9"), r"caf\xe9");
        assert_eq!(super::to_name(b"caf\xE8"), r"caf\xe8");
        assert_eq!(super::to_name("café".as_bytes()), "café");
    }
}
