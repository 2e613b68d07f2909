//! Finding a contender's quickest way to do a task, by trying each under the real conditions.

use super::Miss;
use crate::protocol::Contender;
use crate::results::CellKey;
use crate::stats::median;

/// A strategy that takes this many times as long as the best one gets no further trial.
const HOPELESS: f64 = 1.5;

/// The quickest of the strategies that `contender` has for `key`, after up to `passes` trials of
/// each. `trial` gives a time. Trials are checked like samples, and a failure in one stands.
pub fn quickest(
    contender: &Contender,
    key: &CellKey,
    passes: u32,
    mut trial: impl FnMut(&str) -> Result<u64, Miss>,
) -> Result<Option<String>, Miss> {
    let mut field: Vec<(&str, Vec<f64>)> = (contender.strategies_for(key.scenario, key.cache))
        .map(|name| (name, Vec::new()))
        .collect();
    let typical = |times: &[f64]| median(times.iter().copied()).unwrap_or(f64::INFINITY);
    for _ in 0..passes {
        if field.len() < 2 {
            break;
        }
        let mut refusal = None;
        for (name, times) in &mut field {
            match trial(name) {
                Ok(time) => times.push(time as f64),
                Err(miss @ (Miss::Unsupported(_) | Miss::Skipped(_))) => {
                    times.clear();
                    refusal.get_or_insert(miss);
                }
                Err(miss) => return Err(miss),
            }
        }
        field.sort_by(|a, b| typical(&a.1).total_cmp(&typical(&b.1)));
        let best = typical(&field[0].1);
        if let Some(miss) = refusal.filter(|_| best.is_infinite()) {
            return Err(miss);
        }
        field.retain(|(_, times)| times.iter().any(|&time| time < best * HOPELESS));
    }
    Ok(field.first().map(|(name, _)| (*name).to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Strategy;

    fn race(script: &[(&str, Result<u64, Miss>)]) -> Result<Option<String>, Miss> {
        let strategies = ["a", "b", "c"].map(|name| Strategy {
            name: name.into(),
            tasks: vec!["write".into()],
            cache: None,
        });
        let contender = Contender {
            strategies: strategies.into(),
            ..Contender::default()
        };
        let mut script = script.iter();
        let winner = quickest(&contender, &CellKey::default(), 3, |name| {
            let (expected, outcome) = script.next().expect("no further trial is due");
            assert_eq!(name, *expected);
            outcome.clone()
        });
        assert_eq!(script.len(), 0);
        winner
    }

    #[test]
    fn one_lucky_trial_does_not_win_and_the_hopeless_drop_out() {
        let trials = [
            ("a", 90),
            ("b", 100),
            ("c", 900),
            ("a", 130),
            ("b", 100),
            ("b", 100),
            ("a", 130),
        ];
        assert_eq!(
            race(&trials.map(|(name, time)| (name, Ok(time)))),
            Ok(Some("b".into()))
        );
    }

    #[test]
    fn a_refusal_drops_a_strategy_and_a_failure_ends_the_cell() {
        let no = || Err(Miss::Skipped("no direct I/O".into()));
        assert_eq!(
            race(&[("a", no()), ("b", Ok(5)), ("c", no())]),
            Ok(Some("b".into()))
        );
        assert_eq!(
            race(&[("a", no()), ("b", no()), ("c", no())]).err(),
            no().err()
        );
        let wrong = Miss::Failed("wrong bytes".into());
        assert_eq!(race(&[("a", Ok(1)), ("b", Err(wrong.clone()))]), Err(wrong));
    }
}
