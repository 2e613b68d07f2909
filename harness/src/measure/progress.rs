//! A bar with the time left on a terminal, and plain lines anywhere else.

use std::collections::HashSet;
use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::model::CellKey;
use crate::text;

const STEPS: u64 = 10_000;
/// The estimates count as this many seconds of experience, so that the time left starts steady.
const PRIOR_SECONDS: f64 = 2.0;
/// Without a terminal, a line says where the run is this often.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

/// Work is counted in estimated seconds, and the pace turns those into real ones. The bar redraws
/// only between rounds.
#[derive(Debug)]
pub(super) struct Progress {
    bar: Option<ProgressBar>,
    start: Instant,
    deadline: Option<Instant>,
    /// The work that is done, and what it took.
    estimated: f64,
    taken: f64,
    /// The work that is left whatever the budget: in this wave, and after it.
    owed: f64,
    owed_later: f64,
    last_line: Option<Instant>,
    said: HashSet<String>,
}

impl Progress {
    pub fn new(deadline: Option<Instant>) -> Self {
        let style = ProgressStyle::with_template("{bar:24} {percent:>3}%  {prefix}  {wide_msg}");
        let bar = ProgressBar::new(STEPS).with_style(style.expect("the template is valid"));
        Self {
            bar: (stderr().is_terminal() && !bar.is_hidden()).then_some(bar),
            start: Instant::now(),
            deadline,
            estimated: 0.0,
            taken: 0.0,
            owed: 0.0,
            owed_later: 0.0,
            last_line: None,
            said: HashSet::new(),
        }
    }

    pub fn expect(&mut self, seconds: f64) {
        self.owed = seconds;
    }

    pub fn expect_later(&mut self, seconds: f64) {
        self.owed_later = seconds;
    }

    /// Notes that work which was `estimated` at so many seconds is done.
    pub fn learn(&mut self, estimated: f64, taken: Duration) {
        self.estimated += estimated;
        self.taken += taken.as_secs_f64();
        self.owed = (self.owed - estimated).max(0.0);
    }

    /// Real seconds for each estimated one.
    pub fn pace(&self) -> f64 {
        (self.taken + PRIOR_SECONDS) / (self.estimated + PRIOR_SECONDS)
    }

    /// Announces a round of the race that `cell` is in.
    pub fn round(&mut self, cell: &CellKey, round: u32, cells: usize) {
        let (dataset, task) = (cell.dataset.label(), cell.task.label());
        self.announce(&format!("{dataset}: {task}, round {round}, {cells} open"));
    }

    pub fn announce(&mut self, label: &str) {
        let owed = (self.owed + self.owed_later) * self.pace();
        let budget = (self.deadline).map(|end| end.saturating_duration_since(Instant::now()));
        let (left, words) = match budget.map(|it| it.as_secs_f64()).filter(|&it| it > owed) {
            Some(budget) => (budget, format!("at most {} left", text::rough_time(budget))),
            None => (owed, format!("about {} left", text::rough_time(owed))),
        };
        let spent = self.start.elapsed().as_secs_f64();
        let share = spent / (spent + left).max(f64::MIN_POSITIVE);
        if let Some(bar) = &self.bar {
            bar.set_position((share * STEPS as f64) as u64);
            bar.set_prefix(words);
            bar.set_message(text::visible(label).into_owned());
            bar.force_draw();
        } else if self
            .last_line
            .is_none_or(|last| last.elapsed() >= LINE_INTERVAL)
        {
            self.last_line = Some(Instant::now());
            self.line(&format!("[{:>3.0}%, {words}] {label}", 100.0 * share));
        }
    }

    /// Prints `message`, unless it has been printed before.
    pub fn say(&mut self, message: String) {
        if !self.said.contains(&message) {
            self.line(&message);
            self.said.insert(message);
        }
    }

    fn line(&self, message: &str) {
        match &self.bar {
            Some(bar) => bar.println(text::visible(message)),
            // A closed pipe is no reason to lose an hour of measuring.
            None => drop(writeln!(stderr(), "{}", text::visible(message))),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pace_follows_what_the_first_rounds_took() {
        let mut progress = Progress::new(None);
        assert_eq!(progress.pace(), 1.0);
        progress.learn(8.0, Duration::from_secs(28));
        assert_eq!(progress.pace(), 3.0);
    }
}
