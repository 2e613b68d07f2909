//! HDF5, and so netCDF-4, Keras weights and MATLAB 7.3: every numeric dataset under its path.
//!
//! `superblock` leads to the root's object `header`. A header is a `group` with links to more
//! headers, or a `dataset`, whose messages give its type, shape and `layout`.

mod attributes;
mod btree1;
mod btree2;
mod cache_image;
mod checksum;
mod chunks;
mod conventions;
mod cursor;
mod dataset;
mod dataspace;
mod datatype;
mod file;
mod fractal_heap;
mod global_heap;
mod group;
mod header;
mod layout;
mod pipeline;
mod shared;
mod superblock;

use super::name::push_name;
use super::{FileFormat, Fit, Parser};
use crate::Value;
use crate::catalog::Builder;
use crate::fault::{Fault, Outcome};
use crate::limits::Limit;
use crate::source::Input;
use attributes::Attributes;
use cache_image::CacheImage;
use conventions::Conventions;
use file::File;
use global_heap::GlobalHeaps;
use group::{Group, Target};
use header::{Header, kind};
use shared::Shared;

pub(super) const PARSER: Parser = Parser {
    format: FileFormat::Hdf5,
    extensions: &["h5", "hdf5", "hdf", "nc", "mat", "keras"],
    sniff,
    parse,
};

fn sniff(head: &[u8], input: &Input) -> Fit {
    let found =
        head.starts_with(superblock::SIGNATURE) || matches!(superblock::find(input), Ok(Some(_)));
    if found { Fit::Certain } else { Fit::No }
}

fn parse(input: &Input, builder: &mut Builder) -> Outcome<()> {
    let (mut file, superblock) = superblock::read(input, builder.limits)?;
    let mut header = Header::default();
    if let Some(extension) = superblock.extension {
        header.read(&mut file, extension)?;
    }
    if let Some(message) = header.get(kind::CACHE_IMAGE) {
        file.cache_image = CacheImage::read(&mut file, message)?;
    }
    let shared = Shared::read(&mut file, &header)?;
    header.read(&mut file, superblock.root)?;
    let mut walk = Walk {
        file,
        shared,
        strings: GlobalHeaps::default(),
        header,
        path: String::new(),
        open: Vec::new(),
    };
    let metadata = walk.attributes(|_| true);
    for (name, value) in metadata.map_err(|fault| fault.within("the root group"))? {
        builder.set_attribute(name, value);
    }
    walk.enter(superblock.root, builder)?;
    walk.add_all(builder)
}

/// Goes through the groups depth first, without recursion.
struct Walk<'a> {
    file: File<'a>,
    shared: Shared,
    strings: GlobalHeaps,
    /// The object being visited, and its path.
    header: Header,
    path: String,
    open: Vec<OpenGroup>,
}

struct OpenGroup {
    address: u64,
    path_len: usize,
    group: Group,
}

impl Walk<'_> {
    fn add_all(&mut self, builder: &mut Builder) -> Outcome<()> {
        while let Some(open) = self.open.last_mut() {
            let Some((name, target)) = open.group.next() else {
                self.open.pop();
                continue;
            };
            self.path.truncate(open.path_len);
            push_name(&mut self.path, name);
            self.file.spend(self.path.len() as u64)?;
            match self.visit(target, builder) {
                Ok(Some(dataset)) => dataset.add_to(builder, &self.path)?,
                Ok(None) => {}
                Err(fault) => builder.skip_if_unsupported(&self.path, fault)?,
            }
        }
        Ok(())
    }

    fn visit(
        &mut self,
        target: Target,
        builder: &mut Builder,
    ) -> Outcome<Option<dataset::Dataset>> {
        let address = match target {
            Target::Object(address) => address,
            Target::Soft => return Err(Fault::unsupported("it is a soft link")),
            Target::External => return Err(Fault::unsupported("it is a link to another file")),
        };
        if self.open.iter().any(|open| open.address == address) {
            return Err(Fault::unsupported(
                "it is a link to a group that contains it",
            ));
        }
        self.header.read(&mut self.file, address)?;
        if self.header.has(kind::LAYOUT) || self.header.has(kind::DATASPACE) {
            self.shared
                .resolve(&mut self.file, &mut self.header, dataset::SHAREABLE)?;
            let conventions = Conventions::new(self.attributes(Conventions::includes)?);
            return dataset::read(&mut self.file, &self.header, conventions).map(Some);
        }
        // A named datatype is the only other object, and holds no values.
        if !self.header.has(kind::DATATYPE) {
            self.enter(address, builder)?;
            self.path.push('/');
        }
        Ok(None)
    }

    /// Of the object whose header has just been read.
    fn attributes(&mut self, wanted: fn(&[u8]) -> bool) -> Outcome<Vec<(String, Value)>> {
        let mut attributes = Attributes {
            file: &mut self.file,
            shared: &mut self.shared,
            strings: &mut self.strings,
        };
        attributes.read(&mut self.header, wanted)
    }

    /// Opens the group whose header has just been read.
    fn enter(&mut self, address: u64, builder: &mut Builder) -> Outcome<()> {
        builder
            .limits
            .check(Limit::Nesting, self.open.len() as u64)?;
        let group = Group::read(&mut self.file, &self.header)?;
        let path_len = self.path.len() + usize::from(!self.open.is_empty());
        if self.open.is_empty() {
            builder.reserve(group.len() as u64, self.file.input.len())?;
        }
        self.open.push(OpenGroup {
            address,
            path_len,
            group,
        });
        Ok(())
    }
}
