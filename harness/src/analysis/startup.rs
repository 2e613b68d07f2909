//! How much of a start-up any loader could save.

use serde::Serialize;

use crate::model::{Cache, Sample, Scenario, Status};

/// One cold start-up with stock transformers, until the end of its first forward pass.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Startup {
    pub seconds: f64,
    pub import_seconds: f64,
    /// The wait for the storage: what the load and the first pass take longer than when warm. A
    /// mapped model is read during both.
    pub read_seconds: f64,
    /// That, and all that the load takes when warm.
    pub most_saved_seconds: f64,
}

impl Startup {
    /// From the last cold start-up among `samples`, and the last warm one.
    pub fn of(samples: &[Sample]) -> Option<Self> {
        let last = |cache| {
            let it = samples.iter().rfind(|it| {
                (it.cell.task.scenario, it.cell.task.cache)
                    == (Some(Scenario::Startup), Some(cache))
            });
            let it = it.filter(|it| it.status == Status::Ok)?;
            Some([it.total_ns?, it.open_ns?, it.read_ns?].map(|ns| ns as f64 / 1e9))
        };
        let [seconds, import_seconds, _] = last(Cache::Cold)?;
        let [warm, warm_imports, warm_load] = last(Cache::Warm)?;
        let read_seconds = (seconds - import_seconds - (warm - warm_imports)).max(0.0);
        Some(Self {
            seconds,
            import_seconds,
            read_seconds,
            most_saved_seconds: (read_seconds + warm_load).min(seconds - import_seconds),
        })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::model::Task;

    /// When warm, it takes 2 s of imports, 0.2 s to load and 0.1 s for the first pass.
    pub fn startup(cold_ms: [u64; 3]) -> Option<Startup> {
        let times = [(Cache::Warm, [2000, 200, 100]), (Cache::Cold, cold_ms)];
        Startup::of(&times.map(|(cache, ms)| {
            let ns = ms.map(|it| it * 1_000_000);
            let mut sample = Sample::default();
            sample.cell.task = Task::read(Scenario::Startup, cache);
            (sample.open_ns, sample.read_ns) = (Some(ns[0]), Some(ns[1]));
            sample.total_ns = Some(ns.iter().sum());
            sample
        }))
    }

    #[test]
    fn the_read_is_what_a_cold_start_adds_after_its_imports() {
        let ms = |cold| {
            let it = startup(cold).unwrap();
            [it.read_seconds, it.most_saved_seconds].map(|it| (it * 1e3).round())
        };
        assert_eq!(ms([2900, 700, 1600]), [2000.0, 2200.0]);
        assert_eq!(ms([2000, 100, 50]), [0.0, 150.0]);
        assert!(Startup::of(&[]).is_none());
    }
}
