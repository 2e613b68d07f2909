//! The tree of a model's state, as its files give it and as it fits the tensors.

use std::cmp::Reverse;

use hashbrown::HashMap;

use super::{Arrangement, Builder, Catalog, Object, Skipped};
use crate::codec::Encoding;
use crate::fault::{Cause, Fault, Outcome};
use crate::limits::Limits;
use crate::{Attributes, Format, State, StateTensor, TensorKind};

/// A tensor that the tree does not name is an entry of its root. So the tree of a flat state dict
/// can be an empty dict, which costs its load nothing.
pub(crate) struct Tree {
    pub(crate) root: State,
    /// What those tensors are.
    pub(crate) others: TensorKind,
    /// It comes from the metadata, and not from a pickle.
    pub(crate) is_stored: bool,
}

impl From<State> for Tree {
    fn from(root: State) -> Self {
        Self {
            root,
            others: TensorKind::default(),
            is_stored: false,
        }
    }
}

/// The tree in a model's metadata.
pub(crate) fn stored_state(attributes: &Attributes, limits: &Limits) -> Outcome<Option<State>> {
    let parse = |stored: &crate::Value| match stored.as_str() {
        Some(text) => State::from_text(text, limits),
        None => Err(Fault::malformed(format_args!(
            "the metadata {:?} is not text",
            State::KEY
        ))),
    };
    attributes.get(State::KEY).map(parse).transpose()
}

impl Builder {
    /// Adds the tree of one file, or of the entry `key` of one.
    pub(crate) fn add_state(&mut self, key: Option<&str>, tree: Tree) {
        match (&mut self.catalog.tree, key) {
            (known @ None, None) => *known = Some(tree),
            (Some(known), None) => known.root.merge(tree.root),
            (known, Some(key)) => {
                let known = known.get_or_insert_with(|| State::Dict(Vec::new()).into());
                let entry = (State::Text(key.to_owned()), tree.root);
                known.root.entries_mut().push(entry);
            }
        }
    }

    /// Adds the tree of a part of the model, whose tensors become `FOLDER/NAME` if there is a folder.
    pub(super) fn absorb_state(
        &mut self,
        tree: Option<Tree>,
        attributes: &mut Attributes,
        folder: &str,
    ) -> Outcome<()> {
        if folder.is_empty() {
            tree.into_iter().for_each(|it| self.add_state(None, it));
            return Ok(());
        }
        let stored = stored_state(attributes, &self.limits)?;
        attributes.remove(State::KEY);
        let root = stored.or(tree.map(|tree| tree.root));
        if let Some(mut root) = root.filter(|root| !root.is_flat()) {
            root.rename(|name| Some(format!("{folder}/{name}")));
            self.add_state(Some(folder), root.into());
        }
        Ok(())
    }

    /// Reads the tree in the metadata, once all tensors are known.
    pub(crate) fn finish_state(&mut self) -> Outcome<()> {
        match stored_state(&self.attributes, &self.limits) {
            Ok(Some(mut root)) => {
                self.add_tied_names(&mut root)?;
                self.add_state(
                    None,
                    Tree {
                        is_stored: true,
                        ..root.into()
                    },
                );
            }
            Ok(None) => {}
            Err(fault) => match fault.cause() {
                Cause::Unsupported(reason) => self.skip(State::KEY, reason)?,
                _ => return Err(fault),
            },
        }
        let Catalog { names, tree, .. } = &mut self.catalog;
        if let Some(Tree { root, .. }) = tree {
            root.rename(|name| names.position(name).map(|_| name.to_owned()));
        }
        Ok(())
    }

    /// A tied tensor may be stored once. It then appears under each name, as in a torch file.
    fn add_tied_names(&mut self, root: &mut State) -> Outcome<()> {
        let mut outcome = Ok(());
        root.for_each_leaf(&mut |leaf| {
            if let State::Tensor(tensor) = leaf
                && let (Some(stored), None, Ok(())) = (&tensor.tied_to, &tensor.view, &outcome)
                && !self.contains(&tensor.name)
                && let Some(object) = self.catalog.get(stored).cloned()
            {
                outcome = self.add(&tensor.name, object);
            }
        });
        outcome
    }
}

impl Catalog {
    pub(crate) fn is_flat(&self) -> bool {
        self.tree.as_ref().is_none_or(|tree| tree.root.is_flat())
    }

    /// The whole tree, with every tensor in it and those that share their bytes tied.
    pub(crate) fn state(&self) -> State {
        let ties_are_stored = self.tree.as_ref().is_some_and(|tree| tree.is_stored);
        let (mut root, kind) = match &self.tree {
            Some(tree) => (tree.root.clone(), tree.others),
            None => (State::Dict(Vec::new()), TensorKind::default()),
        };
        let mut is_named = vec![false; self.len()];
        let mut note = |name: &String| self.position(name).map(|at| is_named[at] = true);
        root.for_each_leaf(&mut |leaf| match leaf {
            State::Tensor(tensor) => _ = note(&tensor.name),
            State::Skipped(skipped) => skipped.tensors.iter().for_each(|name| _ = note(name)),
            _ => {}
        });
        for (name, _) in self.keys().zip(is_named).filter(|(_, is_named)| !is_named) {
            let tensor = StateTensor {
                name: name.to_owned(),
                kind,
                ..StateTensor::default()
            };
            let entry = (State::Text(name.to_owned()), State::Tensor(tensor.into()));
            root.entries_mut().push(entry);
        }
        // A writer may store equal tensors once, which is no tie if its tree names none.
        let ties = match ties_are_stored {
            true => HashMap::new(),
            false => self.ties(),
        };
        root.for_each_leaf(&mut |leaf| {
            let State::Tensor(tensor) = leaf else { return };
            if let (None, Some((to, view))) = (&tensor.tied_to, ties.get(tensor.name.as_str())) {
                (tensor.tied_to, tensor.view) = (Some((*to).to_owned()), view.clone());
            }
            if let Some(order) = self.get(&tensor.name).and_then(axis_order) {
                tensor.order = order;
            }
        });
        root
    }

    /// What the tree leaves out, by path.
    pub(crate) fn skipped_state(&self) -> Vec<Skipped> {
        fn list(state: &State, path: Option<&str>, found: &mut Vec<Skipped>) {
            if let State::Skipped(skipped) = state {
                found.push(Skipped {
                    name: path.unwrap_or("(top level)").to_owned(),
                    reason: skipped.reason.clone(),
                });
            }
            for (key, child) in state.children() {
                let path = path.map_or_else(|| key.clone(), |path| format!("{path}.{key}"));
                list(child, Some(&path), found);
            }
        }
        let mut found = Vec::new();
        if let Some(tree) = &self.tree {
            list(&tree.root, None, &mut found);
        }
        found
    }

    /// For each tensor whose bytes are those of another or lie within them, that one and where.
    fn ties(&self) -> HashMap<&str, (&str, Option<View>)> {
        let mut places = Vec::from_iter(self.iter().filter_map(Place::of));
        places.sort_by_key(|it| (it.file, it.start, Reverse(it.end), it.strides.is_some()));
        let (mut ties, mut holder) = (HashMap::new(), None::<&Place>);
        for place in &places {
            match holder.and_then(|holder| Some((holder.name, place.within(holder)?))) {
                Some(tie) => _ = ties.insert(place.name, tie),
                None => holder = Some(place),
            }
        }
        ties
    }
}

/// The axes by falling stride, unless the tensor is row-major or broadcast.
fn axis_order(object: &Object) -> Option<Vec<usize>> {
    let Arrangement::Strided(strides) = &object.main().recipe()?.arrangement else {
        return None;
    };
    let mut order = Vec::from_iter(0..strides.len());
    order.sort_by_key(|&axis| Reverse(strides[axis]));
    (!order.is_sorted() && !strides.contains(&0)).then_some(order)
}

/// An offset and strides, in elements.
type View = (u64, Vec<u64>);

/// Where a dense tensor's bytes lie.
struct Place<'a> {
    name: &'a str,
    object: &'a Object,
    file: u32,
    start: u64,
    end: u64,
    /// Unless it is row-major.
    strides: Option<&'a [u64]>,
}

impl<'a> Place<'a> {
    fn of((name, object): (&'a str, &'a Object)) -> Option<Self> {
        let data = object.main();
        let strides = match data.recipe() {
            None => None,
            Some(it) if !it.filters.is_empty() || it.fixups.conjugate || it.fixups.negate => {
                return None;
            }
            Some(it) => match &it.arrangement {
                Arrangement::RowMajor => None,
                Arrangement::Strided(strides) => Some(&strides[..]),
                _ => return None,
            },
        };
        (object.format == Format::Dense && data.size > 0).then(|| Self {
            name,
            object,
            file: data.extent.file,
            start: data.extent.offset,
            end: data.extent.offset + data.extent.len,
            strides,
        })
    }

    /// Its offset and strides in `holder`, which starts no later, or none if the two are the same.
    fn within(&self, holder: &Self) -> Option<Option<View>> {
        let element = self.object.element_type();
        if self.file != holder.file
            || self.end > holder.end
            || element != holder.object.element_type()
        {
            return None;
        }
        let shape = &self.object.shape;
        if (self.start, self.strides, shape) == (holder.start, holder.strides, &holder.object.shape)
        {
            return Some(None);
        }
        let (width, distance) = (element.bits() / 8, self.start - holder.start);
        let is_plain = holder.strides.is_none() && holder.object.main().encoding == Encoding::Raw;
        let row_major = || Vec::from_iter((1..=shape.len()).map(|at| shape[at..].iter().product()));
        (is_plain && distance.checked_rem(width) == Some(0)).then(|| {
            let strides = self.strides.map_or_else(row_major, <[u64]>::to_vec);
            Some((distance / width, strides))
        })
    }
}
