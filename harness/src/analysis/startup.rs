//! How much of a start-up any loader could save.

use std::fmt;

use serde::Serialize;

use crate::model::Sample;
use crate::text;

/// Below this share of the wait, no loader is worth a change.
const WORTHWHILE: f64 = 0.2;

/// One cold start-up with stock transformers.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Startup {
    pub seconds: f64,
    pub import_seconds: f64,
    /// Of the load and the first pass together, since a mapped model is read during both.
    pub most_read_share: f64,
}

impl Startup {
    pub fn of(sample: &Sample) -> Option<Self> {
        let (total, imports) = (sample.counted_ns()? as f64, sample.open_ns? as f64);
        Some(Self {
            seconds: total / 1e9,
            import_seconds: imports / 1e9,
            most_read_share: 1.0 - imports / total,
        })
    }
}

impl fmt::Display for Startup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [total, imports] = [self.seconds, self.import_seconds].map(text::seconds);
        let advice = match self.most_read_share < WORTHWHILE {
            true => "so no loader can shorten that wait by much",
            false => "and `ztensor.prefetch(path)` before the imports lets the two overlap",
        };
        write!(
            f,
            "One cold start-up with transformers took {total} until its first forward pass had \
             ended, of which imports took {imports}. The read is at most {:.0}% of it, {advice}.",
            100.0 * self.most_read_share
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Cache, Scenario, Task};

    #[test]
    fn a_loader_is_called_for_only_where_imports_are_not_most_of_the_wait() {
        let said = |imports_ms: u64| {
            let mut sample = Sample::default();
            sample.cell.task = Task::read(Scenario::Startup, Cache::Cold);
            (sample.total_ns, sample.open_ns) = (Some(2_500_000_000), Some(imports_ms * 1_000_000));
            Startup::of(&sample).unwrap().to_string()
        };
        assert!(said(2250).contains("at most 10% of it, so no loader"));
        assert!(said(625).contains("at most 75% of it, and `ztensor.prefetch"));
    }
}
