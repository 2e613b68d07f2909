//! Text as editors and spreadsheets save it.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::UTF_8;

/// The text in `bytes`, and the name of its encoding if that is a guess. A byte order mark decides.
pub fn decode(bytes: &[u8]) -> (String, Option<&'static str>) {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    let (text, encoding, _) = detector.guess(None, Utf8Detection::Allow).decode(bytes);
    let guessed = (encoding.output_encoding() != UTF_8).then(|| encoding.name());
    (text.into_owned(), guessed)
}
