use tempfile::TempDir;

use super::*;
use crate::render::fixture::{judged, loads};

const README: &str = "Intro\n<!-- ztbench table headline -->\n<!-- ztbench end -->\nOutro\n";

fn checkout() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("README.md"), README).unwrap();
    root
}

fn publish(
    root: &TempDir,
    run: &crate::render::fixture::Recorded,
    name: &str,
) -> Result<Vec<String>> {
    let folder = root.path().join("results/local/run");
    run.write(&folder)?;
    add_run(root.path(), &folder, name, false)
}

fn stale(root: &TempDir) -> Vec<String> {
    let pages = Publication::read(root.path()).unwrap().pages().unwrap();
    pages.into_iter().flat_map(|page| page.stale).collect()
}

/// Rewrites every page, and returns the one at `path`.
fn rewrite(root: &TempDir, path: &str) -> String {
    let publication = Publication::read(root.path()).unwrap();
    for page in publication.pages().unwrap() {
        publication.rewrite(&page).unwrap();
    }
    fs::read_to_string(root.path().join(path)).unwrap()
}

#[test]
fn with_nothing_published_only_a_block_that_claims_figures_is_stale() {
    let root = checkout();
    assert_eq!(stale(&root), [""; 0]);
    let claimed = rewrite(&root, "README.md").replace(NOT_PUBLISHED, "| ztensor | 1 ms |\n");
    assert_eq!(stale(&root), [""; 0]);
    fs::write(root.path().join("README.md"), claimed).unwrap();
    assert_eq!(stale(&root), ["headline"]);
}

#[test]
fn tables_follow_the_newest_release_and_an_edited_figure_is_caught() {
    let root = checkout();
    let mut late = loads(&[("raw", 100), ("gguf", 700)]);
    late.info.date = "2031-01-01T00:00:00Z".to_owned();
    publish(&root, &loads(&[("raw", 100), ("gguf", 250)]), "0.10.0").unwrap();
    publish(&root, &late, "0.9.0").unwrap();
    assert_eq!(stale(&root), ["headline"]);

    let readme = rewrite(&root, "README.md");
    assert!(
        readme.contains("| ggus on GGUF | gguf 1.0 | 250 \\[245–255\\] |\n"),
        "{readme}"
    );
    assert!(readme.starts_with("Intro\n") && readme.ends_with("end -->\nOutro\n"));
    assert_eq!(stale(&root), [""; 0]);
    fs::write(root.path().join("README.md"), readme.replace('\n', "\r\n")).unwrap();
    assert_eq!(stale(&root), [""; 0]);
    fs::write(root.path().join("README.md"), readme.replace("250", "150")).unwrap();
    assert_eq!(stale(&root), ["headline"]);
}

#[test]
fn a_page_in_docs_links_its_chart_and_keeps_its_examples() {
    let root = checkout();
    let example = format!("```\n{README}```\n");
    let page = format!("{example}<!-- ztbench chart write-mixed -->\n<!-- ztbench end -->\n");
    fs::create_dir(root.path().join("docs")).unwrap();
    fs::write(root.path().join("docs/a.md"), page).unwrap();
    publish(&root, &loads(&[("gguf", 1)]), "1").unwrap();
    let page = rewrite(&root, "docs/a.md");
    assert!(page.starts_with(&example) && page.contains("](../plots/write-mixed.png)"));
}

#[test]
fn a_block_may_name_its_run_and_only_the_charts_that_are_shown_are_drawn() {
    let root = checkout();
    let mut newer = loads(&[("gguf", 250)]);
    newer.info.date = "2031-01-01T00:00:00Z".to_owned();
    publish(&root, &loads(&[("gguf", 700)]), "1.0").unwrap();
    publish(&root, &newer, "2.0").unwrap();
    let drawn = |marks: &[&str]| {
        let block = |mark: &&str| format!("<!-- ztbench {mark} -->\n<!-- ztbench end -->\n");
        let page = String::from_iter(marks.iter().map(block));
        fs::write(root.path().join("README.md"), page).unwrap();
        let publication = Publication::read(root.path()).unwrap();
        publication.draw(&publication.pages().unwrap()).unwrap();
        let files = fs::read_dir(root.path().join("plots")).unwrap();
        let mut names = Vec::from_iter(files.map(|it| it.unwrap().file_name()));
        names.sort();
        names
    };
    assert_eq!(
        drawn(&["chart headline", "chart load-mixed"]),
        ["load-mixed.png", "load-mixed.svg"]
    );
    assert_eq!(
        drawn(&[
            "chart 1.0/write-mixed",
            "table 1.0/headline",
            "chart 3.0/headline"
        ]),
        ["1.0-write-mixed.png", "1.0-write-mixed.svg"]
    );
    let readme = rewrite(&root, "README.md");
    for part in ["](plots/1.0-write-mixed.png)", "| 700 ", NOT_PUBLISHED] {
        assert!(readme.contains(part), "{readme}");
    }
}

#[test]
fn a_page_of_one_run_lists_each_rival_that_was_not_beaten_and_needs_its_charts() {
    let root = checkout();
    let marks = "<!-- ztbench run newest -->\n<!-- ztbench end -->\n";
    fs::write(root.path().join("README.md"), marks).unwrap();
    assert_eq!(stale(&root), [""; 0]);
    let times = [
        ("ztensor", 10),
        ("zt_read_gguf", 30),
        ("gguf", 20),
        ("zt_read_st", 40),
        ("safetensors", 40),
        ("zt_read_npz", 50),
        ("npz", 90),
    ];
    let mut run = judged(&times);
    run.samples.retain(|it| !it.cell.task.is_write());
    publish(&root, &run, "1.0").unwrap();
    publish(&root, &judged(&times[..2]), "0.9").unwrap();
    let page = rewrite(&root, "README.md");
    let cases = page.split_once("### A rival").unwrap().1;
    let cases = cases.split_once("## Method").unwrap().0.lines();
    let cases = cases.filter(|it| it.contains(" ms") || it.starts_with('#'));
    assert_eq!(
        Vec::from_iter(cases.map(|it| it.rsplit("values) ").next().unwrap())),
        [
            "| ggus on GGUF: 20.0 ms | ztensor on GGUF: 30.0 ms |",
            "### A rival is about the same",
            "| safetensors: 40.0 ms | ztensor on safetensors: 40.0 ms |",
        ]
    );
    for part in ["](plots/1.0-load-mixed.png)", "Test CPU", "of ztensor 1.0."] {
        assert!(page.contains(part), "{page}");
    }
    assert_eq!(stale(&root), ["newest"]);
    let publication = Publication::read(root.path()).unwrap();
    publication.draw(&publication.pages().unwrap()).unwrap();
    assert_eq!(stale(&root), [""; 0]);
}

#[test]
fn a_rival_that_beat_the_ceiling_is_not_hidden_from_that_list() {
    let mut run = judged(&[("raw", 19), ("gguf", 10), ("ztensor", 20)]);
    run.samples.retain(|it| !it.cell.task.is_write());
    let run = Run::of_samples(Some(&run.info), &run.samples);
    let page = render::page::markdown_of("1.0", &run, |_| String::new());
    let case = "| ggus on GGUF: 10.0 ms | ztensor on .zt: 20.0 ms |";
    assert!(page.contains(case), "{page}");
}

#[test]
fn a_block_without_an_end_is_an_error_not_a_deletion() {
    let page = format!("<!-- ztbench table a -->\nProse\n{README}");
    let error = blocks::fill(&page, |_| String::new()).unwrap_err();
    assert_eq!(
        error.to_string(),
        "line 1: this block has no `<!-- ztbench end -->`"
    );
}

#[test]
fn only_a_whole_optimised_run_is_published_and_only_under_a_new_plain_name() {
    let root = checkout();
    let good = loads(&[("gguf", 1)]);
    publish(&root, &good, "taken").unwrap();
    type Spoil = fn(&mut crate::render::fixture::Recorded);
    let cases: [(&str, Spoil, &str); 7] = [
        ("a", |run| run.info.debug_build = true, "unoptimised"),
        ("a", |run| run.info.complete = false, "did not finish"),
        ("a", |run| run.info.shard = Some("1/2".into()), "one shard"),
        ("a", |run| run.samples.clear(), "measured nothing"),
        ("../a", |_| (), "cannot name"),
        ("local", |_| (), "cannot name"),
        ("taken", |_| (), "--force"),
    ];
    for (name, spoil, expected) in cases {
        let mut run = good.clone();
        spoil(&mut run);
        let message = publish(&root, &run, name).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert!(!root.path().join("results/a").exists());
}

#[test]
fn history_has_every_run_in_the_order_of_its_subjects_releases() {
    let root = checkout();
    let runs = [
        ("a", "1.10.0", "full"),
        ("b", "1.2.0", "quick"),
        ("c", "0.9.0", "side"),
    ];
    for (day, (name, version, sweep)) in (1..).zip(runs) {
        let mut run = loads(&[("mine", 200), ("npz", 300)][..1 + day % 2]);
        run.info.subjects = vec![crate::model::Subject {
            name: "mylib".to_owned(),
            version: version.to_owned(),
            commit: None,
            contenders: vec!["mine".to_owned()],
        }];
        (run.info.sweep, run.info.date) = (sweep.to_owned(), format!("2030-01-0{day}T00:00:00Z"));
        publish(&root, &run, name).unwrap();
    }
    let page = README.replace("headline", "history-load-warm");
    fs::write(root.path().join("README.md"), page).unwrap();
    let page = rewrite(&root, "README.md");
    assert!(
        page.contains("| 0.9.0 | 1.2.0 | 1.10.0 |") && page.contains("| mylib |"),
        "{page}"
    );
}

#[test]
fn a_repository_needs_no_readme_and_its_other_files_are_left_alone() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir_all(root.path().join("results/of another tool")).unwrap();
    fs::write(root.path().join("notes.md"), b"Latin-1: \xe9").unwrap();
    publish(&root, &loads(&[("gguf", 1)]), "1").unwrap();
    let publication = Publication::read(root.path()).unwrap();
    assert_eq!(publication.draw(&publication.pages().unwrap()).unwrap(), 0);
    assert!(!root.path().join("plots").exists());
}
