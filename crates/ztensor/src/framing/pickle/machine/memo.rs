//! The memo, through which a pickle refers to an object again.

use super::Machine;
use crate::fault::Outcome;
use crate::framing::pickle::{Id, Source};
use crate::limits::Limit;

/// Python numbers memo entries in order, though `pickletools.optimize` once left gaps.
const MEMO_SLACK: u64 = 1 << 16;

impl<S: Source> Machine<'_, S> {
    #[inline]
    pub(super) fn remember(&mut self, slot: u64) -> Outcome<()> {
        let top = Some(self.top()?);
        if let Some(used) = self.memo.get_mut(slot as usize) {
            *used = top;
            return Ok(());
        }
        self.limits
            .check(Limit::PickleMemo, slot.saturating_add(1))?;
        if slot > self.memo.len() as u64 {
            if slot > self.cursor.rest.start - self.start + MEMO_SLACK {
                return Err(self.damaged(format_args!("memo entry {slot} is far out of order")));
            }
            self.memo.resize(slot as usize, None);
        }
        self.memo.push(top);
        Ok(())
    }

    #[inline]
    pub(super) fn recall(&self, slot: u64) -> Outcome<Id> {
        let found = self.memo.get(slot as usize).copied().flatten();
        found.ok_or_else(|| self.damaged(format_args!("memo entry {slot} was never set")))
    }

    pub(super) fn slot_line(&mut self) -> Outcome<u64> {
        let slot = self.cursor.number_line()?.parse();
        slot.map_err(|_| self.damaged("a memo entry has no number"))
    }
}
