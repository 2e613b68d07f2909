//! A bar with the time left on a terminal, and plain lines anywhere else.

use std::collections::HashSet;
use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::text;

const STEPS: u64 = 10_000;
/// The estimates count as this many seconds of experience, so that the time left starts steady.
const PRIOR_SECONDS: f64 = 10.0;

/// Work is counted in estimated seconds. The bar redraws only between samples.
#[derive(Debug)]
pub(super) struct Progress {
    bar: Option<ProgressBar>,
    start: Instant,
    total: f64,
    done: f64,
    said: HashSet<String>,
}

impl Progress {
    pub fn new(total: f64) -> Self {
        let style = ProgressStyle::with_template("{bar:24} {percent:>3}%  {prefix}  {wide_msg}");
        let bar = ProgressBar::new(STEPS).with_style(style.expect("the template is valid"));
        Self {
            bar: (stderr().is_terminal() && !bar.is_hidden()).then_some(bar),
            start: Instant::now(),
            total,
            done: 0.0,
            said: HashSet::new(),
        }
    }

    /// Announces a stage that holds several samples.
    pub fn stage(&self, label: &str) {
        match self.bar {
            Some(_) => self.step(label),
            None => self.line(&format!(
                "[{:>3.0}%, {}] {label}",
                100.0 * self.share(),
                self.left()
            )),
        }
    }

    /// Announces one sample.
    pub fn step(&self, label: &str) {
        if let Some(bar) = &self.bar {
            bar.set_position((self.share() * STEPS as f64) as u64);
            bar.set_prefix(self.left());
            bar.set_message(text::visible(label).into_owned());
            bar.force_draw();
        }
    }

    pub fn advance(&mut self, seconds: f64) {
        self.done += seconds;
    }

    /// Corrects the total, once it is known that exactly `seconds` of work are left.
    pub fn set_left(&mut self, seconds: f64) {
        self.total = self.done + seconds;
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

    fn share(&self) -> f64 {
        (self.done / self.total.max(f64::MIN_POSITIVE)).min(1.0)
    }

    fn left(&self) -> String {
        let pace =
            (self.start.elapsed().as_secs_f64() + PRIOR_SECONDS) / (self.done + PRIOR_SECONDS);
        format!("{} left", rough_time((self.total - self.done) * pace))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

/// Such as `40 s`, `12 min` or `1 h 50 min`.
pub fn rough_time(seconds: f64) -> String {
    let seconds = Duration::try_from_secs_f64(seconds.ceil())
        .unwrap_or_default()
        .as_secs();
    match (seconds + 30) / 60 {
        0..2 => format!("{seconds} s"),
        minutes @ 2..60 => format!("{minutes} min"),
        minutes => format!("{} h {} min", minutes / 60, minutes % 60),
    }
}
