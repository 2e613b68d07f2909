//! The advice on one model, in words: a short screen with the answer first, and more in the report.

use std::collections::BTreeMap;
use std::path::Path;

use super::provenance::emulated;
use super::sentences::speed;
use crate::analysis::advice::{Advice, Answer, Choice, Conversion, Pick, Timing};
use crate::analysis::select::cache_words;
use crate::analysis::startup::Startup;
use crate::model::{Cache, Mode, Verdict};
use crate::text::{self, Table};

/// With the four lines that say where the results are, this fills a terminal of 24.
const SCREEN_LINES: usize = 20;
/// Below this share of a start-up, the read is not worth hiding.
const WORTH_HIDING: f64 = 0.2;

/// A part of the advice.
pub enum Block {
    /// The answer itself.
    Lead(String),
    Paragraph(String),
    /// A line to paste, which is never broken.
    Code(String),
    Table(Table),
}

/// How much a part is needed on the screen. Parts are left out from the last kind on until it fits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Always,
    Evidence,
    Alternative,
    Background,
    ReportOnly,
}

fn write(block: &Block) -> String {
    match block {
        Block::Lead(words) | Block::Paragraph(words) => text::paragraph(words, ""),
        Block::Code(line) => format!("    {}\n", text::visible(line)),
        Block::Table(table) => format!("\n{table}\n"),
    }
}

/// The first lines of the [`screen`]: the answer, and what to paste.
pub fn opening(advice: &Advice) -> String {
    parts(advice, None)[0].1.iter().map(write).collect()
}

/// The advice as one screen of a terminal. `path` is what the calls are given.
pub fn screen(advice: &Advice, path: Option<&Path>) -> String {
    let parts = parts(advice, path)
        .into_iter()
        .filter(|it| it.0 < Need::ReportOnly);
    let mut parts =
        Vec::from_iter(parts.map(|(need, it)| (need, String::from_iter(it.iter().map(write)))));
    // A long line of code takes several of the terminal's.
    let height = |part: &(Need, String)| -> usize {
        part.1
            .lines()
            .map(|it| it.chars().count().div_ceil(text::COLUMNS).max(1))
            .sum()
    };
    while parts.iter().map(height).sum::<usize>() > SCREEN_LINES {
        let spare = (0..parts.len()).filter(|&it| parts[it].0 > Need::Always);
        let Some(least) = spare.max_by_key(|&it| parts[it].0) else {
            break;
        };
        parts.remove(least);
    }
    parts.into_iter().map(|it| it.1).collect()
}

/// All of the advice, for a report. A stored run does not know the model's path.
pub fn blocks(advice: &Advice) -> Vec<Block> {
    parts(advice, None)
        .into_iter()
        .flat_map(|it| it.1)
        .collect()
}

fn parts(advice: &Advice, path: Option<&Path>) -> Vec<(Need, Vec<Block>)> {
    let say = |need, words: String| (need, vec![Block::Paragraph(words)]);
    let mut answer = vec![Block::Lead(answer(advice))];
    let conversion = advice.conversion.as_ref();
    if let Some(choice) = &advice.recommended {
        let mut path = path.map(Path::to_owned);
        if let Some(conversion) = conversion.filter(|_| !choice.as_is) {
            answer.push(Block::Code(convert_command(conversion, path.as_deref())));
            path = Some(converted_path(conversion, path.as_deref()).into());
        }
        answer.extend(path.map(|it| Block::Code(assignment(advice, &it))));
        answer.push(Block::Code(choice.call.clone()));
    }
    let mut parts = vec![(Need::Always, answer)];
    let limits = [fine_print(advice), limits(advice)].concat();
    parts.extend((!limits.is_empty()).then(|| say(Need::Always, limits.join(" "))));
    if let Some(it) = &advice.startup {
        parts.push((Need::Always, startup(it, path)));
    }
    if let Some(usual) = &advice.usual {
        let picks = [&advice.owned, &advice.views].map(|it| it.as_ref().map(|it| &it.choice));
        let wanted = [
            Some(usual),
            advice.recommended.as_ref(),
            conversion.map(|it| &it.choice),
        ];
        let wanted = Vec::from_iter(wanted.into_iter().chain(picks).flatten());
        let is_wanted = |it: &&Choice| wanted.iter().any(|other| it.is(other));
        let few = Vec::from_iter(advice.choices.iter().filter(is_wanted));
        parts.push((Need::Evidence, vec![Block::Table(table(&few))]));
    }
    parts.extend(advice.alternative().map(|choice| {
        let mut words = format!("To own the tensors, use {}", name(choice));
        if let Some(it) = choice.times.get(&Cache::Idle) {
            let speedup = it.speedup.filter(|&it| it < 1.0);
            words.extend(speedup.map(|speedup| match it.verdict {
                Some(Verdict::Slower) => format!(", which is {} from idle", speed(speedup)),
                Some(Verdict::Same) => String::new(),
                _ => format!(", which seems {} from idle", speed(speedup)),
            }));
        }
        words.push(':');
        (
            Need::Alternative,
            vec![Block::Paragraph(words), Block::Code(choice.call.clone())],
        )
    }));
    if let Some(conversion) = conversion.filter(|_| advice.answer != Answer::Convert) {
        let mut blocks = vec![Block::Paragraph(converting(conversion))];
        blocks.extend(
            conversion
                .pays_in_size
                .then(|| Block::Code(convert_command(conversion, path))),
        );
        parts.push((Need::Alternative, blocks));
    }
    parts.push(say(Need::Background, model(advice)));
    parts.extend(
        problems(advice)
            .into_iter()
            .map(|words| say(Need::Background, words)),
    );
    parts.push((Need::ReportOnly, details(advice)));
    parts
}

/// What share of a start-up is the read, and so whether any loader can help.
fn startup(it: &Startup, path: Option<&Path>) -> Vec<Block> {
    let percent = |seconds: f64| 100.0 * seconds / it.seconds;
    let facts = format!(
        "A cold start with transformers took {}: {} of imports, and {:.0}% for the read.",
        seconds(it.seconds),
        seconds(it.import_seconds),
        percent(it.read_seconds),
    );
    if it.read_seconds < WORTH_HIDING * it.seconds {
        let most = percent(it.most_saved_seconds).ceil();
        return vec![Block::Paragraph(format!(
            "{facts} No loader can save more than {most}% of that start."
        ))];
    }
    let path = path.map_or("MODEL".to_owned(), |it| it.display().to_string());
    vec![
        Block::Paragraph(format!(
            "{facts} To read during the imports, put this before them:"
        )),
        Block::Code(format!(
            "import ztensor; ztensor.prefetch({})",
            text::json(&path).unwrap_or_default()
        )),
    ]
}

/// The whole advice in a sentence or two.
pub fn answer(advice: &Advice) -> String {
    let Some(usual) = &advice.usual else {
        return "No loader could be timed on this model.".to_owned();
    };
    let (language, usual_name) = (advice.language, name(usual));
    let place = match advice.storage.is_local() {
        true => format!("In {language}"),
        false => format!("In {language} on {}", advice.storage.label()),
    };
    let Some(choice) = &advice.recommended else {
        let (&cache, time) = usual
            .times
            .first_key_value()
            .expect("a finalist has a time");
        let takes = format!("takes {} {}", seconds(time.seconds), cache_words(cache)[1]);
        let limit = if advice.model.store.is_some() {
            "the transfer"
        } else {
            "the storage"
        };
        return match advice.answer {
            Answer::Undecided => format!(
                "{place}, no loader was shown to beat {usual_name}, which {takes}. That is undecided: \
                 try a larger --budget, on a quiet machine."
            ),
            Answer::DiskIsTheLimit => format!(
                "{place}, keep your file and {usual_name}. It {takes}, and {limit} is the limit."
            ),
            _ => format!(
                "{place}, keep your file and {usual_name}. It {takes}, and nothing was faster."
            ),
        };
    };
    let action = match advice.conversion.as_ref().filter(|_| !choice.as_is) {
        None => format!("keep your file and load it with {}", name(choice)),
        Some(conversion) => match pays_only_in(conversion) {
            Some(states) => format!("convert the file if what counts is the load {states}"),
            None => "convert the file".to_owned(),
        },
    };
    let mut gains = choice
        .times
        .iter()
        .filter(|it| it.1.verdict == Some(Verdict::Faster));
    let gain = gains.find_map(|(&cache, new)| {
        let (old, new) = (usual.times.get(&cache)?.seconds, new.seconds);
        (old > new).then(|| {
            format!(
                " That saves {} {}: {} against {} with {usual_name}, or {}.",
                seconds(old - new),
                cache_words(cache)[1],
                seconds(new),
                seconds(old),
                speed(old / new),
            )
        })
    });
    format!("{place}, {action}.{}", gain.unwrap_or_default())
}

/// What to know before following the answer.
fn fine_print(advice: &Advice) -> Vec<String> {
    let (Some(choice), Some(usual)) = (&advice.recommended, &advice.usual) else {
        return Vec::new();
    };
    let mut sentences = Vec::new();
    let losses = choice
        .times
        .iter()
        .filter(|it| it.1.verdict == Some(Verdict::Slower));
    let losses = Vec::from_iter(losses.filter_map(|(&cache, it)| {
        let speedup = usual.times.get(&cache)?.seconds / it.seconds;
        let figure = if speedup < 1.0 {
            speed(speedup)
        } else {
            "slower".to_owned()
        };
        Some(format!("{figure} {}", cache_words(cache)[1]))
    }));
    sentences.extend((!losses.is_empty()).then(|| format!("But it is {}.", text::list(&losses))));
    let idle = choice.times.get(&Cache::Idle);
    sentences.extend(match idle.and_then(|it| it.verdict.zip(it.speedup)) {
        _ if advice.model.store.is_some() => None,
        Some((Verdict::Slower, _)) => None,
        Some((Verdict::Faster, _)) => {
            Some("It also wins from idle, as when a service starts.".to_owned())
        }
        Some((Verdict::Same, _)) => {
            Some("From idle, as when a service starts, it gains nothing.".to_owned())
        }
        Some((Verdict::Undecided, speedup)) => Some(format!(
            "From idle, as when a service starts, it seems {}, but that is undecided.",
            speed(speedup)
        )),
        None => Some("It was not tested from idle.".to_owned()),
    });
    let is_news = choice.delivers == Mode::View && usual.delivers != Mode::View;
    sentences.extend(is_news.then(|| "Views need the file to stay unchanged.".to_owned()));
    sentences
}

/// What the figures do not cover, and what no loader can help.
fn limits(advice: &Advice) -> Vec<String> {
    let model = &advice.model;
    let runtime = match model.format.as_str() {
        "onnx" => Some(
            "This reads weights only, and will not speed up an ONNX runtime. No conversion is \
             offered, since it would drop the graph.",
        ),
        "gguf" => Some("This reads tensors only, and will not speed up llama.cpp."),
        _ => None,
    };
    let part = model.timed_bytes.map(|bytes| {
        let percent = 100.0 * bytes as f64 / model.bytes() as f64;
        let beyond = match advice.usual_reads_beyond_the_part {
            true => " The usual loader read more than that, so the gains are too large.",
            false => "",
        };
        format!(
            "Times are for the first {}, or {percent:.0}% of the model.{beyond}",
            text::bytes(bytes)
        )
    });
    let states = Vec::from_iter(
        advice
            .distrusted
            .iter()
            .map(|&it| cache_words(it)[1].to_owned()),
    );
    let distrust = (!states.is_empty()).then(|| {
        format!(
            "Times {} cannot be trusted: the usual loader differed from itself.",
            text::list(&states)
        )
    });
    let is_download = |it: &Choice| it.loader.contains("after a download");
    let download = (advice.recommended.as_ref().is_some_and(is_download))
        .then(|| "`path` has to be the local copy.".to_owned());
    let sentences = [runtime.map(String::from), part, distrust, download];
    sentences.into_iter().flatten().collect()
}

/// A choice in words. All choices share their language, so it goes unsaid.
fn name(choice: &Choice) -> String {
    let loader = choice.loader.trim_start_matches("Python ");
    match choice.delivers {
        _ if !choice.as_is => format!("converted to {}", choice.file),
        Mode::View if !loader.contains("views") => format!("{loader} (views)"),
        _ => loader.to_owned(),
    }
}

fn seconds(value: f64) -> String {
    format!("{} s", text::figure(value))
}

/// The line of code that sets `path`.
fn assignment(advice: &Advice, path: &Path) -> String {
    let path = path.display().to_string();
    match advice.language {
        "Python" => format!("path = {}", text::json(&path).unwrap_or_default()),
        _ => format!("let path = {path:?};"),
    }
}

/// The command that makes the converted file, beside the working folder's other files.
pub fn convert_command(conversion: &Conversion, path: Option<&Path>) -> String {
    let out = converted_path(conversion, path);
    let flag = if has_planes(conversion) {
        " --planes"
    } else {
        ""
    };
    let path = path.map_or("MODEL".to_owned(), |it| it.display().to_string());
    let [path, out] = [path, out].map(|it| text::shell_word(&it));
    format!("zt convert {path} -o {out}{flag}")
}

fn converted_path(conversion: &Conversion, path: Option<&Path>) -> String {
    let stem = path.filter(|it| !it.is_dir()).and_then(Path::file_stem);
    let suffix = if has_planes(conversion) {
        "planes"
    } else {
        "converted"
    };
    format!(
        "./{}-{suffix}.zt",
        stem.unwrap_or("model".as_ref()).display()
    )
}

fn has_planes(conversion: &Conversion) -> bool {
    conversion.choice.file.contains("planes")
}

fn model(advice: &Advice) -> String {
    let model = &advice.model;
    let disk = model
        .disk
        .as_ref()
        .map(|disk| format!(" on {}", disk.label()));
    let place = match &model.store {
        Some(store) => store.clone(),
        None if !advice.storage.is_local() => advice.storage.label(),
        None => model.file_system.clone() + &disk.unwrap_or_default(),
    };
    let floor = advice
        .disk_seconds
        .map(|it| format!(", whose bare bytes take {}", text::seconds(it)));
    format!(
        "{} is {} of {} in {} tensors, on {place}{}.",
        model.name,
        text::bytes(model.file_bytes),
        model.format,
        model.tensors,
        floor.unwrap_or_default(),
    )
}

/// The medians of `choices`, of which the first is the usual loader.
fn table(choices: &[&Choice]) -> Table {
    let states = Vec::from_iter(choices[0].times.keys().copied());
    let headings = states.iter().map(|&it| cache_words(it)[0]);
    let mut table = Table::new(["Loader"].into_iter().chain(headings));
    for choice in choices {
        let time = |cache| {
            choice
                .times
                .get(cache)
                .map_or("-".to_owned(), |it| text::seconds(it.seconds))
        };
        table.row([name(choice)].into_iter().chain(states.iter().map(time)));
    }
    table
}

/// The states in which the converted file loads faster, if there are others in which it is slower.
fn pays_only_in(conversion: &Conversion) -> Option<String> {
    let states = |verdict| {
        let times = conversion
            .against_as_is
            .iter()
            .filter(|it| it.1.verdict == Some(verdict));
        Vec::from_iter(times.map(|it| cache_words(*it.0)[1].to_owned()))
    };
    (!states(Verdict::Slower).is_empty()).then(|| text::list(&states(Verdict::Faster)))
}

/// For a conversion that is not the answer.
fn converting(conversion: &Conversion) -> String {
    let time = match conversion.pays_in_time {
        Some(false) => "saves no time",
        _ => "was not shown to save time",
    };
    match conversion.size_ratio.filter(|_| conversion.pays_in_size) {
        Some(ratio) => format!(
            "Converting {time}, but makes the file {:.0}% smaller:",
            100.0 * (1.0 - ratio)
        ),
        None => format!("Converting {time}, and saves no space."),
    }
}

fn problems(advice: &Advice) -> Vec<String> {
    let mut reasons: BTreeMap<&String, Vec<String>> = BTreeMap::new();
    for (name, reason) in &advice.problems {
        reasons.entry(reason).or_default().push(name.clone());
    }
    let sentence = |(reason, names): (&String, Vec<String>)| {
        format!(
            "Some times of {} are missing: {reason}.",
            text::list(&names)
        )
    };
    reasons.into_iter().map(sentence).collect()
}

/// Each pick with its intervals, and every finalist.
fn details(advice: &Advice) -> Vec<Block> {
    let mut blocks = Vec::from_iter(emulated([advice.storage]).map(Block::Paragraph));
    let picks = [
        ("To own the tensors", &advice.owned),
        (
            "For views, which take little memory but need the file to stay",
            &advice.views,
        ),
    ];
    for (purpose, pick) in picks
        .into_iter()
        .filter_map(|it| Some((it.0, it.1.as_ref()?)))
    {
        blocks.push(Block::Paragraph(format!(
            "{purpose}: {}",
            recommendation(pick)
        )));
        blocks.push(Block::Code(pick.choice.call.clone()));
    }
    blocks.extend(advice.conversion.as_ref().map(|it| {
        let (file, times) = (&it.choice.file, comparisons(&it.against_as_is));
        Block::Paragraph(format!(
            "As {file}, against the quickest load of your own file, it is {times}."
        ))
    }));
    if advice.usual.is_some() {
        blocks.push(Block::Paragraph("All finalists:".to_owned()));
        blocks.push(Block::Table(table(&Vec::from_iter(&advice.choices))));
    }
    blocks
}

fn recommendation(pick: &Pick) -> String {
    let it = &pick.choice;
    let memory = it
        .private_memory_bytes
        .map(|it| format!(", with {} of memory", text::bytes(it)));
    let mut words = format!("{}{}.", name(it), memory.unwrap_or_default());
    words += &match pick.is_usual {
        true => " That is the usual loader.".to_owned(),
        false => format!(
            " Against the usual loader it is {}.",
            comparisons(&it.times)
        ),
    };
    if !pick.level_with.is_empty() {
        words += &format!(
            " It could not be told apart from {}.",
            pick.level_with.join("; ")
        );
    }
    for (&cache, winner) in &pick.beaten_by {
        words += &format!(" It is slower than {winner} {}.", cache_words(cache)[1]);
    }
    words
}

/// Such as `4.1 times faster (95%: 3.80–4.40) when cold and the same when warm`.
fn comparisons(times: &BTreeMap<Cache, Timing>) -> String {
    let comparison = |(&cache, it): (&Cache, &Timing)| {
        let words = match (it.verdict?, it.speedup_low.zip(it.speedup_high)) {
            (Verdict::Same, _) => "the same".to_owned(),
            (Verdict::Faster | Verdict::Slower, Some((low, high))) => {
                let ends = if low > 1.0 {
                    [low, high]
                } else {
                    [high.recip(), low.recip()]
                };
                let [low, high] = ends.map(text::figure);
                format!("{} (95%: {low}–{high} times)", speed(it.speedup?))
            }
            _ => "undecided".to_owned(),
        };
        Some(format!("{words} {}", cache_words(cache)[1]))
    };
    let words = text::list(&Vec::from_iter(times.iter().filter_map(comparison)));
    if words.is_empty() {
        "not measured".to_owned()
    } else {
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::advice::tests::{RESTART, USUAL, advice, after_idle};

    fn on_one_line(advice: &Advice) -> String {
        screen(advice, None).replace('\n', " ")
    }

    #[test]
    fn the_answer_comes_first_with_its_seconds_its_call_and_its_losses() {
        let screen = on_one_line(&advice(9, &[USUAL, ("zt_read_st", [300, 900, 300])]));
        let start = "In Rust, keep your file and load it with ztensor. That saves 0.0944 s when \
                     cold: 0.307 s against 0.402 s with safetensors, or 1.3 times faster.     \
                     zt_read_st(path) But it is 3.0 times slower on a restart. It was not tested \
                     from idle.";
        assert!(screen.starts_with(start), "{screen}");
    }

    #[test]
    fn a_loss_from_idle_is_told_and_leaves_the_choice_as_it_was() {
        let told = |time| on_one_line(&after_idle(&[(USUAL.0, 700), ("st_views", time)]));
        for (time, words) in [
            (2100, "But it is 3.0 times slower from idle."),
            (700, "it gains nothing"),
            (350, "It also wins from idle"),
        ] {
            let told = told(time);
            assert!(
                told.contains(words) && told.contains("with st_views."),
                "{told}"
            );
        }
    }

    #[test]
    fn so_is_a_loss_of_the_owned_load_that_is_offered_beside_it() {
        let times = [(USUAL.0, 700), ("st_views", 350), ("zt_read_st", 2100)];
        let told = on_one_line(&after_idle(&times));
        let words = "use ztensor, which is 3.0 times slower from idle:     zt_read_st(path)";
        assert!(told.contains(words), "{told}");
    }

    #[test]
    fn a_prefetch_is_called_for_only_where_the_read_is_much_of_a_start() {
        let told = |cold| {
            let mut it = advice(9, &RESTART);
            it.startup = crate::analysis::startup::tests::startup(cold);
            on_one_line(&it)
        };
        let words = "4% for the read. No loader can save more than 13% of that start.";
        assert!(told([2000, 250, 150]).contains(words));
        let slow = told([2000, 300, 5700]);
        assert!(slow.contains("71% for the read") && slow.contains("prefetch(\"MODEL\")"));
    }

    #[test]
    fn a_conversion_that_loses_when_warm_is_advised_only_for_cold_loads() {
        let told = |warm| {
            let field = [
                USUAL,
                ("zt_read_st", [200, 0, 90]),
                ("ztensor_planes", [140, 0, warm]),
            ];
            let screen = screen(&advice(9, &field), Some(Path::new("m.safetensors")));
            assert!(screen.contains("let path = \"./m-planes.zt\";"), "{screen}");
            screen.split('.').next().unwrap().to_owned()
        };
        assert_eq!(
            told(150),
            "In Rust, convert the file if what counts is the load when cold"
        );
        assert_eq!(told(60), "In Rust, convert the file");
    }

    #[test]
    fn the_screen_keeps_its_limits_and_its_height_however_much_there_is_to_say() {
        let mut it = advice(9, &RESTART);
        (it.model.format, it.model.timed_bytes) = ("onnx".to_owned(), Some(1 << 20));
        it.problems = (0..9)
            .map(|n| (format!("loader{n}"), "why ".repeat(40 + n)))
            .collect();
        let screen = screen(&it, Some(Path::new(&"long/".repeat(30))));
        assert!(screen.lines().count() <= SCREEN_LINES, "{screen}");
        let words = screen.replace('\n', " ");
        assert!(
            words.contains("will not speed up an ONNX runtime")
                && words.contains("1% of the model")
        );
    }

    #[test]
    fn the_opening_ends_with_the_line_to_paste() {
        let advice = advice(9, &RESTART);
        let opening = opening(&advice);
        assert!(opening.ends_with("    st_views(path)\n"), "{opening}");
        assert!(screen(&advice, None).starts_with(&opening));
    }

    #[test]
    fn the_screen_shows_that_views_beat_an_owned_load_on_a_restart() {
        insta::assert_snapshot!(screen(
            &advice(9, &RESTART),
            Some(Path::new("/my models/it's.safetensors"))
        ));
    }
}
