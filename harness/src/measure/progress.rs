//! A bar with the time left on a terminal, and plain lines anywhere else.

use std::collections::HashSet;
use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::text;

const STEPS: u64 = 10_000;
/// Without a terminal, a line says where the run is this often.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

/// Whoever waits for a run.
pub(super) trait Observer {
    /// Says what begins now. The work that is left whatever the budget will take `owed` seconds.
    fn announce(&mut self, activity: &str, owed: f64);

    /// Shows `message`, unless it has been shown before.
    fn say(&mut self, message: String);
}

/// The bar redraws only between rounds.
#[derive(Debug)]
pub(super) struct Progress {
    bar: Option<ProgressBar>,
    start: Instant,
    deadline: Option<Instant>,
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
            last_line: None,
            said: HashSet::new(),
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

impl Observer for Progress {
    fn announce(&mut self, label: &str, owed: f64) {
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

    fn say(&mut self, message: String) {
        if !self.said.contains(&message) {
            self.line(&message);
            self.said.insert(message);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
