//! Runs a pickle's instructions.

mod joblib;
mod literals;
mod memo;

use std::ops::Range;

use super::cursor::{Cursor, Source};
use super::heap::{Call, Encoding, Heap, Id, Made, Node};
use super::opcode::*;
use crate::fault::{Fault, Outcome};
use crate::limits::{Limit, Limits};
pub(crate) use joblib::ARRAY_WRAPPER;

/// Instructions between two checks of the memory in use.
const CHECK_INTERVAL: usize = 1024;

pub(crate) struct Pickle {
    pub(crate) heap: Heap,
    pub(crate) root: Id,
    /// Just past the last instruction.
    pub(crate) end: u64,
}

/// Loads the pickle at the start of `range`.
pub(crate) fn load(
    source: &mut impl Source,
    range: Range<u64>,
    limits: &Limits,
) -> Outcome<Pickle> {
    let mut machine = Machine {
        start: range.start,
        cursor: Cursor {
            source,
            rest: range,
        },
        limits,
        heap: Heap::new(),
        stack: Vec::new(),
        marks: Vec::new(),
        memo: Vec::new(),
        outer_memo: None,
    };
    loop {
        for _ in 0..CHECK_INTERVAL {
            let opcode = machine.cursor.unsigned::<1>()? as u8;
            if opcode == STOP {
                if let Some(memo) = machine.outer_memo.take() {
                    machine.memo = memo;
                    continue;
                }
                machine.check_memory(0)?;
                let root = machine.pop()?;
                machine.drop_from(0);
                return Ok(Pickle {
                    heap: machine.heap,
                    root,
                    end: machine.cursor.rest.start,
                });
            }
            machine.step(opcode)?;
        }
        machine.check_memory(0)?;
    }
}

struct Machine<'a, S> {
    start: u64,
    cursor: Cursor<'a, S>,
    limits: &'a Limits,
    heap: Heap,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: Vec<Option<Id>>,
    /// Set aside while a pickle that joblib put inside this one runs.
    outer_memo: Option<Vec<Option<Id>>>,
}

impl<S: Source> Machine<'_, S> {
    #[inline(always)]
    fn step(&mut self, opcode: u8) -> Outcome<()> {
        match opcode {
            PROTO => match self.cursor.unsigned::<1>()? {
                0..=5 => {}
                newer => {
                    return Err(Fault::unsupported(format_args!(
                        "pickle protocol {newer} is unknown"
                    )));
                }
            },
            FRAME => drop(self.cursor.skip(8)?),
            READONLY_BUFFER => {}
            MARK => self.marks.push(self.stack.len()),
            POP if self.marks.last() == Some(&self.stack.len()) => drop(self.marks.pop()),
            POP => self.last(1).map(|start| self.drop_from(start))?,
            POP_MARK => self.marked().map(|start| self.drop_from(start))?,
            MEMOIZE => self.remember(self.memo.len() as u64)?,
            BINPUT => self
                .cursor
                .unsigned::<1>()
                .and_then(|slot| self.remember(slot))?,
            LONG_BINPUT => self
                .cursor
                .unsigned::<4>()
                .and_then(|slot| self.remember(slot))?,
            PUT => self.slot_line().and_then(|slot| self.remember(slot))?,
            APPEND => self.last(1).and_then(|start| self.fill(start, false))?,
            APPENDS | ADDITEMS => self.marked().and_then(|start| self.fill(start, false))?,
            SETITEM => self.last(2).and_then(|start| self.fill(start, true))?,
            SETITEMS => self.marked().and_then(|start| self.fill(start, true))?,
            LIST => self.collect(Made::List)?,
            DICT => self.collect(Made::Dict)?,
            FROZENSET => self.collect(Made::Set)?,
            BUILD => self.build()?,
            _ => self.value(opcode).map(|value| self.stack.push(value))?,
        }
        Ok(())
    }

    /// Runs an instruction that pushes one value.
    #[inline(always)]
    fn value(&mut self, opcode: u8) -> Outcome<Id> {
        let node = match opcode {
            NONE => return Ok(Id::NONE),
            NEWFALSE => return Ok(Id::FALSE),
            NEWTRUE => return Ok(Id::TRUE),
            EMPTY_TUPLE => return Ok(Id::EMPTY_TUPLE),
            BININT1 => return Ok(Id::of_byte(self.cursor.unsigned::<1>()? as u8)),
            DUP => return self.top(),
            BINGET => {
                return self
                    .cursor
                    .unsigned::<1>()
                    .and_then(|slot| self.recall(slot));
            }
            LONG_BINGET => {
                return self
                    .cursor
                    .unsigned::<4>()
                    .and_then(|slot| self.recall(slot));
            }
            GET => return self.slot_line().and_then(|slot| self.recall(slot)),
            TUPLE => return self.marked().map(|start| self.tuple(start)),
            TUPLE1 | TUPLE2 | TUPLE3 => {
                return self
                    .last(usize::from(opcode - TUPLE1) + 1)
                    .map(|start| self.tuple(start));
            }
            SHORT_BINUNICODE => return self.counted_text::<1>(Encoding::Utf8),
            BINUNICODE => return self.counted_text::<4>(Encoding::Utf8),
            BINUNICODE8 => return self.counted_text::<8>(Encoding::Utf8),
            SHORT_BINBYTES => return self.counted_text::<1>(Encoding::Bytes),
            BINBYTES => return self.counted_text::<4>(Encoding::Bytes),
            BINBYTES8 | BYTEARRAY8 => return self.counted_text::<8>(Encoding::Bytes),
            SHORT_BINSTRING => return self.counted_text::<1>(Encoding::Python2),
            BINSTRING => return self.counted_text::<4>(Encoding::Python2),
            UNICODE => return self.line_text(0),
            STRING => return self.line_text(1),
            BININT2 => Node::Int(self.cursor.unsigned::<2>()? as i64),
            BININT => Node::Int((self.cursor.unsigned::<4>()? as i32).into()),
            LONG1 => self.long::<1>()?,
            LONG4 => self.long::<4>()?,
            INT | LONG => match self.cursor.number_line()? {
                "00" => return Ok(Id::FALSE),
                "01" => return Ok(Id::TRUE),
                digits => digits.parse().map_or(Node::Opaque, Node::Int),
            },
            BINFLOAT => Node::Float(f64::from_bits(self.cursor.unsigned::<8>()?.swap_bytes())),
            FLOAT => self
                .cursor
                .number_line()?
                .parse()
                .map_or(Node::Opaque, Node::Float),
            EMPTY_DICT => container(Made::Dict),
            EMPTY_LIST => container(Made::List),
            EMPTY_SET => container(Made::Set),
            GLOBAL => Node::Global {
                module: self.line_text(0)?,
                name: self.line_text(0)?,
            },
            STACK_GLOBAL => Node::Global {
                name: self.pop()?,
                module: self.pop()?,
            },
            REDUCE => self.call(Made::ByCall)?,
            NEWOBJ => self.call(Made::ByNew)?,
            NEWOBJ_EX => {
                // Keyword arguments may hold tensors too, so they stay reachable.
                let arguments = self.last(2).map(|start| self.tuple(start))?;
                Node::Call(Call::new(Made::ByCall, self.pop()?, arguments))
            }
            INST | OBJ => {
                let arguments = self.marked().map(|start| self.tuple(start))?;
                if opcode == INST {
                    self.cursor.line().and(self.cursor.line())?;
                }
                Node::Call(Call::new(Made::ByCall, Id::NONE, arguments))
            }
            BINPERSID => Node::Persistent(self.pop()?),
            PERSID => Node::Persistent(self.line_text(0)?),
            NEXT_BUFFER => Node::OutOfBand,
            EXT1 | EXT2 | EXT4 => self
                .cursor
                .skip(1 << (opcode - EXT1))
                .map(|_| Node::Opaque)?,
            _ => return Err(self.damaged(format_args!("{opcode:#04x} is not an instruction"))),
        };
        Ok(self.heap.add(node))
    }

    /// Where the top `count` values of the stack start.
    #[inline]
    fn last(&self, count: usize) -> Outcome<usize> {
        let floor = self.marks.last().copied().unwrap_or(0);
        let start = self
            .stack
            .len()
            .checked_sub(count)
            .filter(|&start| start >= floor);
        start.ok_or_else(|| self.damaged("an instruction lacks its operands"))
    }

    /// Where the values since the latest mark start. The mark is used up.
    fn marked(&mut self) -> Outcome<usize> {
        self.marks
            .pop()
            .ok_or_else(|| self.damaged("an instruction lacks its mark"))
    }

    #[inline]
    fn top(&self) -> Outcome<Id> {
        Ok(self.stack[self.last(1)?])
    }

    #[inline]
    fn pop(&mut self) -> Outcome<Id> {
        let top = self.top()?;
        self.stack.pop();
        Ok(top)
    }

    fn drop_from(&mut self, start: usize) {
        self.heap.dropped.extend(self.stack.drain(start..));
    }

    #[inline]
    fn tuple(&mut self, start: usize) -> Id {
        let tuple = self.heap.add_tuple(&self.stack[start..]);
        self.stack.truncate(start);
        tuple
    }

    #[inline]
    fn call(&mut self, made: Made) -> Outcome<Node> {
        let arguments = self.pop()?;
        Ok(Node::Call(Call::new(made, self.pop()?, arguments)))
    }

    fn build(&mut self) -> Outcome<()> {
        let (state, object) = (self.pop()?, self.top()?);
        let Some(call) = self.heap.call_mut(object) else {
            return Err(self.damaged("state is set on a plain value"));
        };
        let (earlier, class) = (std::mem::replace(&mut call.state, state), call.callee);
        if earlier != Id::NONE {
            self.heap.dropped.push(earlier);
        }
        match self.heap.global(class) {
            Some((_, ARRAY_WRAPPER)) => self.joblib_array(object, state),
            _ => Ok(()),
        }
    }

    /// Makes a container of the values since the latest mark.
    fn collect(&mut self, made: Made) -> Outcome<()> {
        let start = self.marked()?;
        self.stack.insert(start, self.heap.add(container(made)));
        self.fill(start + 1, made == Made::Dict)
    }

    /// Moves the values from `start` on into the container just below them.
    fn fill(&mut self, start: usize, keyed: bool) -> Outcome<()> {
        if keyed {
            for at in (start..self.stack.len()).step_by(2) {
                self.keep_text(self.stack[at])?;
            }
        }
        let (below, items) = self.stack.split_at(start);
        let target = below
            .last()
            .filter(|_| !keyed || items.len().is_multiple_of(2));
        if target
            .and_then(|&target| self.heap.extend(target, items, keyed))
            .is_none()
        {
            return Err(self.damaged("items do not fit their container"));
        }
        self.stack.truncate(start);
        Ok(())
    }

    /// One byte of pickle can make a whole node, so the limit is on the header as it is held.
    fn check_memory(&self, more: u64) -> Outcome<()> {
        let own = size_of_val(&self.stack[..])
            + size_of_val(&self.marks[..])
            + size_of_val(&self.memo[..]);
        let used = (self.heap.byte_len() + own as u64).saturating_add(more);
        self.limits.check(Limit::HeaderBytes, used)?;
        if used > Heap::MAX_BYTES {
            return Err(Fault::unsupported(
                "the pickle's objects take more than 3 GiB",
            ));
        }
        Ok(())
    }

    #[cold]
    fn damaged(&self, problem: impl std::fmt::Display) -> Fault {
        let at = self.cursor.rest.start - self.start;
        Fault::malformed(format_args!(
            "the pickle is damaged before its byte {at}: {problem}"
        ))
    }
}

fn container(made: Made) -> Node {
    Node::Call(Call::new(made, Id::NONE, Id::EMPTY_TUPLE))
}
