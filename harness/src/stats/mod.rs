//! Intervals, verdicts and stopping rules, as pure functions.

mod growth;
mod interval;
mod rule;
#[cfg(test)]
mod simulations;
mod stopping;
mod times;
mod trial;

pub use growth::{file_grew, memory_grew};
pub use interval::{Interval, median_interval};
pub use rule::{Comparison, Rule};
pub use stopping::{LEAST_ROUNDS, Need, OpenCell, Policy};
pub use times::Times;
pub use trial::{Trial, judge_trial};

/// The middle value, or the mean of the two middle ones. `None` if there are no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn median_of_odd_even_and_empty() {
        assert_eq!(median([9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median([9.0, 1.0, 2.0, 3.0]), Some(2.5));
        assert_eq!(median([]), None);
    }
}
