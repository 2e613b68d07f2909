//! The advice on one model, in words.

use std::collections::BTreeMap;
use std::path::Path;

use crate::analysis::advice::{Advice, Answer, Choice, Conversion, Pick, Timing};
use crate::model::{Cache, Mode, ModelInfo, Verdict};
use crate::text::{self, Table};

const ON_DISK: [(Cache, &str); 3] = [
    (Cache::Cold, "Cold"),
    (Cache::Reload, "Restart"),
    (Cache::Warm, "Warm"),
];
const AT_A_URL: [(Cache, &str); 1] = [(Cache::Remote, "Time")];

/// A part of the advice.
pub enum Block {
    Paragraph(String),
    /// A line to paste, which is never broken.
    Code(String),
    Table(Table),
}

/// The advice as one screen of a terminal. `path` is what the calls are given.
pub fn screen(advice: &Advice, path: Option<&Path>) -> String {
    let mut screen = String::new();
    for block in blocks(advice, path) {
        screen += &match block {
            Block::Paragraph(words) => format!("\n{}", text::paragraph(&words, "")),
            Block::Code(line) => format!("    {}\n", text::visible(&line)),
            Block::Table(table) => table.to_string(),
        };
    }
    screen + "\n"
}

/// The advice in the order in which it is told. A stored run does not know the model's `path`.
pub fn blocks(advice: &Advice, path: Option<&Path>) -> Vec<Block> {
    let mut blocks = vec![Block::Paragraph(model(&advice.model, advice.disk_seconds))];
    if let Some(usual) = &advice.usual {
        blocks.push(Block::Paragraph(format!(
            "Its usual loader, {}, takes {}. Each × is a speed-up over that, and ? is undecided.",
            usual.loader,
            by_state(&usual.times, |it| Some(text::seconds(it.seconds))),
        )));
        blocks.push(Block::Table(table(advice)));
    }
    let picks = [
        ("To own the tensors", &advice.owned),
        (
            "For views of the file, which take little memory but need the file to stay",
            &advice.views,
        ),
        ("From Python", &advice.python),
    ];
    for (purpose, pick) in picks {
        if let Some(pick) = pick {
            blocks.push(Block::Paragraph(format!(
                "{purpose}: {}",
                recommendation(pick)
            )));
            blocks.push(Block::Code(pick.choice.call.clone()));
        }
    }
    if let Some(conversion) = &advice.conversion {
        blocks.push(Block::Paragraph(converting(conversion)));
        if conversion.pays_in_time == Some(true) || conversion.pays_in_size {
            blocks.push(Block::Code(convert_command(conversion, path)));
        }
    }
    let caveats = caveats(advice);
    blocks.extend((!caveats.is_empty()).then(|| Block::Paragraph(caveats.join(" "))));
    blocks.push(Block::Paragraph(answer(advice)));
    let is_shown = |it: &&Choice| {
        let mut picks = picks.iter().filter_map(|(_, pick)| pick.as_ref());
        picks.any(|pick| pick.choice.call == it.call) && it.as_is
    };
    let unshown = advice.recommended.as_ref().filter(|it| !is_shown(it));
    blocks.extend(unshown.map(|it| Block::Code(it.call.clone())));
    if let Some(path) = path.filter(|_| advice.usual.is_some()) {
        blocks.push(Block::Code(format!(
            "path = {:?}",
            path.display().to_string()
        )));
    }
    blocks
}

/// The whole advice in a sentence or two.
pub fn answer(advice: &Advice) -> String {
    let is_remote = advice.model.store.is_some();
    let only_in = advice.conversion.as_ref().and_then(pays_only_in);
    let words = match advice.answer {
        _ if advice.usual.is_none() => "No loader could be timed on this model.",
        Answer::Convert if only_in.is_some() => &format!(
            "Answer: convert the file if what counts is the load {}, and otherwise keep it.",
            only_in.unwrap_or_default()
        ),
        Answer::Convert => "Answer: convert the file.",
        Answer::ChangeLoader => "Answer: keep your file, and change the loader.",
        Answer::DiskIsTheLimit if is_remote => {
            "Answer: keep your file and your loader. The transfer is the limit."
        }
        Answer::DiskIsTheLimit => "Answer: keep your file and your loader. Your disk is the limit.",
        Answer::Keep => "Answer: keep your file and your loader. Nothing was faster.",
        Answer::Undecided => "Answer: undecided. Try a larger --budget, on an idle machine.",
    };
    let mut words = words.to_owned();
    if let Some(choice) = &advice.recommended {
        let states = |verdict| states_with(&choice.times, verdict);
        let subject = match choice.as_is {
            true => in_its_language(choice),
            false => "With `path` set to the new file, the call below".to_owned(),
        };
        words += &format!(
            " {subject} beats the usual loader {}",
            states(Verdict::Faster)
        );
        words += &match choice.has(Verdict::Slower) {
            true => format!(", but loses to it {}.", states(Verdict::Slower)),
            false => ".".to_owned(),
        };
    }
    if advice.disk_is_the_limit && advice.answer == Answer::ChangeLoader {
        words += match is_remote {
            true => " The quickest load is at the limit of the transfer.",
            false => " The quickest cold load is at the limit of your disk.",
        };
    }
    words
}

fn in_its_language(choice: &Choice) -> String {
    let kind = match choice.delivers {
        Mode::Owned => "",
        Mode::View => ", for views,",
    };
    format!("{}{}{kind}", choice.loader, language(choice))
}

fn language(choice: &Choice) -> String {
    match choice.loader.contains(choice.language) {
        true => String::new(),
        false => format!(" in {}", choice.language),
    }
}

/// The command that makes the converted file, beside the working folder's other files.
pub fn convert_command(conversion: &Conversion, path: Option<&Path>) -> String {
    let path = path.unwrap_or(Path::new("MODEL"));
    let stem = path
        .file_stem()
        .filter(|_| !path.is_dir())
        .unwrap_or("model".as_ref());
    let has_planes = conversion.choice.file.contains("planes");
    let (suffix, flag) = if has_planes {
        ("-planes", " --planes")
    } else {
        ("-converted", "")
    };
    let out = format!("./{}{suffix}.zt", stem.display());
    let [path, out] = [path.display().to_string(), out].map(|it| text::shell_word(&it));
    format!("zt convert {path} -o {out}{flag}")
}

fn model(model: &ModelInfo, disk_seconds: Option<f64>) -> String {
    let mut types = Vec::from_iter(&model.types);
    types.sort_by_key(|(_, bytes)| std::cmp::Reverse(**bytes));
    let types = Vec::from_iter(types.into_iter().map(|(name, _)| name.clone()));
    let files = match model.files {
        1 => String::new(),
        count => format!(" in {count} files"),
    };
    let disk = model
        .disk
        .as_ref()
        .map_or(String::new(), |disk| format!(" on {}", disk.label()));
    let mut words = format!(
        "{} is {} of {}{files}, with {} tensors of {}. It lies on {}{disk}.",
        model.name,
        text::bytes(model.file_bytes),
        model.format,
        model.tensors,
        text::list(&types),
        model.store.as_ref().unwrap_or(&model.file_system),
    );
    if let Some((tensors, bytes)) = model.timed_tensors.zip(model.timed_bytes) {
        words += &format!(
            " That is too much for the memory or the budget, so every figure is for a part: the \
             first {tensors} tensors, which hold {}, or {:.0}% of the model.",
            text::bytes(bytes),
            100.0 * bytes as f64 / model.bytes() as f64,
        );
    }
    if let Some(seconds) = disk_seconds {
        words += &format!(
            " Reading the bare bytes from there takes {}.",
            text::seconds(seconds)
        );
    }
    words
}

fn table(advice: &Advice) -> Table {
    let states = (advice.model.store.as_ref()).map_or(&ON_DISK[..], |_| &AT_A_URL);
    let headings = states.iter().map(|(_, heading)| *heading);
    let mut table = Table::new(["Loader", "Gives"].into_iter().chain(headings));
    for choice in &advice.choices {
        let time = |cache| {
            let Some(it) = choice.times.get(&cache) else {
                return String::new();
            };
            let doubt = if it.verdict == Some(Verdict::Undecided) {
                "?"
            } else {
                "×"
            };
            let speedup = it.speedup.filter(|_| it.verdict.is_some());
            let speedup = speedup.map_or(String::new(), |it| format!("{it:.1}{doubt}"));
            format!("{} {speedup:>5}", text::seconds(it.seconds))
        };
        let name = match choice.as_is {
            true => choice.loader.clone(),
            false => format!("converted to {}", choice.file),
        };
        let gives = match choice.delivers {
            Mode::Owned => "owned",
            Mode::View => "views",
        };
        table.row(
            [name, gives.to_owned()]
                .into_iter()
                .chain(states.iter().map(|it| time(it.0))),
        );
    }
    table
}

fn recommendation(pick: &Pick) -> String {
    let it: &Choice = &pick.choice;
    let language = language(it);
    let memory = it
        .private_memory_bytes
        .map(|bytes| format!(", with {} of memory", text::bytes(bytes)));
    let mut words = format!("{}{language}{}.", it.loader, memory.unwrap_or_default());
    words += &match pick.is_usual {
        true => " That is the usual loader.".to_owned(),
        false => format!(
            " Against the usual loader it is {}.",
            by_state(&it.times, comparison)
        ),
    };
    if !pick.level_with.is_empty() {
        words += &format!(
            " It could not be told apart from {}.",
            pick.level_with.join("; ")
        );
    }
    for (&cache, winner) in &pick.beaten_by {
        words += &format!(" It is slower than {winner} {}.", state(cache));
    }
    words
}

/// The states in which the converted file loads faster, if there are others in which it is slower.
fn pays_only_in(conversion: &Conversion) -> Option<String> {
    let states = |verdict| states_with(&conversion.against_as_is, verdict);
    (!states(Verdict::Slower).is_empty()).then(|| states(Verdict::Faster))
}

fn states_with(times: &BTreeMap<Cache, Timing>, verdict: Verdict) -> String {
    let times = times.iter().filter(|it| it.1.verdict == Some(verdict));
    text::list(&Vec::from_iter(
        times.map(|(&cache, _)| state(cache).to_owned()),
    ))
}

fn converting(conversion: &Conversion) -> String {
    let only = pays_only_in(conversion).map_or(String::new(), |it| format!(" only {it}"));
    let verdict = match (conversion.pays_in_time, conversion.pays_in_size) {
        (Some(true), true) => &format!("pays in size, and in time{only}"),
        (Some(true), false) => &format!("pays in time{only}"),
        (Some(false), true) => "pays in size, but not in time",
        (Some(false), false) => "does not pay, so keep your file",
        (None, true) => "pays in size, and in time it is undecided",
        (None, false) => "saves no space, and in time it is undecided",
    };
    let size = conversion
        .size_ratio
        .map(|ratio| format!("is {:.0}% of the size, and ", 100.0 * ratio));
    format!(
        "Converting {verdict}. As {} the file {}against the quickest load of your own is {}.",
        conversion.choice.file,
        size.unwrap_or_default(),
        by_state(&conversion.against_as_is, comparison),
    )
}

fn caveats(advice: &Advice) -> Vec<String> {
    let distrusted = advice.distrusted.iter().map(|&cache| {
        format!(
            "The race {} cannot be trusted: a twin of the usual loader came out different.",
            state(cache)
        )
    });
    let beyond = advice.usual_reads_beyond_the_part.then(|| {
        "The usual loader read more than the timed part, so the speed-ups are too large.".to_owned()
    });
    let mut reasons: BTreeMap<&String, Vec<String>> = BTreeMap::new();
    for (name, reason) in &advice.problems {
        reasons.entry(reason).or_default().push(name.clone());
    }
    let problems = reasons
        .into_iter()
        .map(|(reason, names)| match names.len() {
            count @ 3.. => format!("Some times of {count} loaders are missing: {reason}."),
            _ => format!(
                "Some times of {} are missing: {reason}.",
                text::list(&names)
            ),
        });
    let downloads =
        advice.model.store.as_ref().map(|_| {
            "For a loader that runs after a download, `path` is the local copy.".to_owned()
        });
    distrusted
        .chain(beyond)
        .chain(downloads)
        .chain(problems)
        .collect()
}

/// Such as `4.10× (3.80–4.40) as fast`.
fn comparison(timing: &Timing) -> Option<String> {
    Some(
        match (timing.verdict?, timing.speedup_low.zip(timing.speedup_high)) {
            (Verdict::Same, _) => "the same".to_owned(),
            (Verdict::Faster | Verdict::Slower, Some((low, high))) => {
                let [speedup, low, high] = [timing.speedup?, low, high].map(text::figure);
                format!("{speedup}× as fast (95%: {low}–{high})")
            }
            _ => "undecided".to_owned(),
        },
    )
}

/// Such as `400 ms cold, 30 ms on a restart and 30 ms warm`.
fn by_state(times: &BTreeMap<Cache, Timing>, words: fn(&Timing) -> Option<String>) -> String {
    let parts = times
        .iter()
        .filter_map(|(&cache, it)| Some(format!("{} {}", words(it)?, state(cache))));
    Some(text::list(&Vec::from_iter(parts)))
        .filter(|it| !it.is_empty())
        .unwrap_or("not measured".into())
}

fn state(cache: Cache) -> &'static str {
    match cache {
        Cache::Cold => "when cold",
        Cache::Idle => "from idle",
        Cache::Reload => "on a restart",
        Cache::Saved => "after a save",
        Cache::Warm => "when warm",
        Cache::Remote => "from the store",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::advice::tests::{RESTART, USUAL, advice};

    #[test]
    fn an_answer_names_its_loader_with_its_losses_and_gives_its_call() {
        let it = advice(9, &[USUAL, ("zt_read_st", [300, 900, 300])]);
        assert_eq!(
            answer(&it),
            "Answer: keep your file, and change the loader. ztensor in Rust beats the usual \
             loader when cold, but loses to it on a restart."
        );
        assert!(screen(&it, None).contains("zt_read_st(path)"));
    }

    #[test]
    fn a_conversion_that_loses_when_warm_is_advised_only_for_cold_loads() {
        let told = |warm| {
            let field = [
                USUAL,
                ("zt_read_st", [200, 0, 90]),
                ("ztensor_planes", [140, 0, warm]),
            ];
            let it = advice(9, &field);
            [answer(&it), converting(it.conversion.as_ref().unwrap())]
                .map(|words| words.split('.').next().unwrap().to_owned())
        };
        assert_eq!(
            told(150),
            [
                "Answer: convert the file if what counts is the load when cold, and otherwise keep it",
                "Converting pays in size, and in time only when cold"
            ]
        );
        assert_eq!(
            told(60),
            [
                "Answer: convert the file",
                "Converting pays in size, and in time"
            ]
        );
    }

    #[test]
    fn the_screen_shows_that_views_beat_an_owned_load_on_a_restart() {
        insta::assert_snapshot!(screen(
            &advice(9, &RESTART),
            Some(Path::new("/my models/it's.safetensors"))
        ));
    }
}
