//! What charts call a contender: its library and its format, in words.

use std::collections::{HashMap, HashSet};

use super::palette::format_name;
use crate::analysis::select::{is_ceiling, is_view, label};
use crate::model::{Backend, ContenderKey, Row, Scenario};

pub struct Names<'a> {
    /// The user's own words, by contender.
    labels: &'a [(String, String)],
    /// Words cannot tell these from another contender, such as two builds of one library.
    namesakes: HashSet<&'a ContenderKey>,
    /// Whether the user's own files stand beside written ones.
    marks_as_is: bool,
}

impl<'a> Names<'a> {
    pub fn new(rows: &[&'a Row], labels: &'a [(String, String)]) -> Self {
        let as_is: HashSet<bool> = rows.iter().map(|row| row.contender.as_is).collect();
        let mut bearers: HashMap<_, HashSet<&ContenderKey>> = HashMap::new();
        for row in rows {
            let name = (words(row, true), row.contender.views_only);
            bearers.entry(name).or_default().insert(&row.contender);
        }
        Self {
            labels,
            namesakes: bearers
                .into_values()
                .filter(|it| it.len() > 1)
                .flatten()
                .collect(),
            marks_as_is: as_is.len() > 1,
        }
    }

    /// Such as `ztensor on GGUF` or `Python zarr (256 KiB)`.
    pub fn of(&self, row: &Row) -> String {
        let contender = &row.contender;
        let name = match self.chosen(row) {
            Some(text) => text.clone(),
            None if self.namesakes.contains(contender) => label(row),
            None => words(row, self.marks_as_is),
        };
        // Only here do views stand among owned loads.
        let is_marked = row.scenario() == Scenario::Fastest && is_view(row);
        match is_marked && !name.contains("views") {
            true => name + ", views",
            false => name,
        }
    }

    /// Without the format, the language and the tuning, for a grid whose rows and columns say those.
    pub fn short(&self, row: &Row) -> String {
        let name = self.of(row);
        if self.chosen(row).is_some() {
            return name;
        }
        let on_format = format!(" on {}", format_name(row.profile.format()));
        let name = name.trim_start_matches("Python ");
        name.trim_end_matches(", tuned").replace(&on_format, "")
    }

    fn chosen(&self, row: &Row) -> Option<&String> {
        let mut labels = self.labels.iter();
        let found = labels.rfind(|(name, _)| row.contender.answers_to(name));
        found.map(|(_, text)| text)
    }
}

/// The small print below a name, such as `zt_read_gguf 0.1.0`.
pub fn with_version(row: &Row) -> String {
    match row.profile.library.rsplit_once(' ') {
        Some((_, version)) => format!("{} {version}", row.contender.label()),
        None => row.contender.label(),
    }
}

/// The library and the format, with their settings.
pub fn words(row: &Row, marks_as_is: bool) -> String {
    let (profile, contender, format) = (&row.profile, &row.contender, row.profile.format());
    // Every start-up is Python's, with torch, on the model's own files.
    if row.scenario() == Scenario::Startup {
        return profile.loader.trim_start_matches("Python ").to_owned();
    }
    let (library, way) = profile
        .loader
        .split_once(", ")
        .unwrap_or((&profile.loader, ""));
    let mut parts = library.split([' ', '-', '.']).chain([library]);
    let mut name = match parts.any(|part| part.eq_ignore_ascii_case(format)) {
        _ if is_ceiling(row) => "raw bytes".to_owned(),
        true => library.to_owned(),
        false => format!("{library} on {}", format_name(format)),
    };
    let encoding = profile.file[format.len()..].trim_matches([' ', '(', ')']);
    // As in `torch.distributed.checkpoint`, a name may say its settings already.
    let is_new = |setting: &str| {
        let said = || profile.loader.split([' ', '.', ',']);
        !(setting.split_whitespace()).all(|word| said().any(|it| it == word))
    };
    let settings = [
        is_new(encoding).then(|| encoding.to_owned()),
        contender.chunk_kb.map(|size| format!("{size} KiB")),
        (contender.backend == Some(Backend::Torch) && is_new("torch")).then(|| "torch".to_owned()),
        (!contender.is_on_cpu()).then(|| contender.device.clone()),
    ];
    let settings = Vec::from_iter(settings.into_iter().flatten());
    if !settings.is_empty() {
        name += &format!(" ({})", settings.join(", "));
    }
    let as_is = if contender.as_is && marks_as_is {
        "as is"
    } else {
        ""
    };
    for addition in [way, as_is].into_iter().filter(|it| !it.is_empty()) {
        name.extend([", ", addition]);
    }
    name
}
