//! Text as editors and spreadsheets save it.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

/// The text in `bytes`, and the name of its encoding if that is a guess.
pub fn decode(bytes: &[u8]) -> (String, Option<&'static str>) {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    // The detector knows no UTF-16, which release 0.1.0 read without a byte order mark too.
    let guess = match bytes {
        [_, 0, _, 0, ..] => UTF_16LE,
        [0, _, 0, _, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => {
            detector.feed(bytes, true);
            detector.guess(None, Utf8Detection::Deny)
        }
    };
    let (text, encoding, _) = guess.decode(bytes);
    let guessed = (encoding.output_encoding() != UTF_8).then(|| encoding.name());
    // DOS tools end a file with Ctrl-Z.
    let text = text
        .trim_start_matches('\u{feff}')
        .trim_end_matches('\u{1a}');
    (text.to_owned(), guessed)
}
