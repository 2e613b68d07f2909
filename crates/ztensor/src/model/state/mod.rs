//! A saved state as a tree: containers and plain values, with the names of tensors as leaves.

mod text;

use std::fmt;

use hashbrown::HashMap;

use super::DATA_ROLE;

/// The whole of what was saved, such as a training checkpoint with its step and its learning rate.
///
/// [`Reader::state`](crate::Reader::state) gives it, and [`Checkpoint::set_state`] stores it.
/// It prints as Python would print it.
///
/// [`Checkpoint::set_state`]: crate::Checkpoint::set_state
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum State {
    /// No value.
    #[default]
    None,
    /// True or false.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// An integer of more than 64 bits, little-endian and in two's complement. See [`State::int`].
    BigInt(Vec<u8>),
    /// A floating-point number.
    Float(f64),
    /// Text.
    Text(String),
    /// Bytes that are not text.
    Bytes(Vec<u8>),
    /// A list.
    List(Vec<State>),
    /// A tuple.
    Tuple(Vec<State>),
    /// Keys and values, in their order.
    Dict(Vec<(State, State)>),
    /// One of the above, as an instance of a well-known class.
    Instance(Box<Instance>),
    /// A tensor of the same model.
    Tensor(Box<StateTensor>),
    /// What could not be kept, such as an object that only its own code can rebuild.
    Skipped(Box<SkippedState>),
}

/// A value of a well-known class, such as an `OrderedDict` or a `torch.Size`.
#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    /// The class's name. The manual lists those that are in use.
    pub class: String,
    /// The contents. This is no instance itself.
    pub value: State,
    /// What else the class keeps, such as the `_metadata` of a state dict.
    pub extra: State,
}

/// A leaf that stands for a tensor.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct StateTensor {
    /// Its name in the model.
    pub name: String,
    /// What it was to Python.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: TensorKind,
    /// Whether torch tracked its gradient.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requires_grad: bool,
    /// The tensor whose memory it shared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tied_to: Option<String>,
    /// Its offset in that tensor and its strides, in elements, unless the two are the same.
    #[serde(default, skip_serializing_if = "is_default")]
    pub view: Option<(u64, Vec<u64>)>,
    /// Its axes as they lay in memory, outermost first. Empty if it was row-major, as it is stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub order: Vec<usize>,
}

/// What a tensor was to Python.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TensorKind {
    /// A `torch.Tensor`.
    #[default]
    Torch,
    /// A `torch.nn.Parameter`.
    Parameter,
    /// A sparse `torch.Tensor`.
    Sparse,
    /// A `numpy.ndarray`.
    Numpy,
}

/// The place of something that is not in the tree.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct SkippedState {
    /// Why it is not.
    pub reason: String,
    /// The names of the tensors that it held, which are in the model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tensors: Vec<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl State {
    /// The key of a model's metadata under which `.zt` and safetensors store the tree.
    pub const KEY: &str = "ztensor.state";

    /// The leaf for the tensor of this name.
    pub fn tensor(name: impl Into<String>) -> Self {
        Self::Tensor(Box::new(StateTensor {
            name: name.into(),
            ..StateTensor::default()
        }))
    }

    /// An integer of any size, from its bytes: little-endian, and in two's complement.
    pub fn int(mut bytes: &[u8]) -> Self {
        let sign = |byte: u8| if byte < 0x80 { 0 } else { 0xFF };
        while let &[.., below, top] = bytes
            && top == sign(below)
        {
            bytes = &bytes[..bytes.len() - 1];
        }
        let mut wide = [bytes.last().map_or(0, |&top| sign(top)); 8];
        match wide.get_mut(..bytes.len()) {
            Some(low) => low.copy_from_slice(bytes),
            None => return Self::BigInt(bytes.to_vec()),
        }
        Self::Int(i64::from_le_bytes(wide))
    }

    pub(crate) fn instance(class: impl Into<String>, value: Self, extra: Self) -> Self {
        let class = class.into();
        Self::Instance(Box::new(Instance {
            class,
            value,
            extra,
        }))
    }

    pub(crate) fn skipped(reason: impl fmt::Display, tensors: Vec<String>) -> Self {
        let reason = reason.to_string();
        Self::Skipped(Box::new(SkippedState { reason, tensors }))
    }

    /// The contents of an instance, and any other value as it is.
    pub fn plain(&self) -> &Self {
        match self {
            Self::Instance(instance) => &instance.value,
            other => other,
        }
    }

    pub(crate) fn plain_mut(&mut self) -> &mut Self {
        match self {
            Self::Instance(instance) => &mut instance.value,
            other => other,
        }
    }

    /// What a container holds, each with its key or its index as it appears in a name.
    pub fn children(&self) -> impl Iterator<Item = (String, &Self)> {
        let (items, entries) = self.contents();
        let items = items.iter().enumerate();
        let items = items.map(|(index, item)| (index.to_string(), item));
        items.chain(entries.iter().map(|(key, value)| (key.as_key(), value)))
    }

    /// The child with this key or index.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let mut children = self.children();
        children.find_map(|(other, child)| (other == key).then_some(child))
    }

    /// Whether it holds no value but tensors, so that their names say nearly all of it.
    pub fn has_only_tensors(&self) -> bool {
        self.first_value().is_none()
    }

    /// The keys that lead to the first plain value, innermost first.
    pub(crate) fn first_value(&self) -> Option<Vec<String>> {
        match self.plain() {
            Self::Tensor(_) | Self::Skipped(_) => None,
            Self::List(_) | Self::Tuple(_) | Self::Dict(_) => {
                self.children().find_map(|(key, child)| {
                    let mut keys = child.first_value()?;
                    keys.push(key);
                    Some(keys)
                })
            }
            _ => Some(Vec::new()),
        }
    }

    /// Whether the tensors' names say all of it, as they do of a flat state dict.
    pub(crate) fn is_flat(&self) -> bool {
        match self.plain() {
            Self::Skipped(_) => true,
            Self::Dict(entries) => entries.iter().all(|entry| match entry {
                (Self::Text(key), Self::Tensor(tensor)) => *key == tensor.name,
                (_, value) => matches!(value, Self::Skipped(_)),
            }),
            _ => false,
        }
    }

    fn contents(&self) -> (&[Self], &[(Self, Self)]) {
        match self.plain() {
            Self::List(items) | Self::Tuple(items) => (items, &[]),
            Self::Dict(entries) => (&[], entries),
            _ => (&[], &[]),
        }
    }

    pub(crate) fn as_key(&self) -> String {
        match self.plain() {
            Self::Text(text) => text.clone(),
            other => other.to_string(),
        }
    }

    /// Visits all that is no container.
    pub(crate) fn for_each_leaf(&mut self, visit: &mut impl FnMut(&mut Self)) {
        match self.plain_mut() {
            Self::List(items) | Self::Tuple(items) => {
                items.iter_mut().for_each(|item| item.for_each_leaf(visit));
            }
            Self::Dict(entries) => {
                let values = entries.iter_mut().map(|(_, value)| value);
                values.for_each(|value| value.for_each_leaf(visit));
            }
            leaf => visit(leaf),
        }
    }

    /// Gives tensors new names. Where there is none, nothing refers to the tensor any more.
    pub(crate) fn rename(&mut self, new_name: impl Fn(&str) -> Option<String>) {
        // The first that is left takes the place of a tensor that several were tied to.
        let mut successors = HashMap::new();
        self.for_each_leaf(&mut |leaf| match leaf {
            Self::Tensor(tensor) => {
                let Some(name) = new_name(&tensor.name) else {
                    return *leaf = Self::skipped("its tensor is not in the model", Vec::new());
                };
                if let Some(old) = tensor.tied_to.take() {
                    tensor.tied_to = new_name(&old).or_else(|| successors.get(&old).cloned());
                    if tensor.tied_to.is_none() && tensor.view.take().is_none() {
                        successors.insert(old, name.clone());
                    }
                }
                tensor.name = name;
            }
            Self::Skipped(skipped) => {
                let names = skipped.tensors.iter().filter_map(|name| new_name(name));
                skipped.tensors = names.collect();
            }
            _ => {}
        });
    }

    /// The entries of a dict. Anything else becomes the only entry of one.
    pub(crate) fn entries_mut(&mut self) -> &mut Vec<(Self, Self)> {
        if !matches!(self.plain(), Self::Dict(_)) {
            *self = Self::Dict(vec![(Self::Text(DATA_ROLE.into()), std::mem::take(self))]);
        }
        match self.plain_mut() {
            Self::Dict(entries) => entries,
            _ => unreachable!("it was just made a dict"),
        }
    }

    /// Joins the dicts of two files of one model. Where they disagree, the first stands.
    pub(crate) fn merge(&mut self, mut other: Self) {
        let entries = self.entries_mut();
        let keys = entries.iter().map(|(key, _)| key.to_string());
        let places: HashMap<_, _> = keys.zip(0..).collect();
        let is_dict = |state: &Self| matches!(state.plain(), Self::Dict(_));
        for (key, value) in other.entries_mut().drain(..) {
            match places.get(&key.to_string()).map(|&at| &mut entries[at]) {
                Some((_, known)) if is_dict(known) && is_dict(&value) => known.merge(value),
                Some(_) => {}
                None => entries.push((key, value)),
            }
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (open, close) = match self {
            Self::None => return f.write_str("None"),
            Self::Bool(flag) => return f.write_str(if *flag { "True" } else { "False" }),
            Self::Int(int) => return write!(f, "{int}"),
            Self::BigInt(bytes) => return write_big_int(bytes, f),
            Self::Float(float) => return write!(f, "{float:?}"),
            Self::Text(text) => return write!(f, "{text:?}"),
            Self::Bytes(bytes) => return write!(f, "b'{}'", bytes.escape_ascii()),
            Self::Instance(it) => return write!(f, "{}({})", it.class, it.value),
            Self::Tensor(_) => return f.write_str("<tensor>"),
            Self::Skipped(_) => return f.write_str("<skipped>"),
            Self::List(_) => ("[", "]"),
            Self::Tuple(items) => ("(", if items.len() == 1 { ",)" } else { ")" }),
            Self::Dict(_) => ("{", "}"),
        };
        let (items, entries) = self.contents();
        let comma = |index| if index > 0 { ", " } else { "" };
        f.write_str(open)?;
        for (index, item) in items.iter().enumerate() {
            write!(f, "{}{item}", comma(index))?;
        }
        for (index, (key, value)) in entries.iter().enumerate() {
            write!(f, "{}{key}: {value}", comma(index))?;
        }
        f.write_str(close)
    }
}

/// In hex, which takes no division.
fn write_big_int(bytes: &[u8], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let mut magnitude = bytes.to_vec();
    if bytes.last().is_some_and(|&top| top >= 0x80) {
        f.write_str("-")?;
        let mut carry = true;
        for byte in &mut magnitude {
            (*byte, carry) = (!*byte).overflowing_add(carry.into());
        }
    }
    magnitude.reverse();
    write!(f, "0x{}", text::hex(&magnitude).trim_start_matches('0'))
}
