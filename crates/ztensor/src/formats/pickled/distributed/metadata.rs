//! The `.metadata` pickle of a distributed checkpoint, which says where each part lies.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::super::children::sequence;
use super::super::{dimensions, misshapen, tensor};
use crate::fault::{Fault, Outcome};
use crate::formats::name::to_name;
use crate::framing::pickle::{self, Heap, Id, Node};
use crate::limits::{Limit, Limits};
use crate::source::{Input, Window};
use crate::{ElementType, Shape};

/// Bounds the copying that one shared string can cause.
const MAX_NAME_LEN: u64 = 4096;

/// What the metadata of all ranks lists, in stored order.
#[derive(Default)]
pub(super) struct Metadata {
    pub(super) entries: Vec<Entry>,
    positions: HashMap<String, usize>,
    /// Of the names and shapes that were copied out.
    bytes: u64,
}

pub(super) struct Entry {
    pub(super) name: String,
    /// `None` for any other object, which is one part.
    pub(super) tensor: Option<Whole>,
    /// By origin. Of the replicas of a part, one is kept.
    pub(super) parts: BTreeMap<Vec<u64>, (Shape, Item)>,
}

pub(super) struct Whole {
    pub(super) shape: Shape,
    /// `None` if this library does not know it.
    pub(super) element: Option<ElementType>,
}

/// What one call of `torch.save` wrote.
#[derive(Clone)]
pub(super) struct Item {
    pub(super) file: String,
    pub(super) offset: u64,
    pub(super) len: u64,
    /// The extensions that its bytes went through.
    pub(super) transforms: Vec<String>,
}

impl Metadata {
    /// Adds what one file lists.
    pub(super) fn read(&mut self, input: &Input, limits: &Limits) -> Outcome<()> {
        let pickle = pickle::load(&mut Window::new(input), 0..input.len(), limits)?;
        let mut file = File {
            heap: &pickle.heap,
            input,
            limits,
            bytes: self.bytes,
        };
        let heap = file.heap;
        let [entries, items] = file.fields(pickle.root, ["state_dict_metadata", "storage_data"]);
        let mut located = HashMap::new();
        for (index, item) in heap.entries(items) {
            let [name, origin] = file.fields(index, ["fqn", "offset"]);
            located.insert((file.text(name)?, file.counts(origin)?.to_vec()), item);
        }
        for (name, description) in heap.entries(entries) {
            let name = file.text(name)?;
            let [properties, shape, chunks] =
                file.fields(description, ["properties", "size", "chunks"]);
            let is_tensor = shape != Id::NONE;
            let whole = Whole {
                shape: file.counts(shape)?,
                element: file.element_type(properties),
            };
            let entry = self.entry(&name, is_tensor.then_some(whole))?;
            for chunk in sequence(heap, chunks).chain((!is_tensor).then_some(Id::NONE)) {
                let [origin, shape] = file.fields(chunk, ["offsets", "sizes"]);
                let (origin, shape) = (file.counts(origin)?.to_vec(), file.counts(shape)?);
                file.count(name.len())?;
                // A rank's share is empty where there are more ranks than rows.
                if shape.contains(&0) {
                    continue;
                }
                let Some(&item) = located.get(&(name.clone(), origin.clone())) else {
                    let problem = format_args!("no file is listed for its part at {origin:?}");
                    return Err(Fault::malformed(problem).in_tensor(&name));
                };
                let item = file.item(item)?;
                entry.parts.entry(origin).or_insert((shape, item));
            }
            limits.check(Limit::TensorCount, self.entries.len() as u64)?;
        }
        self.bytes = file.bytes;
        Ok(())
    }

    fn entry(&mut self, name: &str, tensor: Option<Whole>) -> Outcome<&mut Entry> {
        let Some(&position) = self.positions.get(name) else {
            let position = self.entries.len();
            self.positions.insert(name.to_owned(), position);
            self.entries.push(Entry {
                name: name.to_owned(),
                tensor,
                parts: BTreeMap::new(),
            });
            return Ok(&mut self.entries[position]);
        };
        let entry = &mut self.entries[position];
        if entry.tensor.as_ref().map(|it| &it.shape) != tensor.as_ref().map(|it| &it.shape) {
            return Err(Fault::malformed("the ranks disagree on its shape").in_tensor(name));
        }
        Ok(entry)
    }
}

struct File<'a> {
    heap: &'a Heap,
    input: &'a Input<'a>,
    limits: &'a Limits,
    bytes: u64,
}

impl File<'_> {
    fn fields<const N: usize>(&self, object: Id, names: [&str; N]) -> [Id; N] {
        self.heap.fields(self.state(object), names)
    }

    fn state(&self, object: Id) -> Id {
        self.heap.call(object).map_or(Id::NONE, |call| call.state)
    }

    /// A pickle can refer to one object many times, so what is copied out has a bound of its own.
    fn count(&mut self, bytes: usize) -> Outcome<()> {
        const OVERHEAD: u64 = 32;
        self.bytes += bytes as u64 + OVERHEAD;
        self.limits.check(Limit::HeaderBytes, self.bytes)
    }

    fn text(&mut self, id: Id) -> Outcome<String> {
        let text = match (self.heap.text(id), self.heap.node(id)) {
            (Some(text), _) => to_name(text),
            (None, Node::Text(long)) if long.len <= MAX_NAME_LEN => {
                to_name(&self.input.read(long.offset, long.len, "a name")?)
            }
            _ => return Err(misshapen("list of names")),
        };
        self.count(text.len())?;
        Ok(text)
    }

    /// A `torch.Size`, or nothing.
    fn counts(&mut self, id: Id) -> Outcome<Shape> {
        let counts = match id {
            Id::NONE => Shape::default(),
            _ => dimensions(self.heap, id, self.limits)?,
        };
        self.count(size_of_val(&counts[..]))?;
        Ok(counts)
    }

    fn element_type(&self, properties: Id) -> Option<ElementType> {
        let dtype = match self.heap.tuple(self.state(properties)) {
            Some(state) => *state.first()?,
            None => self.fields(properties, ["dtype"])[0],
        };
        tensor::named_type(self.heap, dtype).ok()
    }

    fn item(&mut self, id: Id) -> Outcome<Item> {
        let heap = self.heap;
        let names = ["relative_path", "offset", "length", "transform_descriptors"];
        let [file, offset, len, transforms] = self.fields(id, names);
        let (Some(offset), Some(len)) = (heap.count(offset), heap.count(len)) else {
            return Err(Fault::unsupported(
                "this distributed checkpoint was not saved by torch's FileSystemWriter",
            ));
        };
        Ok(Item {
            file: self.text(file)?,
            offset,
            len,
            transforms: sequence(heap, transforms)
                .map(|name| self.text(name))
                .collect::<Outcome<_>>()?,
        })
    }
}
