//! Racing the strategies of one contender. The first holds the place until another beats it.

use super::{LEAST_ROUNDS, Rule, Times};

/// A strategy that takes this many times as long as the holder gets no second trial.
const HOPELESS: f64 = 1.5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trial {
    Won(usize),
    /// These need another round, the holder among them.
    Open(Vec<usize>),
}

/// Judges the strategies that have these `times`. A challenger need not be `faster`, since a slow
/// ceiling would flatter everyone. Once more rounds cannot be had or would tell nothing, it wins by
/// looking better: by the margin if it has an interval, and otherwise by the tolerance.
pub fn judge_trial(rule: Rule, times: &[&Times], is_last: bool) -> Trial {
    let challengers = (1..times.len()).filter_map(|index| {
        let it = rule.compare(times[index], times[0])?;
        let to_stay = match it.rounds < LEAST_ROUNDS {
            true => HOPELESS.recip(),
            false => 1.0 + rule.margin,
        };
        (it.speedup > to_stay).then_some((index, it))
    });
    let challengers = Vec::from_iter(challengers);
    let best = (challengers.iter()).max_by(|a, b| a.1.speedup.total_cmp(&b.1.speedup));
    match best {
        Some((index, it)) if it.is_faster() || it.is_same() => Trial::Won(*index),
        Some((index, it))
            if is_last && (it.interval.is_some() || it.speedup > 1.0 + rule.tolerance) =>
        {
            Trial::Won(*index)
        }
        Some(_) if !is_last => {
            let open = challengers.iter().map(|(index, _)| *index);
            Trial::Open([0].into_iter().chain(open).collect())
        }
        _ => Trial::Won(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(strategies: &[&[f64]], is_last: bool) -> Trial {
        let times = |values: &&[f64]| {
            let mut times = Times::default();
            (0..)
                .zip(*values)
                .for_each(|(round, &time)| times.add(round, 0, time));
            times
        };
        let times = Vec::from_iter(strategies.iter().map(times));
        judge_trial(Rule::default(), &Vec::from_iter(&times), is_last)
    }

    #[test]
    fn one_lucky_trial_does_not_win_and_the_hopeless_drop_out() {
        assert_eq!(
            judge(&[&[100.0], &[50.0], &[900.0], &[120.0]], false),
            Trial::Open(vec![0, 1, 3])
        );
        let lucky: &[f64] = &[90.0, 110.0, 105.0];
        assert_eq!(judge(&[&[100.0; 3], lucky], false), Trial::Won(0));
    }

    #[test]
    fn a_challenger_needs_a_verdict_or_at_the_end_a_clear_lead() {
        let against =
            |time, rounds, is_last| judge(&[&vec![100.0; rounds], &vec![time; rounds]], is_last);
        assert_eq!(against(95.0, 6, false), Trial::Open(vec![0, 1]));
        assert_eq!(against(95.0, 7, false), Trial::Won(1));
        assert_eq!(against(95.0, 3, true), Trial::Won(0));
        assert_eq!(against(80.0, 3, true), Trial::Won(1));
    }

    #[test]
    fn a_small_lead_over_many_rounds_wins_without_being_called_faster() {
        let holder = [100.0; 7];
        let steady = [93.0, 94.0, 94.0, 95.0, 95.0, 96.0, 99.0];
        assert_eq!(judge(&[&holder, &steady], false), Trial::Won(1));
        let noisy = [80.0, 90.0, 94.0, 95.0, 95.0, 96.0, 115.0];
        assert_eq!(judge(&[&holder, &noisy], false), Trial::Open(vec![0, 1]));
        assert_eq!(judge(&[&holder, &noisy], true), Trial::Won(1));
        assert_eq!(judge(&[&holder, &[98.0; 7]], true), Trial::Won(0));
    }
}
