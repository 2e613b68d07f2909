//! What to do about one model: which loader to call, and whether to convert the file.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::cells::{Cell, cells};
use super::standings::{BEATS_RAW, beats_ceiling, verdict};
use super::startup::Startup;
use crate::model::{Cache, ContenderKey, Mode, ModelInfo, Role, Sample, Status, Storage, Verdict};
use crate::stats::Rule;

/// A cold load that reaches this share of the ceiling has little left to gain.
const AT_THE_LIMIT: f64 = 0.85;
/// It must also be shown to take less than this much longer than the ceiling.
const LIMIT_SLACK: f64 = 0.35;
/// Nobody converts a file to save less than this share of it.
const WORTH_SAVING: f64 = 0.05;

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub answer: Answer,
    pub model: ModelInfo,
    /// What the loaders below are called from: Python if any such loader ran.
    pub language: &'static str,
    pub storage: Storage,
    /// The format's usual loader. `None` if nothing could load the model.
    pub usual: Option<Choice>,
    /// What the answer says to change to, if anything.
    pub recommended: Option<Choice>,
    /// The quickest ways to load the same file: into memory of the caller's own, and as views.
    pub owned: Option<Pick>,
    pub views: Option<Pick>,
    pub conversion: Option<Conversion>,
    /// For a model that transformers can start.
    pub startup: Option<Startup>,
    /// Whether the quickest cold load is as quick as reading the bare bytes.
    pub disk_is_the_limit: bool,
    /// The ceiling's cold load.
    pub disk_seconds: Option<f64>,
    /// Every way that reached the final, the usual one first.
    pub choices: Vec<Choice>,
    /// The cache states whose control came out faster or slower than its twin.
    pub distrusted: BTreeSet<Cache>,
    /// Whether the usual loader read much more than the timed part, which overstates the speed-ups.
    pub usual_reads_beyond_the_part: bool,
    /// Why a loader or a cache state has no time, by contender.
    pub problems: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// A converted file loads faster than this one does in any way.
    Convert,
    /// Keep the file, and call another loader.
    ChangeLoader,
    /// The usual loader reads as fast as the disk delivers, and nothing beats it.
    DiskIsTheLimit,
    /// Nothing beats the usual loader.
    Keep,
    Undecided,
}

/// One way to load the model.
#[derive(Clone, Debug, Serialize)]
pub struct Choice {
    pub contender: String,
    pub loader: String,
    pub library: String,
    pub language: &'static str,
    pub is_ours: bool,
    /// The format, with its encoding.
    pub file: String,
    pub as_is: bool,
    pub delivers: Mode,
    pub call: String,
    pub file_bytes: Option<u64>,
    /// Peak memory without the pages of mapped files.
    pub private_memory_bytes: Option<u64>,
    /// Against the usual loader.
    pub times: BTreeMap<Cache, Timing>,
}

/// A median, and the speed-up over another choice with its 95% interval.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Timing {
    pub seconds: f64,
    pub speedup: Option<f64>,
    pub speedup_low: Option<f64>,
    pub speedup_high: Option<f64>,
    /// `None` against itself.
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Pick {
    #[serde(flatten)]
    pub choice: Choice,
    pub is_usual: bool,
    /// The loaders of its kind that it was shown to beat in no cache state.
    pub level_with: Vec<String>,
    /// The cache states in which another loader of its kind was shown to beat it.
    pub beaten_by: BTreeMap<Cache, String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Conversion {
    #[serde(flatten)]
    pub choice: Choice,
    /// Against the quickest load of the file as it is, in each state.
    pub against_as_is: BTreeMap<Cache, Timing>,
    /// Its size as a share of the present file's.
    pub size_ratio: Option<f64>,
    /// `None` if the verdicts do not tell.
    pub pays_in_time: Option<bool>,
    pub pays_in_size: bool,
}

/// A contender's cells that have times, by cache state.
#[derive(Clone)]
struct Finalist<'a> {
    cells: BTreeMap<Cache, &'a Cell<'a>>,
    any: &'a Cell<'a>,
}

impl Advice {
    /// The quickest owned load, if the answer is something else: only that kind may do.
    pub fn alternative(&self) -> Option<&Choice> {
        let (owned, chosen) = (self.owned.as_ref()?, self.recommended.as_ref()?);
        (!owned.is_usual && !owned.choice.is(chosen)).then_some(&owned.choice)
    }
}

impl Choice {
    pub fn is(&self, other: &Self) -> bool {
        (&self.contender, self.as_is) == (&other.contender, other.as_is)
    }

    pub fn has(&self, verdict: Verdict) -> bool {
        self.times.values().any(|it| it.verdict == Some(verdict))
    }

    /// Orders choices by their times in all the states of the final.
    fn overall(&self) -> f64 {
        let times = self.times.iter().filter(|it| is_in_final(it.0));
        let logs = Vec::from_iter(times.map(|it| it.1.seconds.ln()));
        logs.iter().sum::<f64>() / logs.len() as f64
    }
}

/// Only what the final recommends is tested from idle, so that state has no say in choosing it.
fn is_in_final(cache: &Cache) -> bool {
    *cache != Cache::Idle
}

/// The entry for a load that the page cache does not serve: a cold one, or one from a URL.
fn uncached<T>(states: &BTreeMap<Cache, T>) -> Option<&T> {
    states.get(&Cache::Cold).or(states.get(&Cache::Remote))
}

/// The quickest of those that beat the usual loader in some state.
fn quickest_gain<'a>(choices: impl Iterator<Item = &'a Choice>) -> Option<&'a Choice> {
    let gains = choices.filter(|it| it.has(Verdict::Faster));
    gains.min_by(|a, b| a.overall().total_cmp(&b.overall()))
}

/// `samples` are those of one model's races under `fastest`.
pub fn advise(model: &ModelInfo, samples: &[Sample], rule: Rule) -> Advice {
    let cells = cells(samples);
    let mut field: BTreeMap<&ContenderKey, Finalist> = BTreeMap::new();
    let mut problems = BTreeMap::new();
    for (key, cell) in &cells {
        if cell.last.status != Status::Ok {
            problems.insert(key.contender.label(), cell.last.note.clone());
        } else if let Some(cache) = key.task.cache.filter(|_| cell.times.rounds() > 0) {
            let cells = BTreeMap::new();
            let finalist = field
                .entry(&key.contender)
                .or_insert(Finalist { cells, any: cell });
            finalist.cells.insert(cache, cell);
        }
    }
    let with_role = |role| field.values().find(|it| it.any.last.profile.role == role);
    let (ceiling, control) = (with_role(Role::Ceiling), with_role(Role::Control));
    let mut ranked = Vec::from_iter(field.values().filter(|it| it.any.last.profile.is_ranked()));
    ranked.retain(|it| {
        let colds = it.cold().zip(ceiling.and_then(Finalist::cold));
        let is_too_quick = colds.is_some_and(|(own, raw)| beats_ceiling(own, raw, rule));
        problems.extend(is_too_quick.then(|| (it.key().label(), BEATS_RAW.to_owned())));
        !is_too_quick
    });
    let has_python = ranked.iter().any(|it| it.language() == "Python");
    let language = if has_python { "Python" } else { "Rust" };
    let ranked = (ranked.into_iter()).filter(|it| it.language() == language || it.is_baseline());
    let (as_is, converted): (Vec<_>, Vec<_>) = ranked.partition(|it| it.key().as_is);
    let usual = as_is.iter().copied().find(|it| it.is_baseline());
    let mut judge = Judge {
        rule,
        usual,
        distrusted: BTreeSet::new(),
    };
    let twins = control.map(|it| judge.choice(it).times).unwrap_or_default();
    let differs = |it: &Timing| matches!(it.verdict, Some(Verdict::Faster | Verdict::Slower));
    let differing = twins.iter().filter(|(_, it)| differs(it));
    judge.distrusted = differing.map(|(&cache, _)| cache).collect();

    let of_kind = |mode| Vec::from_iter(as_is.iter().copied().filter(|it| it.mode() == mode));
    let [owned, views] = [Mode::Owned, Mode::View].map(|mode| judge.pick(&of_kind(mode)));
    let conversions = converted
        .iter()
        .map(|it| judge.conversion(it, &as_is, model));
    let conversion = conversions.min_by(|a, b| {
        let gain = |it: &Conversion| {
            (
                it.pays_in_time != Some(true),
                !it.pays_in_size,
                it.pays_in_time.is_some(),
            )
        };
        (gain(a).cmp(&gain(b))).then(a.choice.overall().total_cmp(&b.choice.overall()))
    });
    let is_at_limit = |it: &Finalist| {
        let share = ceiling.and_then(|raw| rule.compare(&it.cold()?.times, &raw.cold()?.times));
        share.is_some_and(|it| it.speedup >= AT_THE_LIMIT && it.rules_out_slowdown(LIMIT_SLACK))
    };

    let others = as_is
        .iter()
        .chain(&converted)
        .copied()
        .filter(|it| !judge.is_usual(it));
    let choices = Vec::from_iter(usual.into_iter().chain(others).map(|it| judge.choice(it)));
    let loaders = || choices.iter().filter(|it| it.as_is);
    let picks = [&owned, &views].into_iter().flatten();
    // The usual loader may be the pick over all states, and still be beaten in one.
    let better_loader = quickest_gain(picks.map(|it| &it.choice)).or(quickest_gain(loaders()));
    let pays = conversion.as_ref().map(|it| it.pays_in_time);
    let is_open = pays == Some(None) || loaders().any(|it| it.has(Verdict::Undecided));
    let (answer, recommended) = match usual {
        None => (Answer::Undecided, None),
        _ if pays == Some(Some(true)) => {
            (Answer::Convert, conversion.as_ref().map(|it| &it.choice))
        }
        _ if better_loader.is_some() => (Answer::ChangeLoader, better_loader),
        _ if is_open || !judge.distrusted.is_empty() => (Answer::Undecided, None),
        Some(usual) if is_at_limit(usual) => (Answer::DiskIsTheLimit, None),
        Some(_) => (Answer::Keep, None),
    };
    let fetched = usual.and_then(|it| {
        it.cold()?
            .median(|it| it.fetched_bytes.or(it.disk_read_bytes))
    });
    Advice {
        answer,
        model: model.clone(),
        language,
        storage: cells
            .keys()
            .next()
            .map_or(Storage::Local, |it| it.task.storage),
        usual: usual.map(|it| judge.choice(it)),
        recommended: recommended.cloned(),
        owned,
        views,
        conversion,
        startup: Startup::of(samples),
        disk_is_the_limit: as_is.iter().any(|it| is_at_limit(it)),
        disk_seconds: ceiling.and_then(|it| Some(it.cold()?.times.median()? / 1e9)),
        choices,
        distrusted: judge.distrusted,
        usual_reads_beyond_the_part: (model.timed_bytes.zip(fetched))
            .is_some_and(|(part, read)| read > 1.5 * part as f64),
        problems,
    }
}

impl Finalist<'_> {
    fn key(&self) -> &ContenderKey {
        &self.any.last.cell.contender
    }

    fn is_baseline(&self) -> bool {
        self.key().label() == self.any.last.baseline
    }

    fn language(&self) -> &'static str {
        match self.key().backend {
            Some(_) => "Python",
            None => "Rust",
        }
    }

    fn mode(&self) -> Mode {
        self.any.mode().unwrap_or_default()
    }

    fn cold(&self) -> Option<&Cell<'_>> {
        uncached(&self.cells).copied()
    }

    fn seconds(&self, cache: Cache) -> f64 {
        let time = self.cells.get(&cache).and_then(|cell| cell.times.median());
        time.map_or(f64::INFINITY, |time| time / 1e9)
    }
}

struct Judge<'a> {
    rule: Rule,
    usual: Option<&'a Finalist<'a>>,
    /// In these states every verdict is undecided.
    distrusted: BTreeSet<Cache>,
}

impl Judge<'_> {
    fn is_usual(&self, finalist: &Finalist) -> bool {
        self.usual
            .is_some_and(|usual| usual.key() == finalist.key())
    }

    fn timing(&self, own: &Finalist, other: Option<&Finalist>, cache: Cache) -> Timing {
        let is_itself = other.is_some_and(|other| other.key() == own.key());
        let cells = own
            .cells
            .get(&cache)
            .zip(other.and_then(|it| it.cells.get(&cache)));
        let comparison = cells.and_then(|(own, other)| self.rule.compare(&own.times, &other.times));
        let interval = comparison.and_then(|it| it.interval).filter(|_| !is_itself);
        Timing {
            seconds: own.seconds(cache),
            speedup: comparison.map(|it| it.speedup),
            speedup_low: interval.map(|it| it.low),
            speedup_high: interval.map(|it| it.high),
            verdict: comparison.filter(|_| !is_itself).map(|it| {
                match self.distrusted.contains(&cache) {
                    true => Verdict::Undecided,
                    false => verdict(&it),
                }
            }),
        }
    }

    fn choice(&self, finalist: &Finalist) -> Choice {
        let (cell, profile) = (finalist.any, &finalist.any.last.profile);
        let memory = finalist
            .cells
            .values()
            .filter_map(|it| it.median(|it| it.private_memory_bytes));
        let states = finalist.cells.keys();
        Choice {
            contender: finalist.key().label(),
            loader: profile.loader.clone(),
            library: profile.library.clone(),
            language: finalist.language(),
            is_ours: profile.role == Role::Ours,
            file: profile.file.clone(),
            as_is: finalist.key().as_is,
            delivers: finalist.mode(),
            call: cell.last.call.clone(),
            file_bytes: cell.median(|it| it.file_bytes).map(|bytes| bytes as u64),
            private_memory_bytes: memory.reduce(f64::max).map(|bytes| bytes as u64),
            times: states
                .map(|&cache| (cache, self.timing(finalist, self.usual, cache)))
                .collect(),
        }
    }

    /// The one that is quickest over all cache states. The usual loader keeps its place against one
    /// that was not shown to beat it.
    fn pick(&self, kind: &[&Finalist]) -> Option<Pick> {
        let states = BTreeSet::from_iter(
            kind.iter()
                .flat_map(|it| it.cells.keys().copied())
                .filter(is_in_final),
        );
        let score = |it: &Finalist| {
            states
                .iter()
                .map(|&cache| it.seconds(cache).ln())
                .sum::<f64>()
        };
        let beats = |own: &Finalist, other: &Finalist, cache| {
            self.timing(own, Some(other), cache).verdict == Some(Verdict::Faster)
        };
        let ever_beats =
            |own: &Finalist, other: &Finalist| states.iter().any(|&it| beats(own, other, it));
        let quickest = *kind.iter().min_by(|a, b| score(a).total_cmp(&score(b)))?;
        let usual = kind.iter().copied().find(|it| self.is_usual(it));
        let best = usual
            .filter(|usual| !ever_beats(quickest, usual))
            .unwrap_or(quickest);

        let others = || kind.iter().filter(|it| it.key() != best.key());
        let name = |it: &Finalist| it.any.last.profile.loader.clone();
        let winner = |&cache: &Cache| {
            let winners = others().filter(|it| beats(it, best, cache));
            let first = winners.min_by(|a, b| a.seconds(cache).total_cmp(&b.seconds(cache)))?;
            // One library may have raced with both kinds of array.
            let other_name = Some(name(first)).filter(|it| *it != name(best));
            Some((cache, other_name.unwrap_or_else(|| first.key().label())))
        };
        let level = others().filter(|it| !ever_beats(best, it) && !ever_beats(it, best));
        let level = BTreeSet::from_iter(level.map(|it| name(it)).filter(|it| *it != name(best)));
        Some(Pick {
            choice: self.choice(best),
            is_usual: self.is_usual(best),
            level_with: level.into_iter().collect(),
            beaten_by: states.iter().filter_map(winner).collect(),
        })
    }

    fn conversion(
        &self,
        converted: &Finalist,
        as_is: &[&Finalist],
        model: &ModelInfo,
    ) -> Conversion {
        let against = |&cache: &Cache| {
            let best = as_is
                .iter()
                .min_by(|a, b| a.seconds(cache).total_cmp(&b.seconds(cache)));
            (cache, self.timing(converted, best.copied(), cache))
        };
        let against_as_is = BTreeMap::from_iter(
            converted
                .cells
                .keys()
                .filter(|it| is_in_final(it))
                .map(against),
        );
        let any = |verdict| against_as_is.values().any(|it| it.verdict == verdict);
        // A slow start is a cold one, so a gain there outweighs a loss when the file is cached.
        let cold = uncached(&against_as_is).and_then(|it| it.verdict);
        let pays_in_time = match cold {
            Some(Verdict::Faster) => Some(true),
            Some(Verdict::Slower) => Some(false),
            _ if any(Some(Verdict::Faster)) => Some(true),
            _ if any(Some(Verdict::Undecided)) || any(None) => None,
            _ => Some(false),
        };
        let choice = self.choice(converted);
        let pays_in_time = pays_in_time.filter(|&pays| !pays || choice.has(Verdict::Faster));
        // Only the timed part has been converted.
        let part = (model.timed_bytes).map_or(1.0, |bytes| bytes as f64 / model.bytes() as f64);
        let size_ratio =
            (choice.file_bytes).map(|new| new as f64 / (part * model.file_bytes as f64));
        Conversion {
            choice,
            against_as_is,
            size_ratio,
            pays_in_time,
            pays_in_size: size_ratio.is_some_and(|ratio| ratio <= 1.0 - WORTH_SAVING),
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::model::{MIB, Scenario, Task};

    /// A contender with its times in ms: cold, on a restart and warm. 0 leaves a state out.
    pub type Timed = (&'static str, [u64; 3]);

    pub const USUAL: Timed = ("safetensors", [400, 300, 300]);
    const RAW: Timed = ("raw", [100, 0, 0]);
    const PLANES: Timed = ("ztensor_planes", [500, 500, 400]);

    /// `safetensors` is the usual loader, and the contenders that write `.zt` read converted files.
    pub fn advice(rounds: u32, field: &[Timed]) -> Advice {
        advice_on(100, rounds, field, &[])
    }

    /// The advice on [`RESTART`], after these contenders took these times from idle.
    pub fn after_idle(times: &[(&'static str, u64)]) -> Advice {
        advice_on(100, 9, &RESTART, times)
    }

    /// Of the model's `mib`, 100 are timed.
    fn advice_on(mib: u64, rounds: u32, field: &[Timed], idle: &[(&str, u64)]) -> Advice {
        let mut samples = Vec::new();
        for &(name, times) in field {
            let states = [Cache::Cold, Cache::Reload, Cache::Warm]
                .into_iter()
                .zip(times)
                .chain(
                    idle.iter()
                        .filter(|it| it.0 == name)
                        .map(|it| (Cache::Idle, it.1)),
                );
            for (cache, time) in states.filter(|(_, time)| *time > 0) {
                samples.extend((0..rounds).map(|round| {
                    let (is_view, is_python) = (name.ends_with("views"), name.starts_with("py_"));
                    let mut sample = Sample {
                        baseline: USUAL.0.into(),
                        round,
                        mode: Some(if is_view { Mode::View } else { Mode::Owned }),
                        call: format!("{name}(path)"),
                        total_ns: Some(time * (1000 + u64::from(round) * (time % 7)) * 1000),
                        file_bytes: Some(if name == PLANES.0 {
                            67 * MIB
                        } else {
                            100 * MIB
                        }),
                        private_memory_bytes: Some(if is_view { 9 * MIB } else { 102 * MIB }),
                        ..Sample::default()
                    };
                    sample.cell.task = Task::read(Scenario::Fastest, cache);
                    sample.cell.contender = ContenderKey {
                        as_is: !name.starts_with("ztensor"),
                        backend: is_python.then(Default::default),
                        ..ContenderKey::named(name)
                    };
                    sample.profile.complete(name);
                    if name == "control" {
                        sample.profile.role = Role::Control;
                    }
                    sample
                }));
            }
        }
        let model = ModelInfo {
            name: "model.safetensors".into(),
            format: "safetensors".into(),
            files: 1,
            file_bytes: mib * MIB,
            timed_bytes: (mib > 100).then_some(100 * MIB),
            tensors: 12,
            types: [("bf16".to_owned(), mib * MIB)].into(),
            file_system: "ext4".into(),
            ..ModelInfo::default()
        };
        advise(&model, &samples, Rule::default())
    }

    pub const RESTART: [Timed; 5] = [
        USUAL,
        RAW,
        PLANES,
        ("zt_read_st", [108, 110, 40]),
        ("st_views", [260, 30, 30]),
    ];

    #[test]
    fn the_file_is_kept_when_nothing_beats_its_usual_loader() {
        let it = advice(9, &[USUAL, RAW, PLANES, ("zt_read_st", [396, 400, 298])]);
        assert_eq!((it.answer, it.disk_is_the_limit), (Answer::Keep, false));
        assert!(it.owned.unwrap().is_usual);
        let conversion = it.conversion.unwrap();
        assert_eq!(
            (conversion.pays_in_time, conversion.pays_in_size),
            (Some(false), true)
        );
    }

    #[test]
    fn converting_pays_only_if_it_beats_the_best_load_of_the_file_as_it_is() {
        let answer = |cold| {
            advice(
                9,
                &[
                    USUAL,
                    ("zt_read_st", [200, 200, 90]),
                    (PLANES.0, [cold, 0, 150]),
                ],
            )
            .answer
        };
        assert_eq!(
            [answer(140), answer(250)],
            [Answer::Convert, Answer::ChangeLoader]
        );
    }

    #[test]
    fn converting_does_not_pay_if_views_of_the_file_as_it_is_are_quicker() {
        let it = advice(
            9,
            &[
                USUAL,
                ("st_views", [200, 30, 30]),
                (PLANES.0, [300, 300, 200]),
            ],
        );
        assert_eq!(it.answer, Answer::ChangeLoader);
        assert_eq!(
            it.recommended.unwrap().contender,
            it.views.unwrap().choice.contender
        );
    }

    #[test]
    fn a_converted_part_is_set_against_that_part_of_the_file() {
        let conversion = advice_on(1000, 9, &[USUAL, PLANES], &[])
            .conversion
            .unwrap();
        assert!((conversion.size_ratio.unwrap() - 0.67).abs() < 1e-9);
    }

    #[test]
    fn a_gain_in_a_distrusted_state_is_no_answer() {
        let twin = ("control", [300, 300, 300]);
        for gain in [(PLANES.0, [100, 300, 400]), ("zt_read_st", [100, 300, 300])] {
            let it = advice(9, &[USUAL, twin, gain]);
            assert_eq!(it.answer, Answer::Undecided);
            assert!(it.owned.unwrap().is_usual && it.recommended.is_none());
        }
    }

    #[test]
    fn where_python_loaders_ran_the_advice_is_for_python_alone() {
        let it = advice(9, &[USUAL, RESTART[3], ("py_npy", [200, 200, 200])]);
        assert_eq!(
            (it.language, &*it.recommended.unwrap().contender),
            ("Python", "py_npy")
        );
        assert_eq!(it.choices.len(), 2);
    }

    #[test]
    fn a_loader_that_beats_raw_is_not_recommended() {
        let it = advice(9, &[USUAL, RAW, RESTART[3], ("lazy", [50, 20, 20])]);
        assert_eq!(it.recommended.unwrap().contender, "zt_read_st");
        assert_eq!(it.problems["lazy"], BEATS_RAW);
    }

    #[test]
    fn a_rival_can_win() {
        let it = advice(
            9,
            &[
                USUAL,
                ("zt_read_st", [200, 200, 200]),
                ("gguf", [100, 100, 250]),
            ],
        );
        let owned = it.owned.unwrap();
        assert_eq!(
            (it.answer, &*owned.choice.contender, owned.choice.is_ours),
            (Answer::ChangeLoader, "gguf", false)
        );
        assert_eq!(
            owned.beaten_by,
            [(Cache::Warm, "ztensor".to_owned())].into()
        );
    }

    #[test]
    fn views_and_owned_loads_get_a_pick_each() {
        let it = advice(9, &RESTART);
        let [owned, views] = [it.owned, it.views].map(|pick| pick.unwrap().choice);
        assert_eq!(
            [&*owned.call, &*views.call],
            ["zt_read_st(path)", "st_views(path)"]
        );
        assert!(it.disk_is_the_limit);
    }

    #[test]
    fn the_disk_is_the_limit_when_the_usual_loader_keeps_up_with_it() {
        let it = advice(
            9,
            &[USUAL, ("raw", [385, 0, 0]), ("zt_read_st", [398, 301, 299])],
        );
        assert_eq!(
            (it.answer, it.disk_is_the_limit),
            (Answer::DiskIsTheLimit, true)
        );
    }

    #[test]
    fn too_few_rounds_or_a_control_that_differs_leave_it_undecided() {
        let it = advice(3, &RESTART);
        assert_eq!(
            (it.answer, it.conversion.unwrap().pays_in_time),
            (Answer::Undecided, None)
        );
        assert!(it.owned.unwrap().is_usual && !it.disk_is_the_limit);
        let it = advice(9, &[USUAL, RESTART[3], ("control", [300, 200, 200])]);
        assert_eq!((it.answer, it.distrusted.len()), (Answer::Undecided, 3));
    }
}
