//! What `--dry-run` prints.

use std::collections::BTreeSet;
use std::path::Path;

use crate::plan::Plan;
use crate::plan::estimate::Room;
use crate::runner::{rough_time, wave_size};
use crate::text::{self, Table};

pub fn render(plan: &Plan, scratch: &Path, keep: bool) -> String {
    let room = Room::under(&std::path::absolute(scratch).unwrap_or_default());
    let mut cells = Table::new(["Dataset", "Task", "Contender", "Will not run"]);
    let mut datasets = Table::new([
        "Dataset", "Size", "Tensors", "Cells", "Memory", "Disk", "Time",
    ]);
    let (mut running, mut seconds, mut memory, mut disk, mut kept) = (0, 0.0, 0, 0, 0);
    for dataset in plan
        .datasets
        .iter()
        .filter(|dataset| !dataset.cells.is_empty())
    {
        let label = dataset.key.dataset_label();
        let mut open = Vec::new();
        for cell in &dataset.cells {
            let obstacle = plan.obstacle(dataset, cell, room);
            let status = obstacle
                .as_ref()
                .and_then(|miss| Some(format!("{}: {miss}", miss.status()?)));
            open.extend(obstacle.is_none().then_some(cell));
            let key = &cell.key;
            cells.row([
                label.clone(),
                key.task_label(),
                key.contender_label(),
                status.unwrap_or_default(),
            ]);
        }
        let stores = open
            .iter()
            .map(|cell| &cell.write)
            .collect::<BTreeSet<_>>()
            .len();
        let free = room.disk.map(|free| free.saturating_sub(dataset.bytes));
        let at_once = if keep {
            stores
        } else {
            wave_size(stores, dataset.store_bytes(), free)
        };
        let own_disk = dataset.bytes + at_once as u64 * dataset.store_bytes();
        let own_memory = dataset
            .cells
            .iter()
            .map(|cell| dataset.memory_bytes(cell))
            .max()
            .unwrap_or(0);
        let own_seconds = plan.seconds(dataset, &open);
        datasets.row([
            label,
            text::bytes(dataset.bytes),
            dataset.tensor_count.to_string(),
            dataset.cells.len().to_string(),
            text::bytes(own_memory),
            text::bytes(own_disk),
            rough_time(own_seconds),
        ]);
        (running, seconds) = (running + open.len(), seconds + own_seconds);
        (memory, disk) = (memory.max(own_memory), disk.max(kept + own_disk));
        kept += if keep { own_disk - dataset.bytes } else { 0 };
    }
    let of = |free: Option<u64>| {
        free.map(|free| format!(", of {} available", text::bytes(free)))
            .unwrap_or_default()
    };
    let settings = plan.settings;
    format!(
        "{cells}\n{datasets}\n\
         Cells:  {}, of which {running} can run here\n\
         Rounds: {} warm-up and {} timed\n\
         Memory: {}{}\n\
         Disk:   up to {}{}\n\
         Time:   about {} on two cores and a fast SSD\n",
        plan.cells().count(),
        settings.warmup,
        settings.runs,
        text::bytes(memory),
        of(room.memory),
        text::bytes(disk),
        of(room.disk),
        rough_time(seconds),
    )
}
