//! Telling a URL from a path, and naming it without its secrets. Nothing here fetches one.

use std::ops::Range;
use std::path::Path;

/// These are still URLs with one slash, which is what a library for paths leaves of two.
const USUAL_SCHEMES: [&str; 5] = ["http", "https", "s3", "hf", "gs"];

/// Whether `model` starts with a scheme, as `https://host/file` and `s3://bucket/key` do.
///
/// A URL that has lost a slash, or was pasted with a space or a quote before it, counts too, unless
/// there is such a file. This library opens no URLs. The crate `ztensor-remote` does.
pub fn is_url(model: impl AsRef<Path>) -> bool {
    let text = model.as_ref().to_string_lossy();
    let is_pasted = |it: char| it.is_whitespace() || "\u{FEFF}\"'<".contains(it);
    find_scheme(&text).is_some_and(|scheme| {
        text[..scheme.start].chars().all(is_pasted)
            && (text[..scheme.end].ends_with("://") && scheme.start == 0
                || !model.as_ref().exists())
    })
}

/// What messages may call a model: its path, or its URL without a user, a password and a query.
///
/// ```
/// let signed = "https://me:secret@host/model.zt?signature=secret";
/// assert_eq!(ztensor::display_name(signed), "https://host/model.zt");
/// ```
pub fn display_name(model: impl AsRef<Path>) -> String {
    let (path, text) = (model.as_ref(), model.as_ref().to_string_lossy());
    let shown = match find_scheme(&text) {
        Some(_) => without_secrets_in_urls(&text),
        // A URL that was typed without its scheme.
        None => {
            let first = text.split(['/', '\\']).next().unwrap_or_default();
            let has_password = first.split_once('@').is_some_and(|it| it.0.contains(':'));
            let rest = match has_password {
                true => without_credentials(&text),
                false => &text,
            };
            match rest.split_once('?') {
                Some((before, query)) if query.contains('=') => format!("{before}?..."),
                _ => rest.to_owned(),
            }
        }
    };
    match shown != text && !is_url(path) && path.exists() {
        true => text.into_owned(),
        false => shown,
    }
}

/// A message in which every URL is named as [`display_name`] does.
///
/// ```
/// let message = ztensor::without_secrets("cannot get 'https://host/a?signature=secret': why?");
/// assert_eq!(message, "cannot get 'https://host/a': why?");
/// ```
pub fn without_secrets(text: &str) -> String {
    let clean = |word: &str| {
        let url = word.trim_end_matches(|it: char| it.is_whitespace() || ":;,'\")]".contains(it));
        without_secrets_in_urls(url) + &word[url.len()..]
    };
    let words = text.split_inclusive(char::is_whitespace);
    words.map(clean).collect()
}

/// A URL may follow a folder that it was joined to, or another URL.
fn without_secrets_in_urls(mut text: &str) -> String {
    let mut shown = String::new();
    while let Some(scheme) = find_scheme(text) {
        shown += &text[..scheme.end];
        let rest = without_credentials(&text[scheme.end..]);
        text = &rest[..rest.find(['?', '#']).unwrap_or(rest.len())];
    }
    shown + text
}

/// Takes what follows a scheme.
fn without_credentials(rest: &str) -> &str {
    let authority = &rest[..rest.find(['/', '\\', '?', '#']).unwrap_or(rest.len())];
    let host = authority.rsplit(['@', ']']).next().unwrap_or_default();
    // A password that holds a slash, as the keys of AWS do, runs on past the authority.
    let runs_on = match host.split_once(':') {
        Some((_, port)) => port.parse::<u16>().is_err(),
        None => authority.contains(':') && !authority.ends_with(']') && !host.contains('.'),
    };
    let Some(first) = (if runs_on { rest } else { authority }).find('@') else {
        return rest;
    };
    let end = match runs_on {
        true => rest[first..].find('?').map_or(rest.len(), |it| first + it),
        false => authority.len(),
    };
    rest[..end].rfind('@').map_or(rest, |at| &rest[at + 1..])
}

/// The first scheme, with its colon and its slashes. A single letter is a drive of Windows.
fn find_scheme(text: &str) -> Option<Range<usize>> {
    text.match_indices(':').find_map(|(colon, _)| {
        let before = text[..colon].trim_end_matches(|it: char| it.is_ascii_alphanumeric());
        let (scheme, rest) = (&text[before.len()..colon], &text[colon + 1..]);
        let slashes = rest.len() - rest.trim_start_matches(['/', '\\']).len();
        let is_usual = |usual: &&str| scheme.eq_ignore_ascii_case(usual);
        match rest.starts_with("//") {
            true => (scheme.len() > 1).then_some(before.len()..colon + 3),
            false => (slashes > 0 && USUAL_SCHEMES.iter().any(is_usual))
                .then_some(before.len()..colon + 1 + slashes),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_credentials_and_queries_are_left_out() {
        for (given, shown, is_one) in [
            ("a/b?c@d", "a/b?c@d", false),
            ("C://models/a?b", "C://models/a?b", false),
            (r"C:\me@home\a", r"C:\me@home\a", false),
            ("hf://owner/repo@v1/a", "hf://owner/repo@v1/a", true),
            ("http://[::1]:80/a@b#c", "http://[::1]:80/a@b", true),
            ("http://[::1]/a@b", "http://[::1]/a@b", true),
            ("http://host:80?key=a@b", "http://host:80", true),
            ("https://token@host/a", "https://host/a", true),
            ("https://me:pw@a.org/b@1?c@d", "https://a.org/b@1", true),
            ("https://me:p@s/s@host/a?b@c", "https://host/a", true),
            ("https://me:p?s#s@host/a?b@c", "https://host/a", true),
            ("s3://key:se/cr+et@bucket/a", "s3://bucket/a", true),
            ("s3://key:/secret@bucket/a", "s3://bucket/a", true),
            ("http://a/b,http://me:pw@c/d", "http://a/b,http://c/d", true),
            ("HTTP:/me:pw@host/a?sig=x", "HTTP:/host/a", true),
            (r"https:\me:pw@host\a?sig=x", r"https:\host\a", true),
            (" \"http://me:pw@host/a?sig=x\"", " \"http://host/a", true),
            ("/tmp/http:/me:pw@host/a?sig=x", "/tmp/http:/host/a", false),
            ("me:pw@a.org/b?sig=x", "a.org/b?...", false),
        ] {
            assert_eq!((&*display_name(given), is_url(given)), (shown, is_one));
        }
    }

    #[test]
    #[cfg(unix)]
    fn a_file_keeps_its_name() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.zt?download=true");
        std::fs::write(&path, "").unwrap();
        assert_eq!(display_name(&path), path.to_str().unwrap());
    }

    #[test]
    fn signatures_and_passwords_are_cut_out_of_any_text() {
        assert_eq!(
            without_secrets("curl('http://me:pw@h/a?sig=x&b=y'): no\ns3://b/k?x: why? ://"),
            "curl('http://h/a'): no\ns3://b/k: why? ://"
        );
    }
}
