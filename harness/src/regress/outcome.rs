//! What a race found out about one cell.

use crate::stats::{self, Ratio, Verdict};

/// One sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Figures {
    pub time_ns: u64,
    pub peak_memory_bytes: Option<u64>,
    /// Only in a cell that times the write.
    pub file_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Pair {
    pub base: Figures,
    pub new: Figures,
}

/// Why a cell took no more rounds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    Judged(Verdict),
    #[default]
    OutOfTime,
    /// Something that is not the new build's fault ended it early.
    Cut(String),
    /// The base cannot run it.
    New(String),
    /// Neither side can.
    Unsupported(String),
    /// The new build erred, or cannot do what the base can.
    Failed(String),
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub pairs: Vec<Pair>,
    pub ending: Ending,
}

/// A median that grew by more than is allowed.
pub struct Growth {
    pub what: &'static str,
    pub base: u64,
    pub new: u64,
}

impl Outcome {
    pub fn log_ratios(&self) -> Vec<f64> {
        let log = |pair: &Pair| (pair.new.time_ns as f64 / pair.base.time_ns as f64).ln();
        self.pairs.iter().map(log).collect()
    }

    /// New time over base time.
    pub fn ratio(&self) -> Option<Ratio> {
        Ratio::from_logs(&self.log_ratios())
    }

    /// The base's median of a figure, and the new build's.
    pub fn medians(&self, figure: impl Fn(&Figures) -> Option<u64>) -> Option<(u64, u64)> {
        let median = |side: fn(&Pair) -> &Figures| {
            let values = self.pairs.iter().filter_map(|pair| figure(side(pair)));
            stats::median(values.map(|value| value as f64)).map(|median| median as u64)
        };
        median(|pair| &pair.base).zip(median(|pair| &pair.new))
    }

    pub fn growth(&self) -> Vec<Growth> {
        let check = |what, medians: Option<(u64, u64)>, grew: fn(u64, u64) -> bool| {
            let (base, new) = medians?;
            grew(base, new).then_some(Growth { what, base, new })
        };
        let file = check("file", self.medians(|it| it.file_bytes), stats::file_grew);
        let peaks = self.medians(|it| it.peak_memory_bytes);
        let memory = check("peak memory", peaks, stats::memory_grew);
        file.into_iter().chain(memory).collect()
    }

    /// Time and growth together. `None` for a cell that was not compared. A failure is the
    /// worst of regressions.
    pub fn verdict(&self) -> Option<Verdict> {
        match self.ending {
            Ending::New(_) | Ending::Unsupported(_) => None,
            Ending::Failed(_) => Some(Verdict::Regressed),
            _ if !self.growth().is_empty() => Some(Verdict::Regressed),
            Ending::Judged(verdict) => Some(verdict),
            Ending::OutOfTime | Ending::Cut(_) => Some(Verdict::Inconclusive),
        }
    }
}

/// The verdict on a whole race. One that compared nothing has cleared nothing.
pub fn overall<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Verdict {
    let verdicts: Vec<Verdict> = outcomes.into_iter().filter_map(Outcome::verdict).collect();
    if verdicts.contains(&Verdict::Regressed) {
        Verdict::Regressed
    } else if verdicts.is_empty() || verdicts.contains(&Verdict::Inconclusive) {
        Verdict::Inconclusive
    } else {
        Verdict::Cleared
    }
}
