//! The races of a site's runs, as the data that `ranking.js` filters and ranks.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::race_anchor;
use crate::analysis::metric::Timer;
use crate::analysis::select::{cache_words, is_remote, is_view, language};
use crate::analysis::{Entry, Race, Run, races, release};
use crate::model::{ContenderKey, Role, Row, Scenario};
use crate::render::names::words;
use crate::render::palette::format_name;
use crate::render::{REPORT_FILE, provenance, sentences};
use crate::store::SUMMARY_FILE;
use crate::text::visible;

/// Each filter's name in the address, its label, and what it shows while it is not set.
const FILTERS: [[&str; 3]; 8] = [
    ["language", "Language", "All"],
    ["format", "Format", "All"],
    ["gives", "Views or owned", "Either"],
    ["storage", "Storage", "All"],
    ["cache", "Cache state", "All"],
    ["scenario", "Scenario", "All loads"],
    ["machine", "Machine", "All"],
    ["release", "Release", "Newest"],
];

/// The value that something has for each filter that applies to it.
type Facts = BTreeMap<&'static str, String>;

#[derive(Serialize)]
pub struct Ranking {
    #[serde(skip)]
    pub filters: Vec<Filter>,
    loaders: Vec<Loader>,
    races: Vec<SiteRace>,
}

pub struct Filter {
    pub name: &'static str,
    pub label: &'static str,
    pub unset: &'static str,
    /// The label of each value.
    pub options: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Loader {
    #[serde(skip)]
    key: (ContenderKey, String),
    name: String,
    /// The same for all the ways of calling one library.
    project: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SiteRace {
    data: String,
    task: String,
    run: String,
    report: String,
    csv: String,
    facts: Facts,
    /// The filters that have to ask for it by name.
    on_request: Vec<&'static str>,
    cells: Vec<SiteCell>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SiteCell {
    loader: usize,
    facts: Facts,
    /// The median and its bounds.
    seconds: [f64; 3],
    is_interval: bool,
    is_baseline: bool,
    call: String,
    library: String,
}

impl Ranking {
    /// `runs` are named, and in the order of their releases.
    pub fn of(runs: &[(String, Run)]) -> Self {
        let filter = |[name, label, unset]: [&'static str; 3]| Filter {
            name,
            label,
            unset,
            options: BTreeMap::new(),
        };
        let mut ranking = Self {
            filters: FILTERS.map(filter).into(),
            loaders: Vec::new(),
            races: Vec::new(),
        };
        // On each machine, a newer release replaces the older ones of its library.
        let mut newest = HashMap::new();
        for (name, run) in runs.iter().rev().filter(|it| !it.1.races_releases()) {
            let subject = release::subject(name, run);
            for (index, race) in races(&run.rows).iter().enumerate() {
                let entries = race.ranked();
                if entries.len() < 2 || race.is_distrusted() {
                    continue;
                }
                let place = (subject.name.clone(), &entries[0].row.machine);
                let is_newest =
                    *newest.entry(place).or_insert(subject.version.clone()) == subject.version;
                let release = format!("{} {}", subject.name, subject.version);
                let on_request = [("release", !is_newest), ("scenario", race.task.is_write())];
                let [data, task] = sentences::race_words(race.dataset, race.task);
                let race = SiteRace {
                    data: plain(&data),
                    task: plain(&task),
                    run: plain(name),
                    report: format!("{}#{}", link(name, REPORT_FILE), race_anchor(index)),
                    csv: link(name, SUMMARY_FILE),
                    facts: ranking.race_facts(run, race, release.trim()),
                    on_request: on_request.iter().filter(|it| it.1).map(|it| it.0).collect(),
                    cells: entries
                        .iter()
                        .filter_map(|it| ranking.cell(race, it))
                        .collect(),
                };
                ranking.races.push(race);
            }
        }
        let names = Vec::from_iter(ranking.loaders.iter().map(|it| it.name.clone()));
        for loader in &mut ranking.loaders {
            if names.iter().filter(|it| **it == loader.name).count() > 1 {
                loader.name += &format!(" ({})", visible(&loader.key.0.name));
            }
        }
        ranking
    }

    /// Notes each filter's name, value and label as an option.
    fn facts(&mut self, facts: &[(&'static str, &str, &str)]) -> Facts {
        for (name, value, label) in facts {
            if let Some(filter) = self.filters.iter_mut().find(|it| it.name == *name) {
                filter.options.insert(plain(value), plain(label));
            }
        }
        facts
            .iter()
            .map(|&(name, value, _)| (name, plain(value)))
            .collect()
    }

    fn race_facts(&mut self, run: &Run, race: &Race, release: &str) -> Facts {
        let (task, id) = (race.task, race.entries[0].row.machine.as_str());
        let mut machines = run.info.iter().flat_map(|it| &it.machines);
        let machine = machines.find(|it| it.id == id || id.is_empty());
        let machine = machine.map(|it| format!("{} {id}", provenance::short_machine(it)));
        let (storage, storage_label) = match is_remote(race.entries[0].row) {
            true => ("url".to_owned(), "a URL".to_owned()),
            false => (task.storage.to_string(), task.storage.label()),
        };
        let scenario = task.scenario.map_or("write", Scenario::name);
        let mut facts = vec![
            ("storage", storage.as_str(), storage_label.as_str()),
            (
                "scenario",
                scenario,
                sentences::scenario_words(task.scenario),
            ),
            (
                "machine",
                if id.is_empty() { "unknown" } else { id },
                machine.as_deref().unwrap_or("Not recorded"),
            ),
            ("release", release, release),
        ];
        facts.extend(
            task.cache
                .map(|it| ("cache", it.name(), cache_words(it)[0])),
        );
        self.facts(&facts)
    }

    fn cell(&mut self, race: &Race, entry: &Entry) -> Option<SiteCell> {
        let (row, is_write) = (entry.row, race.task.is_write());
        let time = if is_write {
            Timer::Durable
        } else {
            Timer::Read
        }
        .seconds(row)?;
        let (language, format) = (language(row), row.profile.format());
        let lower = language.to_lowercase();
        let mut facts = vec![
            ("language", &*lower, language),
            ("format", format, format_name(format)),
        ];
        facts.extend((!is_write).then_some(match is_view(row) {
            true => ("gives", "views", "Views of the file"),
            false => ("gives", "owned", "Owned tensors"),
        }));
        Some(SiteCell {
            loader: self.loader(row),
            facts: self.facts(&facts),
            seconds: [time.median, time.low, time.high],
            is_interval: time.is_interval,
            is_baseline: entry.standing.is_baseline(),
            call: plain(if is_write { &row.write_call } else { &row.call }),
            library: plain(&row.profile.library),
        })
    }

    /// One loader is one row, whether it read a written file or a model as it is.
    fn loader(&mut self, row: &Row) -> usize {
        let contender = ContenderKey {
            as_is: false,
            views_only: false,
            // Its words tell backends apart, where the library has more than one.
            backend: None,
            ..row.contender.clone()
        };
        let key = (contender, words(row, false));
        if let Some(index) = self.loaders.iter().position(|it| it.key == key) {
            return index;
        }
        let library = row.profile.loader.split(", ").next().unwrap_or_default();
        let project = match row.profile.role {
            Role::Ours => "ztensor",
            _ => library.trim_start_matches("Python "),
        };
        self.loaders.push(Loader {
            name: plain(&key.1),
            project: plain(project),
            key,
        });
        self.loaders.len() - 1
    }
}

fn plain(text: &str) -> String {
    visible(text).into_owned()
}

/// The address of a `file` of the run in `folder`, whose name anyone may have chosen.
pub fn link(folder: &str, file: &str) -> String {
    let encode = |byte: u8| match byte.is_ascii_alphanumeric() || b"._-".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    format!("./{}/{file}", String::from_iter(folder.bytes().map(encode)))
}
