//! Fetches the next tensors side by side, for a caller who streams a remote model one by one.

use std::collections::{HashMap, HashSet};

use super::{Engine, PartId, Selection, Target};
use crate::platform::ProcessMutex;
use crate::{Error, Result, platform};

const MAX_HELD: u64 = 256 << 20;
/// Fetching stays within this many times what the caller has taken, which bounds the waste.
const LEAD: u64 = 8;

#[derive(Default)]
pub(super) struct ReadAhead(ProcessMutex<State>);

#[derive(Default)]
struct State {
    held: HashMap<PartId, Vec<u8>>,
    /// Each part is fetched ahead once at most.
    seen: HashSet<PartId>,
    taken: u64,
    /// Whether what is held was checked against its checksums.
    verified: bool,
}

impl Engine<'_> {
    /// All bytes of `part`, if it was fetched ahead or is worth fetching with its followers.
    /// None of those is longer than `max_len`.
    pub(super) fn read_ahead(self, part: PartId, max_len: u64) -> Result<Option<Vec<u8>>> {
        if self.files.link().is_none() {
            return Ok(None);
        }
        let state = &self.memo.read_ahead.0;
        let state = &mut *state.lock();
        if std::mem::replace(&mut state.verified, self.options.verify) != self.options.verify {
            state.held.clear();
        }
        let (size, budget) = (self.component(part).size, state.taken.saturating_mul(LEAD));
        state.taken = state.taken.saturating_add(size);
        if !state.seen.insert(part) || size > max_len {
            return Ok(state.held.remove(&part));
        }
        let held: u64 = state.held.values().map(|it| it.len() as u64).sum();
        let mut room = budget.min(MAX_HELD).saturating_sub(held);
        let mut parts = vec![part];
        for object in part.object as usize + 1..self.catalog.len() {
            let next = PartId {
                object: object as u32,
                component: 0,
            };
            let Some(left) = room.checked_sub(self.component(next).size) else {
                break;
            };
            if self.component(next).size > max_len || !state.seen.insert(next) {
                break;
            }
            room = left;
            parts.push(next);
        }
        let allocate = |&it: &PartId| {
            platform::zeroed_vec(self.component(it).size).map_err(|error| self.locate(it, error))
        };
        let mut buffers: Vec<Vec<u8>> = parts.iter().map(allocate).collect::<Result<_>>()?;
        let targets = parts.iter().zip(&mut buffers).map(|(&part, out)| Target {
            part,
            selection: Selection::From(0),
            out,
        });
        match self.fill(&mut Vec::from_iter(targets)) {
            Ok(()) => state.held.extend(parts.into_iter().zip(buffers)),
            Err(error @ (Error::Io(_) | Error::Changed { .. } | Error::Cancelled)) => {
                return Err(error);
            }
            // Damage may be another tensor's, so each of these is then read by itself.
            Err(_) => {}
        }
        Ok(state.held.remove(&part))
    }
}
