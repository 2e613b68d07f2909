//! What `--dry-run` prints.

use crate::plan::{Capacity, Plan};
use crate::stats::{LEAST_ROUNDS, Rule};
use crate::text::{self, Table, rough_time};

pub fn render(plan: &Plan, capacity: Capacity, keep: bool) -> String {
    let settings = &plan.settings;
    let timed = (settings.runs).unwrap_or(Rule::default().least_rounds() as u32);
    let mut cells = String::new();
    let mut datasets = Table::new([
        "Dataset", "Size", "Tensors", "Cells", "Memory", "Disk", "Time",
    ]);
    let (mut running, mut seconds, mut memory, mut disk, mut kept) = (0, 0.0, 0, 0, 0);
    for dataset in plan.datasets.iter().filter(|it| !it.races.is_empty()) {
        let mut table = Table::new(["Task", "Contender", "Will not run"]);
        let mut open = 0;
        for (race, cell) in dataset.reads() {
            let obstacle = dataset.obstacle(race, cell, capacity);
            let why = obstacle.and_then(|it| Some(format!("{}: {it}", it.status()?)));
            open += usize::from(why.is_none());
            table.row([
                race.task.label(),
                cell.contender.label(),
                why.unwrap_or_default(),
            ]);
        }
        table.drop_if_empty("Will not run");
        cells += &format!("{}{table}\n", text::paragraph(&dataset.key.label(), ""));

        let mut own_disk = dataset.scratch_bytes();
        if !keep {
            let wave = dataset.files_that_fit(capacity) as u64 * dataset.file_bytes();
            own_disk = own_disk.min(dataset.spool_bytes() + wave);
        }
        let own_memory =
            dataset.most_memory_bytes() + u64::from(capacity.disk_is_memory) * own_disk;
        let rounds = f64::from(settings.warmup + timed);
        let own_seconds =
            f64::from(open > 0) * (dataset.setup_seconds() + dataset.round_seconds() * rounds);
        datasets.row([
            dataset.key.label(),
            text::bytes(dataset.bytes),
            dataset.tensor_count.to_string(),
            dataset.reads().count().to_string(),
            text::bytes(own_memory),
            text::bytes(own_disk),
            rough_time(own_seconds),
        ]);
        (running, seconds) = (running + open, seconds + own_seconds);
        (memory, disk) = (memory.max(own_memory), disk.max(kept + own_disk));
        kept += u64::from(keep) * (own_disk - dataset.spool_bytes());
    }
    let of = |free: Option<u64>| {
        free.map_or(String::new(), |it| {
            format!(", of {} available", text::bytes(it))
        })
    };
    let (more, budget) = match settings.time_limit() {
        Some(limit) => (
            " for a first verdict, and more where needed",
            format!(
                "Budget: {} in all, which only the first {LEAST_ROUNDS} rounds may overrun\n",
                rough_time(limit.as_secs_f64())
            ),
        ),
        None => ("", String::new()),
    };
    format!(
        "{cells}{datasets}\n\
         Cells:  {}, of which {running} can run here\n\
         Rounds: {} warm-up and {timed} timed{more}\n\
         Memory: {}{}\n\
         Disk:   up to {}{}\n\
         Time:   about {} for {timed} timed rounds, on two cores and a fast SSD\n{budget}",
        plan.reads().count(),
        settings.warmup,
        text::bytes(memory),
        of(capacity.memory),
        text::bytes(disk),
        of(capacity.disk),
        rough_time(seconds),
    )
}
