//! Fills targets whose chunks were not looked up when the model was opened.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Engine, Memo, PartId, Target};
use crate::Result;
use crate::catalog::{Builder, Ranges, UnlistedChunks};
use crate::source::path_below;

impl Engine<'_> {
    /// Makes a model of just the chunks that are wanted, reads from that, and empties the targets.
    pub(super) fn fill_unlisted(self, targets: &mut [Target]) -> Result<()> {
        let mut wanted = BTreeMap::<PartId, (&dyn UnlistedChunks, Vec<Ranges>)>::new();
        for target in targets.iter().filter(|it| !it.out.is_empty()) {
            if let Some(chunks) = self.component(target.part).unlisted_chunks() {
                let (_, boxes) = wanted.entry(target.part).or_insert((chunks, Vec::new()));
                boxes.push(self.region(target).into_owned().ranges);
            }
        }
        let Some((first, _)) = wanted.values().next() else {
            return Ok(());
        };
        let mut found = Builder::new(first.limits());
        found.files = self.files.for_one_read(self.options.progress.clone());
        let files = wanted.values().flat_map(|(chunks, boxes)| {
            let (folder, names) = chunks.files(boxes);
            names
                .into_iter()
                .filter_map(|name| path_below(folder, &name).ok())
        });
        found.files.prefetch_paths(files);
        let looked_up = wanted.iter().try_for_each(|(&part, (chunks, boxes))| {
            let added = chunks.look_up(self.name(part), boxes, &mut found);
            added.map_err(|fault| self.locate(part, fault))
        });
        found.files.finish_opening().and(looked_up)?;

        let parts = Vec::from_iter(wanted.into_keys());
        let moved = targets.iter_mut().filter_map(|target| {
            Some(Target {
                part: PartId {
                    object: parts.binary_search(&target.part).ok()? as u32,
                    component: 0,
                },
                selection: target.selection,
                out: std::mem::take(&mut target.out),
            })
        });
        let is_cast = |part: &&PartId| self.cast(**part).is_some();
        if let Some(&part) = parts.iter().find(is_cast) {
            found.catalog.cast(self.component(part).dtype);
        }
        let files = &Arc::new(found.files);
        let engine = Engine {
            catalog: &found.catalog,
            files,
            memo: &Memo::default(),
            partial_crcs: None,
            ..self
        };
        engine.fill(&mut Vec::from_iter(moved))?;
        // The chunks were opened one after another, while the store may have been written to.
        files.check_unchanged()
    }
}
