//! Telling a URL from a path, and naming it without its secrets. Nothing here fetches one.

use std::path::Path;

/// Whether `model` starts with a scheme, as `https://host/file` and `s3://bucket/key` do.
///
/// This library opens no URLs. The crate `ztensor-remote` does.
pub fn is_url(model: impl AsRef<Path>) -> bool {
    split_scheme(&model.as_ref().to_string_lossy()).is_some()
}

/// What messages may call a model: its path, or its URL without a user, a password and a query.
///
/// ```
/// let signed = "https://me:secret@host/model.zt?signature=secret";
/// assert_eq!(ztensor::display_name(signed), "https://host/model.zt");
/// ```
pub fn display_name(model: impl AsRef<Path>) -> String {
    let text = model.as_ref().to_string_lossy();
    let Some((scheme, rest)) = split_scheme(&text) else {
        return text.into_owned();
    };
    let authority = &rest[..rest.find(['/', '?', '#']).unwrap_or(rest.len())];
    let host = authority.rsplit(['@', ']']).next().unwrap_or_default();
    let is_port = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    // A password that holds a slash, as the keys of AWS do, runs on past the authority.
    let credentials = match host.split_once(':') {
        Some((_, port)) if !is_port(port) || port.is_empty() => rest,
        _ => authority,
    };
    let rest = &rest[credentials.rfind('@').map_or(0, |at| at + 1)..];
    let end = rest.find(['?', '#']).unwrap_or(rest.len());
    format!("{scheme}://{}", &rest[..end])
}

/// A single letter is a drive of Windows.
fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let is_scheme = |it: &str| it.len() > 1 && it.bytes().all(|byte| byte.is_ascii_alphanumeric());
    text.split_once("://")
        .filter(|(scheme, _)| is_scheme(scheme))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_credentials_and_queries_are_left_out() {
        for (given, shown) in [
            ("a/b?c@d", "a/b?c@d"),
            ("C://models/a?b", "C://models/a?b"),
            ("hf://owner/repo@v1/a", "hf://owner/repo@v1/a"),
            ("http://[::1]:80/a@b#c", "http://[::1]:80/a@b"),
            ("http://host:80?key=a@b", "http://host:80"),
            ("https://token@host/a", "https://host/a"),
            ("s3://key:se/cr+et@bucket/a", "s3://bucket/a"),
            ("s3://key:/secret@bucket/a", "s3://bucket/a"),
        ] {
            assert_eq!(display_name(given), shown);
        }
    }
}
