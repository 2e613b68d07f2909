//! From the `AWS_*` variables to a store's configuration.

use std::io;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use url::Url;

use crate::failure::invalid;
use crate::settings::Variables;

/// Lets a client without keys ask the metadata service of its instance or container for some.
const INSTANCE_CREDENTIALS: &str = "ZTENSOR_INSTANCE_CREDENTIALS";

pub(super) fn builder(bucket: &str, variables: &Variables) -> io::Result<AmazonS3Builder> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    if bucket.is_empty() || !bucket.bytes().all(is_plain) {
        return Err(invalid(
            "expected s3://BUCKET/KEY; keys and endpoints go into the AWS_* variables",
        ));
    }
    let mut builder = AmazonS3Builder::new();
    for (name, value) in variables.iter().filter(|it| it.0.starts_with("AWS_")) {
        if let Ok(key) = name.to_ascii_lowercase().parse() {
            check(name, key, value)?;
            builder = builder.with_config(key, value);
        }
    }
    let has = |key| builder.get_config_value(&key).is_some();
    if has(Key::AccessKeyId) != has(Key::SecretAccessKey) {
        return Err(invalid(
            "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither",
        ));
    }
    let has_identity = has(Key::WebIdentityTokenFile) && has(Key::RoleArn);
    // object_store turns to the metadata service for any request that it has to sign without keys.
    if !(has(Key::AccessKeyId) || has_identity || variables.is_on(INSTANCE_CREDENTIALS)) {
        builder = builder.with_skip_signature(true);
    }
    let endpoint = [Key::S3Endpoint, Key::Endpoint].map(|key| builder.get_config_value(&key));
    if let Some(endpoint) = endpoint.iter().flatten().next()
        && variables.is_on("AWS_VIRTUAL_HOSTED_STYLE_REQUEST")
    {
        builder = match host_of_bucket(endpoint, bucket) {
            Some(url) => builder.with_config(Key::S3Endpoint, url),
            None => builder.with_virtual_hosted_style_request(false),
        };
    }
    Ok(builder.with_bucket_name(bucket))
}

/// The endpoint with the bucket before its host, which object_store leaves to its caller. `None`
/// where that gives no host name, so that the bucket goes into the path, as in the clients of AWS.
fn host_of_bucket(endpoint: &str, bucket: &str) -> Option<String> {
    let mut url = Url::parse(endpoint).ok()?;
    let host = url.domain().filter(|host| *host != "localhost")?;
    if !host.starts_with(&format!("{bucket}.")) {
        // A certificate for `*.HOST` covers no name with a dot.
        let fits = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        let host = bucket
            .bytes()
            .all(fits)
            .then(|| format!("{bucket}.{host}"))?;
        url.set_host(Some(&host)).ok()?;
    }
    Some(url.as_str().trim_end_matches('/').to_owned())
}

pub(super) fn is_signed(builder: &AmazonS3Builder) -> bool {
    builder.get_config_value(&Key::SkipSignature).as_deref() != Some("true")
}

/// object_store panics on a value that cannot go into a URL or a header.
fn check(name: &str, key: Key, value: &str) -> io::Result<()> {
    let is_header = value.bytes().all(|byte| byte.is_ascii_graphic());
    let is_endpoint = |url: Url| {
        let is_bare = url.username().is_empty() && url.query().is_none();
        ["http", "https"].contains(&url.scheme()) && is_bare && value.parse::<http::Uri>().is_ok()
    };
    let is_region = value
        .bytes()
        .all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it));
    let expected = match key {
        Key::Endpoint | Key::S3Endpoint | Key::StsEndpoint | Key::MetadataEndpoint
            if !Url::parse(value).is_ok_and(is_endpoint) =>
        {
            "a URL such as https://HOST:PORT"
        }
        Key::Region | Key::DefaultRegion if !is_region => "a name such as us-east-1",
        Key::AccessKeyId | Key::Token if !is_header => "ASCII without spaces",
        _ => return Ok(()),
    };
    Err(invalid(format!("{name} must be {expected}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only the configuration is looked at. No store is built, so nothing can be asked.
    fn signs(pairs: &[(&str, &str)]) -> bool {
        let mut variables = Variables::default();
        pairs
            .iter()
            .for_each(|(name, value)| variables.set(name, value));
        is_signed(&builder("bucket", &variables).unwrap())
    }

    #[test]
    fn a_virtual_host_always_names_the_bucket() {
        for (endpoint, bucket, host) in [
            ("https://s.test/", "b", Some("https://b.s.test")),
            ("http://s.test:81/x", "b", Some("http://b.s.test:81/x")),
            ("https://b.s.test", "b", Some("https://b.s.test")),
            ("https://ab.s.test", "a", Some("https://a.ab.s.test")),
            ("https://s.test", "a.b", None),
            ("http://[::1]:81", "b", None),
        ] {
            let mut variables = Variables::default();
            variables.set("AWS_ENDPOINT_URL", endpoint);
            variables.set("AWS_VIRTUAL_HOSTED_STYLE_REQUEST", "true");
            let builder = builder(bucket, &variables).unwrap();
            let value = |key| builder.get_config_value(&key);
            assert_eq!(value(Key::S3Endpoint).as_deref(), host);
            let is_virtual = host.is_some().to_string();
            assert_eq!(value(Key::VirtualHostedStyleRequest), Some(is_virtual));
        }
    }

    #[test]
    fn without_keys_only_the_opt_in_leads_to_signing_and_so_to_the_metadata_service() {
        assert!(!signs(&[]));
        assert!(!signs(&[("AWS_SKIP_SIGNATURE", "false")]));
        assert!(!signs(&[("AWS_EC2_METADATA_DISABLED", "false")]));
        assert!(!signs(&[("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/a")]));
        assert!(!signs(&[("AWS_ROLE_ARN", "role")]));
        assert!(!signs(&[
            ("AWS_ACCESS_KEY_ID", ""),
            (INSTANCE_CREDENTIALS, "0")
        ]));
        assert!(signs(&[(INSTANCE_CREDENTIALS, "1")]));
        assert!(signs(&[
            ("AWS_ACCESS_KEY_ID", "a"),
            ("AWS_SECRET_ACCESS_KEY", "b")
        ]));
        assert!(signs(&[
            ("AWS_ROLE_ARN", "role"),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", "token")
        ]));
    }
}
