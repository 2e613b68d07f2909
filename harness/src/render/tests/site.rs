//! What the front page of a site is given to rank. `.ci/site` tests the page in a browser.

use serde_json::Value;

use super::*;

fn data(page: &str) -> Value {
    let script = page.split_once("id=\"data\">").unwrap().1;
    serde_json::from_str(script.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn only_races_that_can_be_believed_are_ranked_and_older_releases_only_on_request() {
    let field = |control| {
        [
            ("raw", 19),
            ("lazy", 10),
            ("gguf", 30),
            ("safetensors", 90),
            ("control", control),
        ]
    };
    let mut gate = judged(&field(90));
    gate.info.rule = Some([0.03, 0.1, 0.05]);
    let runs = [
        ("1.0", judged(&field(90))),
        ("2.0-a", judged(&field(90))),
        ("2.0-b", judged(&field(150))),
        ("3.0", gate),
    ];
    let runs = runs.map(|(name, it)| (name.to_owned(), stored(it)));
    let data = data(&html::index::page("Site", &runs, &[]).unwrap());
    let loads = data["races"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["facts"]["scenario"] != "write");
    let loads = loads.map(|it| {
        format!(
            "{} {} {}",
            it["report"],
            it["onRequest"],
            it["cells"].as_array().unwrap().len()
        )
    });
    assert_eq!(
        Vec::from_iter(loads),
        [
            r#""./2.0-a/report.html#race-2" [] 2"#,
            r#""./1.0/report.html#race-2" ["release"] 2"#
        ]
    );
    assert!(
        report(&runs[0].1)
            .contains("id=\"race-2\"><summary>mixed 512 MiB random f32: full_load warm<")
    );
}

#[test]
fn a_loader_is_one_row_under_backends_that_its_name_does_not_tell_apart() {
    let run = |backend| {
        let mut recording = judged(&[("py_torch", 10), ("py_npy", 20)]);
        for sample in &mut recording.samples {
            sample.cell.contender.backend = Some(backend);
        }
        (format!("1.0-{backend}"), stored(recording))
    };
    let runs = [crate::model::Backend::Numpy, crate::model::Backend::Torch].map(run);
    let data = data(&html::index::page("Site", &runs, &[]).unwrap());
    let loaders = data["loaders"].as_array().unwrap().iter();
    let names = Vec::from_iter(loaders.map(|it| it["name"].as_str().unwrap()));
    assert_eq!(names.len(), 3, "{names:?}");
    assert!(names.contains(&"Python torch"), "{names:?}");
}

#[test]
fn outside_text_stays_text_on_the_front_page() {
    let hostile = "</script><img src=x>\u{202e} #?";
    let runs = [(
        hostile.to_owned(),
        stored(loads(&[("gguf", 10), (hostile, 20)])),
    )];
    let page = html::index::page(hostile, &runs, &[]).unwrap();
    assert_eq!(page.matches("</script>").count(), 2);
    assert!(!page.contains("<img") && !page.contains('\u{202e}'));
    let link = data(&page)["races"][0]["csv"].clone();
    assert!(
        link.as_str()
            .unwrap()
            .ends_with("%20%23%3F/sweep_results.csv"),
        "{link}"
    );
}
