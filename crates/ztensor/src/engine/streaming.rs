//! Runs one load whose results go somewhere else than the host's memory.

use super::check::needs_hashing;
use super::memory::{Memory, Visit};
use super::placement::Wanted;
use super::{Engine, PartId, Target};
use crate::Result;
use crate::catalog::{Arrangement, Fixups};

/// How much is put together on the host at a time. A larger tensor is put together by itself.
const MAX_ASSEMBLED: u64 = 256 << 20;

impl Engine<'_> {
    /// Hands the bytes of dense tensors and slices to `visit`, from many threads and in any order.
    pub(crate) fn stream_out(self, wanted: &[Wanted], visit: &Visit) -> Result<()> {
        let part = |wanted: &Wanted| PartId {
            object: wanted.object,
            component: 0,
        };
        let len = |it: &Wanted| {
            it.region
                .map_or(self.component(part(it)).size, |it| it.byte_len())
        };
        let (in_runs, mut assembled): (Vec<_>, Vec<_>) =
            (0..wanted.len()).partition(|&it| self.arrives_in_runs(part(&wanted[it]), &wanted[it]));
        let targets = in_runs.into_iter().map(|result| Target {
            part: part(&wanted[result]),
            selection: wanted[result].region.into(),
            out: Memory::Elsewhere {
                visit: &visit,
                result: result as u32,
                start: 0,
                len: len(&wanted[result]),
            },
        });
        let mut targets = Vec::from_iter(targets);
        assembled.sort_by_key(|&it| wanted[it].object);
        self.checking_crcs(|engine| {
            engine.fill(&mut targets)?;
            let mut rest = &assembled[..];
            while !rest.is_empty() {
                let totals = rest.iter().scan(0u64, |total, &it| {
                    *total = total.saturating_add(len(&wanted[it]));
                    Some(*total)
                });
                let count = totals.take_while(|&it| it <= MAX_ASSEMBLED).count().max(1);
                let group = rest.split_off(..count).unwrap_or_default();
                let (arena, starts) = engine.load(group.iter().map(|&it| wanted[it]))?;
                for (&result, start) in group.iter().zip(starts) {
                    visit(
                        result,
                        0,
                        &arena[start as usize..][..len(&wanted[result]) as usize],
                    )?;
                }
            }
            Ok(())
        })
    }

    /// Whether each stretch of its stored bytes gives one finished stretch of the result.
    fn arrives_in_runs(self, part: PartId, wanted: &Wanted) -> bool {
        let component = self.component(part);
        let is_in_order = component.recipe().is_none_or(|recipe| {
            matches!(recipe.arrangement, Arrangement::RowMajor)
                && recipe.fixups == Fixups::default()
        });
        is_in_order
            && !needs_hashing(component)
            && wanted.region.is_none_or(|it| it.run_start().is_some())
    }
}
