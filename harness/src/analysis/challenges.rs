//! The cases in which the library that a run is about was not shown to be first.

use super::cells::cells;
use super::select::language;
use super::standings::verdict;
use super::{Entry, Race, Run, rule_of};
use crate::model::{Role, Row, Verdict};

/// Who may be set against whom. Our quickest row alone would hide a loss in one language, or on a
/// file that its owner cannot convert.
const FIELDS: [fn(&Row, &Row) -> bool; 3] = [
    |_, _| true,
    |a, b| language(a) == language(b),
    |a, b| language(a) == language(b) && a.profile.file == b.profile.file,
];

/// The subject's quickest row in a field, and a rival there that it did not beat: one that is
/// faster, or else the quickest.
pub struct Challenge<'a> {
    pub race: &'a Race<'a>,
    pub own: Entry<'a>,
    pub rival: Entry<'a>,
    /// Of `own` against `rival`, and so never `faster`.
    pub verdict: Verdict,
}

pub fn challenges<'a>(run: &Run, races: &'a [Race<'a>]) -> Vec<Challenge<'a>> {
    let (cells, rule) = (cells(&run.samples), rule_of(run.info.as_ref()));
    let named = (run.info.as_ref()).map_or(Vec::new(), |it| it.subject().contenders);
    let is_own = |it: &Entry| match named.is_empty() {
        true => it.row.profile.role == Role::Ours,
        false => named.iter().any(|name| it.row.contender.answers_to(name)),
    };
    let mut found = Vec::new();
    for race in races {
        let ours = Vec::from_iter(race.ranked().into_iter().filter(is_own));
        // One that beat the ceiling has no rank, but the fault may be the ceiling's.
        let is_rival =
            |it: &Entry| it.seconds.is_some() && it.row.profile.is_ranked() && !is_own(it);
        let rivals = Vec::from_iter(race.entries.iter().copied().filter(is_rival));
        let times = |it: &Entry| Some(&cells.get(&race.key(it.row))?.times);
        let judge = |own: &Entry, rival: &Entry| {
            let times = times(own).zip(times(rival));
            let times = times.filter(|_| !race.is_distrusted());
            let comparison = times.and_then(|(own, rival)| rule.compare(own, rival));
            comparison.as_ref().map_or(Verdict::Undecided, verdict)
        };
        for (index, &own) in ours.iter().enumerate() {
            let is_led = |shares: &&fn(&Row, &Row) -> bool| {
                !ours[..index].iter().any(|it| shares(it.row, own.row))
            };
            let unbeaten = |shares: &fn(&Row, &Row) -> bool| {
                let field = (0..rivals.len()).filter(|&at| shares(rivals[at].row, own.row));
                let verdicts = field.map(|at| (at, judge(&own, &rivals[at])));
                let unbeaten = verdicts.filter(|it| it.1 != Verdict::Faster);
                unbeaten.min_by_key(|it| it.1 != Verdict::Slower)
            };
            let mut cases = Vec::from_iter(FIELDS.iter().filter(is_led).filter_map(unbeaten));
            cases.dedup();
            found.extend(cases.into_iter().map(|(at, verdict)| Challenge {
                race,
                own,
                rival: rivals[at],
                verdict,
            }));
        }
    }
    found
}
