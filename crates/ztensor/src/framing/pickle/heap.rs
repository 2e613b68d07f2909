//! The objects of a pickle. They refer to each other by number, so cycles and depth cost nothing.

use std::ops::Range;

/// A node's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id(u32);

impl Id {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const FALSE: Self = Self(1);
    pub(crate) const TRUE: Self = Self(2);
    pub(crate) const EMPTY_TUPLE: Self = Self(3);
    const ZERO: Self = Self(4);

    pub(super) fn of_byte(value: u8) -> Self {
        Self(Self::ZERO.0 + u32::from(value))
    }

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Node {
    None,
    Bool(bool),
    Int(i64),
    /// An integer of more than eight bytes, which this string holds.
    BigInt(Id),
    Float(f64),
    Text(Text),
    Tuple {
        start: u32,
        len: u32,
    },
    Global {
        module: Id,
        name: Id,
    },
    Call(Call),
    /// A reference to something outside the pickle, such as a torch storage.
    Persistent(Id),
    /// A buffer that was passed beside the pickle, and so is not in the file.
    OutOfBand,
    /// A huge integer in decimal, or a registered extension.
    Opaque,
}

/// A string of bytes or characters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Text {
    pub(crate) encoding: Encoding,
    /// Where it lies in the source.
    pub(crate) offset: u64,
    pub(crate) len: u64,
    /// Where the heap has its copy, if it has one.
    copy: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Utf8,
    Bytes,
    /// Python 2's `str`, which may be either.
    Python2,
    /// Protocol 0, with backslash escapes left as they are.
    Escaped,
}

/// A container or an object: what made it, and what was done to it afterwards.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(crate) made: Made,
    pub(crate) callee: Id,
    pub(crate) arguments: Id,
    pub(crate) state: Id,
    first_run: u32,
    last_run: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Made {
    Dict,
    List,
    Set,
    /// `callee(*arguments)`
    ByCall,
    /// `callee.__new__(callee, *arguments)`
    ByNew,
}

/// Items that one instruction added to a container.
struct Run {
    items: Range<u32>,
    /// Keys alternate with values.
    keyed: bool,
    next: u32,
}

const ABSENT: u32 = u32::MAX;

impl Text {
    pub(crate) fn new(encoding: Encoding, offset: u64, len: u64) -> Self {
        Self {
            encoding,
            offset,
            len,
            copy: ABSENT,
        }
    }
}

impl Call {
    pub(super) fn new(made: Made, callee: Id, arguments: Id) -> Self {
        Self {
            made,
            callee,
            arguments,
            state: Id::NONE,
            first_run: ABSENT,
            last_run: ABSENT,
        }
    }
}

/// Positions are 32 bits wide. The machine stops before the heap outgrows [`Heap::MAX_BYTES`].
pub(crate) struct Heap {
    nodes: Vec<Node>,
    items: Vec<Id>,
    runs: Vec<Run>,
    copies: Vec<u8>,
    /// What the pickle makes and then drops, such as a call that sets another object's state.
    pub(crate) dropped: Vec<Id>,
}

impl Heap {
    pub(super) const MAX_BYTES: u64 = 3 << 30;

    pub(super) fn new() -> Self {
        let mut nodes = vec![
            Node::None,
            Node::Bool(false),
            Node::Bool(true),
            Node::Tuple { start: 0, len: 0 },
        ];
        nodes.extend((0..=255).map(Node::Int));
        Self {
            nodes,
            items: Vec::new(),
            runs: Vec::new(),
            copies: Vec::new(),
            dropped: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        Id(self.nodes.len() as u32 - 1)
    }

    #[inline]
    pub(super) fn add_tuple(&mut self, items: &[Id]) -> Id {
        let start = self.items.len() as u32;
        self.items.extend_from_slice(items);
        self.add(Node::Tuple {
            start,
            len: items.len() as u32,
        })
    }

    /// Keeps the content of a string.
    #[inline]
    pub(super) fn keep(&mut self, id: Id, bytes: &[u8]) {
        if let Node::Text(text) = &mut self.nodes[id.index()] {
            text.copy = self.copies.len() as u32;
            self.copies.extend_from_slice(bytes);
        }
    }

    /// Adds items to a container. Returns `None` unless `id` is one that takes this kind.
    pub(super) fn extend(&mut self, id: Id, items: &[Id], keyed: bool) -> Option<()> {
        let Node::Call(call) = &mut self.nodes[id.index()] else {
            return None;
        };
        if items.is_empty() {
            return Some(());
        }
        let (run, start) = (self.runs.len() as u32, self.items.len() as u32);
        match self.runs.get_mut(call.last_run as usize) {
            Some(last) if last.keyed != keyed => return None,
            Some(last) => last.next = run,
            None => call.first_run = run,
        }
        call.last_run = run;
        self.items.extend_from_slice(items);
        self.runs.push(Run {
            items: start..self.items.len() as u32,
            keyed,
            next: ABSENT,
        });
        Some(())
    }

    pub(super) fn call_mut(&mut self, id: Id) -> Option<&mut Call> {
        let Node::Call(call) = &mut self.nodes[id.index()] else {
            return None;
        };
        Some(call)
    }

    pub(crate) fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub(crate) fn byte_len(&self) -> u64 {
        let Self {
            nodes,
            items,
            runs,
            copies,
            dropped,
        } = self;
        let ids = size_of_val(&items[..]) + size_of_val(&dropped[..]);
        (size_of_val(&nodes[..]) + ids + size_of_val(&runs[..]) + copies.len()) as u64
    }

    #[inline]
    pub(crate) fn node(&self, id: Id) -> Node {
        self.nodes[id.index()]
    }

    #[inline]
    pub(crate) fn count(&self, id: Id) -> Option<u64> {
        let Node::Int(value) = self.node(id) else {
            return None;
        };
        u64::try_from(value).ok()
    }

    /// The content of a string that is short or is a key.
    #[inline]
    pub(crate) fn text(&self, id: Id) -> Option<&[u8]> {
        let Node::Text(text) = self.node(id) else {
            return None;
        };
        (text.copy != ABSENT).then(|| &self.copies[text.copy as usize..][..text.len as usize])
    }

    #[inline]
    pub(crate) fn tuple(&self, id: Id) -> Option<&[Id]> {
        let Node::Tuple { start, len } = self.node(id) else {
            return None;
        };
        Some(&self.items[start as usize..][..len as usize])
    }

    #[inline]
    pub(crate) fn call(&self, id: Id) -> Option<Call> {
        let Node::Call(call) = self.node(id) else {
            return None;
        };
        Some(call)
    }

    pub(crate) fn is(&self, id: Id, made: Made) -> bool {
        self.call(id).is_some_and(|call| call.made == made)
    }

    #[inline]
    pub(crate) fn arguments(&self, call: Call) -> &[Id] {
        self.tuple(call.arguments).unwrap_or_default()
    }

    /// The module and name of a class or function.
    #[inline]
    pub(crate) fn global(&self, id: Id) -> Option<(&[u8], &[u8])> {
        self.global_by_name(id).or_else(|| self.class_by_value(id))
    }

    #[inline]
    pub(super) fn global_by_name(&self, id: Id) -> Option<(&[u8], &[u8])> {
        let Node::Global { module, name } = self.node(id) else {
            return None;
        };
        Some((self.text(module)?, self.text(name)?))
    }

    /// What was appended to a list, a set or an object.
    pub(crate) fn appended(&self, id: Id) -> impl Iterator<Item = Id> {
        self.runs_of(id, false).flatten().copied()
    }

    /// The keys and values that were set in a dict or an object.
    pub(crate) fn entries(&self, id: Id) -> impl Iterator<Item = (Id, Id)> {
        self.runs_of(id, true)
            .flat_map(|items| items.as_chunks().0)
            .map(|&[key, value]| (key, value))
    }

    /// The values of these keys in the attributes of a small object, or `None` for each it lacks.
    pub(crate) fn fields<const N: usize>(&self, dict: Id, names: [&str; N]) -> [Id; N] {
        /// Bounds the search that one shared dict can cause.
        const MAX_FIELDS: usize = 32;
        let mut values = [Id::NONE; N];
        for (key, value) in self.entries(dict).take(MAX_FIELDS) {
            let key = self.text(key);
            if let Some(at) = names.iter().position(|name| key == Some(name.as_bytes())) {
                values[at] = value;
            }
        }
        values
    }

    fn runs_of(&self, id: Id, keyed: bool) -> impl Iterator<Item = &[Id]> {
        let first = self
            .call(id)
            .and_then(|call| self.runs.get(call.first_run as usize));
        let first = first.filter(|run| run.keyed == keyed);
        std::iter::successors(first, |run| self.runs.get(run.next as usize))
            .map(|run| &self.items[run.items.start as usize..run.items.end as usize])
    }
}
