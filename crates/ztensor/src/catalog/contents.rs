//! Reads one file or folder apart from the rest of a model, to judge or rename it before it joins.

use std::mem;

use super::{Builder, Catalog, Skipped};
use crate::Attributes;
use crate::fault::Outcome;
use crate::model::GgufTypes;

/// Entries that are not yet part of the model.
#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) catalog: Catalog,
    pub(crate) skipped: Vec<Skipped>,
    attributes: Attributes,
    gguf_types: GgufTypes,
}

impl Contents {
    pub(crate) fn skip(&mut self, name: &str, reason: impl std::fmt::Display) {
        self.skipped.push(Skipped {
            name: name.to_owned(),
            reason: reason.to_string(),
        });
    }

    /// Lists the tensors for which `reason` gives one as skipped.
    pub(crate) fn leave_out(&mut self, reason: impl Fn(&str) -> Option<&'static str>) {
        let names = mem::take(&mut self.catalog.names);
        let objects = mem::take(&mut self.catalog.objects);
        for (index, object) in objects.into_iter().enumerate() {
            let name = names.at(index);
            if let Some(reason) = reason(name) {
                self.skip(name, reason);
            } else {
                self.catalog.names.insert(name);
                self.catalog.objects.push(object);
            }
        }
    }
}

impl Builder {
    /// Gives what `parse` adds, and leaves the model as it was.
    pub(crate) fn apart<T>(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<(T, Contents)> {
        let model = self.exchange(Contents::default());
        let parsed = parse(self);
        let contents = self.exchange(model);
        Ok((parsed?, contents))
    }

    /// Adds entries to the model, as `FOLDER/NAME` unless `folder` is empty.
    pub(crate) fn absorb(&mut self, contents: Contents, folder: &str) -> Outcome<()> {
        let Contents {
            mut catalog,
            skipped,
            mut attributes,
            mut gguf_types,
        } = contents;
        let prefix = match folder {
            "" => String::new(),
            _ => format!("{folder}/"),
        };
        self.absorb_state(catalog.tree.take(), &mut attributes, folder)?;
        if self.catalog.is_empty() && prefix.is_empty() {
            (self.catalog.names, self.catalog.objects) = (catalog.names, catalog.objects);
        } else {
            let mut name = prefix.clone();
            for (index, object) in catalog.objects.into_iter().enumerate() {
                name.replace_range(prefix.len().., catalog.names.at(index));
                self.count(&prefix)?;
                self.insert(&name, object)?;
            }
        }
        for mut entry in skipped {
            self.count(&prefix)?;
            entry.name.insert_str(0, &prefix);
            self.skipped.push(entry);
        }
        gguf_types.retain(|(key, _)| !self.attributes.contains_key(key));
        self.gguf_types.append(&mut gguf_types);
        for (key, value) in attributes {
            self.set_attribute(key, value);
        }
        Ok(())
    }

    fn exchange(&mut self, contents: Contents) -> Contents {
        Contents {
            catalog: mem::replace(&mut self.catalog, contents.catalog),
            skipped: mem::replace(&mut self.skipped, contents.skipped),
            attributes: mem::replace(&mut self.attributes, contents.attributes),
            gguf_types: mem::replace(&mut self.gguf_types, contents.gguf_types),
        }
    }
}
