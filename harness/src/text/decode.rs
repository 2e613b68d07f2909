//! Text as editors and spreadsheets save it.

/// The text in `bytes`, and whether its encoding is a guess.
///
/// UTF-8 and UTF-16 are told apart with or without a byte order mark. Anything else is read as
/// Latin-1.
pub fn decode(bytes: &[u8]) -> (String, bool) {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        (String::from_utf16_lossy(&units), false)
    };
    let (text, guessed) = match bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes) {
        [0xff, 0xfe, rest @ ..] | rest @ [_, 0, _, 0, ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] | rest @ [0, _, 0, _, ..] => utf16(rest, u16::from_be_bytes),
        bytes => match std::str::from_utf8(bytes) {
            Ok(text) => (text.to_owned(), false),
            Err(_) => (bytes.iter().copied().map(char::from).collect(), true),
        },
    };
    // DOS tools end a file with Ctrl-Z.
    (
        text.trim_start_matches('\u{feff}')
            .trim_end_matches('\u{1a}')
            .to_owned(),
        guessed,
    )
}
