//! The JSON index of a Hugging Face or Keras checkpoint, which says which file holds each tensor.

use std::borrow::Cow;
use std::cell::{LazyCell, OnceCell};
use std::collections::BTreeMap;
use std::fmt;

use hashbrown::HashSet;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};

use super::parse_shard;
use crate::catalog::{Builder, Contents};
use crate::fault::{Fault, Outcome};
use crate::formats::FileFormat;
use crate::framing::json::{Text, read_json, to_value, without_mark};
use crate::limits::{Limit, Limits};
use crate::source::Input;

/// A safetensors file can start with a brace too, but has a zero among its first eight bytes.
pub(crate) fn is_json(head: &[u8]) -> bool {
    without_mark(head).trim_ascii_start().starts_with(b"{") && !head.contains(&0)
}

pub(super) fn parse_json<'a, T: Deserialize<'a>>(text: &'a [u8], what: &str) -> Outcome<T> {
    serde_json::from_slice(without_mark(text)).map_err(|error| {
        if error.is_eof() {
            return Fault::truncated("the end of its JSON");
        }
        Fault::malformed(format_args!("this is not a valid {what}: {error}"))
    })
}

/// The files that an index names.
pub(super) fn shard_names(input: &Input, limits: &Limits) -> Outcome<Vec<String>> {
    let text = read_json(input, limits)?;
    let index: Index = parse_json(&text, "shard index")?;
    let Shards(shards) = index.weight_map.unwrap_or_default();
    Ok(shards.into_keys().map(Cow::into_owned).collect())
}

pub(crate) fn parse_index(input: &Input, builder: &mut Builder) -> Outcome<FileFormat> {
    let text = read_json(input, &builder.limits)?;
    let index: Index = parse_json(&text, "shard index")?;
    let Some(Shards(shards)) = index.weight_map else {
        return Err(Fault::malformed(
            "this is JSON without a `weight_map`, so neither a tensor file nor a shard index",
        ));
    };
    let listed = shards.values().map(|names| names.len() as u64).sum();
    builder.limits.check(Limit::TensorCount, listed)?;
    if let Some(folder) = input.path().and_then(|path| path.parent()) {
        builder.files.prefetch_files(folder, shards.keys());
    }
    // A missing shard is reported before any time goes into the others.
    for file in shards.keys() {
        builder.open_beside(input, file)?;
    }
    let mut format = None;
    let all_listed = OnceCell::new();
    for (file, names) in &shards {
        let (found, mut contents) = builder.apart(|builder| parse_shard(input, file, builder))?;
        format = format.or(Some(found));
        // transformers loads what an index leaves out. Only further copies of a tensor are dropped.
        if count_listed(&contents, file, names)? < contents.catalog.len() {
            let here = HashSet::<&str>::from_iter(names.iter().map(|name| &**name));
            let anywhere: &HashSet<&str> =
                all_listed.get_or_init(|| shards.values().flatten().map(|name| &**name).collect());
            contents.leave_out(|name| {
                let is_copy = anywhere.contains(name) || builder.contains(name);
                (is_copy && !here.contains(name))
                    .then_some("it is a copy in another shard, which the index does not list")
            });
        }
        builder.absorb(contents, "")?;
    }
    // Sizes describe this set of files, not the model.
    for (key, value) in index
        .metadata
        .into_iter()
        .flatten()
        .filter(|(key, _)| key != "total_size")
    {
        builder.set_attribute(key, to_value(value));
    }
    format.ok_or_else(|| Fault::malformed("the shard index lists no tensors"))
}

/// Checks that a shard has what the index puts in it. Returns how many of its tensors that is.
fn count_listed(shard: &Contents, file: &str, names: &[Cow<str>]) -> Outcome<usize> {
    let skipped: HashSet<&str> = shard.skipped.iter().map(|it| it.name.as_str()).collect();
    // A tensor subclass is listed by one name, and read as `NAME.ATTRIBUTE`.
    let holders = LazyCell::new(|| {
        const MAX_DEPTH: usize = 4;
        let mut holders = HashSet::new();
        for name in shard.catalog.keys() {
            let dots = name.rmatch_indices('.').take(MAX_DEPTH);
            holders.extend(dots.map(|(at, _)| &name[..at]));
        }
        holders
    });
    // Keras lists the group that a layer's weights are in.
    let groups = LazyCell::new(|| {
        let paths = shard.catalog.keys().chain(skipped.iter().copied());
        HashSet::<&str>::from_iter(paths.filter_map(|path| Some(path.rsplit_once('/')?.0)))
    });
    let is_group = |name: &str| name.strip_prefix('/').is_some_and(|it| groups.contains(it));
    let mut count = 0;
    for name in names {
        // For Flax, transformers joins the keys with slashes.
        if shard.catalog.contains_key(name) || shard.catalog.contains_key(&name.replace('/', ".")) {
            count += 1;
        } else if !skipped.contains(&**name) && !is_group(name) && !holders.contains(&**name) {
            return Err(Fault::malformed(format_args!(
                "the index puts {name:?} in {file:?}, which lacks it"
            )));
        }
    }
    Ok(count)
}

#[derive(Deserialize)]
struct Index<'a> {
    #[serde(borrow)]
    weight_map: Option<Shards<'a>>,
    metadata: Option<BTreeMap<String, serde_json::Value>>,
}

/// The weight map turned round: the names in each file.
#[derive(Default)]
struct Shards<'a>(BTreeMap<Cow<'a, str>, Vec<Cow<'a, str>>>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a file name or a list of them")]
enum Files<'a> {
    One(#[serde(borrow)] Text<'a>),
    Several(Vec<Text<'a>>),
}

impl<'de: 'a, 'a> Deserialize<'de> for Shards<'a> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Shards<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map from tensor names to file names")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(Text(name)) = map.next_key()? {
            // The keys of Keras are HDF5 groups, and one may be spread over several files.
            let files = match name.starts_with('/') {
                true => map.next_value()?,
                false => Files::One(map.next_value()?),
            };
            match files {
                Files::One(Text(file)) => self.0.entry(file).or_default().push(name),
                Files::Several(files) => {
                    for Text(file) in files {
                        self.0.entry(file).or_default().push(name.clone());
                    }
                }
            }
        }
        Ok(self)
    }
}
