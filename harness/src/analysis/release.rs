//! The order of releases, however their makers spell them.

use semver::{Prerelease, Version};

use super::Run;
use crate::model::Subject;

/// A version, and how far past it a build is, as in `1.2.post3` or `v1.2-3-g0a1b2c3`.
type Position = (Version, u64);

/// What the run in the folder `name` is about.
///
/// A run that recorded no version of its own goes by the one that it was published as.
pub fn subject(name: &str, run: &Run) -> Subject {
    let info = run.info.clone().unwrap_or_default();
    let mut subject = info.subject();
    let is_recorded = !info.subjects.is_empty() && position(&subject.version).is_some();
    // What follows the numbers in a folder's name tells sweeps apart, and not releases.
    if position(name).is_some() && !is_recorded {
        let numbers = name.find(|c: char| c.is_ascii_digit()).unwrap_or(0);
        let end = name[numbers..]
            .find(['-', '_'])
            .map_or(name.len(), |it| numbers + it);
        name[..end].clone_into(&mut subject.version);
    }
    subject
}

/// Sorts named runs by their releases, and those of one release by date.
pub fn sort(runs: &mut [(String, Run)]) {
    runs.sort_by_cached_key(|(name, run)| {
        let date = run.info.as_ref().map(|it| it.date.clone());
        (order(&subject(name, run).version), date, name.clone())
    });
}

/// The key by which versions are sorted. A branch or a commit follows every numbered release.
pub fn order(version: &str) -> impl Ord + use<> {
    let position = position(version);
    (position.is_none(), position)
}

/// Reads semver, and the looser spellings of Python and of git tags.
fn position(text: &str) -> Option<Position> {
    let is_digit = |c: char| c.is_ascii_digit();
    let (prefix, text) = text.split_at(text.find(is_digit)?);
    let text = text.split('+').next()?;
    let end = text.find(|c| !is_digit(c) && c != '.');
    let (numbers, rest) = text.split_at(end.unwrap_or(text.len()));
    // Without a dot it may be a date or a commit.
    if !numbers.contains('.') && !prefix.eq_ignore_ascii_case("v") && (prefix, rest) != ("", "") {
        return None;
    }
    let mut numbers = numbers.split('.').map_while(|it| it.parse().ok());
    let mut next = || numbers.next().unwrap_or(0);
    let (mut version, mut past) = (Version::new(next(), next(), next()), next());

    // `rc10` follows `rc2` only if its number stands apart.
    let rest = rest.to_ascii_lowercase();
    let parts = rest.as_bytes().chunk_by(|a, b| {
        a.is_ascii_digit() == b.is_ascii_digit()
            && a.is_ascii_alphabetic() == b.is_ascii_alphabetic()
    });
    let words = parts.filter(|it| it[0].is_ascii_alphanumeric());
    let words = Vec::from_iter(words.filter_map(|it| str::from_utf8(it).ok()));
    match words[..] {
        [] | ["dirty"] => {}
        ["post", count, ..] => past = count.parse().unwrap_or(1),
        [count, hash, ..] if count.starts_with(is_digit) && hash.starts_with('g') => {
            past = count.parse().unwrap_or(1);
        }
        // In Python a development build precedes the alphas.
        ["dev", ..] => version.pre = Prerelease::new(&format!("0.{}", words.join("."))).ok()?,
        _ => {
            version.pre = Prerelease::new(&words.join("."))
                .or(Prerelease::new("0"))
                .ok()?
        }
    }
    Some((version, past))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_rise_however_they_are_spelled() {
        let rising = "0.9.0 v1 1.2.dev3 1.2a1 1.2.0-rc.2 V1.2rc10 mylib-1.2 v1.2-3-g0a1b2c3 \
                      1.2.post4 1.2.0.5 1.9+cpu 1.10.0 2024.01.5";
        let positions = Vec::from_iter(rising.split(' ').map(|it| position(it).expect(it)));
        assert!(positions.is_sorted_by(|a, b| a < b), "{positions:#?}");
        for other in ["", "main", "7dd89ea", "2030-01-02-030405-run", "HEAD~2"] {
            assert_eq!(position(other), None, "{other}");
        }
    }
}
