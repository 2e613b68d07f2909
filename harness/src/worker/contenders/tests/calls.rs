//! The line of code that each row shows is compiled with the tests. Here it runs.

use super::bench::{Bench, ask, claimed};
use super::built;
use crate::model::{Dtype, Mode, Role};
use crate::protocol::Reply;
use crate::worker::contenders::find;
use crate::worker::{Inputs, Task};

#[test]
fn every_call_works_on_the_file_of_its_contender() {
    let bench = Bench::new(&[("w", Dtype::F32, &[6, 4]), ("b", Dtype::F32, &[4])]);
    let tensors = [("w".to_owned(), vec![6, 4], vec![0.5; 24])];
    for contender in built() {
        let entry = find(&contender.name).unwrap();
        let write = contender.file_of.is_none().then_some(None);
        for scenario in write.into_iter().chain(claimed(&contender).map(Some)) {
            let job = bench.job(&contender, scenario);
            let Reply::Done(done) = ask(&job) else {
                panic!("{} {scenario:?}", contender.name);
            };
            let path = match (scenario, &*contender.name) {
                (None, name) => bench.path(&format!("{name}.{}", contender.extension)),
                (_, "npy") => job.path.join("w.npy"),
                _ => job.path.clone(),
            };
            let call = entry.call(&Task::new(job, &entry).unwrap(), done.mode);
            assert_eq!(Some(&call.code), done.call.as_ref());
            if done.mode == Some(Mode::View) && call.run.is_some() {
                assert!(call.code.contains("view"), "{}", call.code);
            }
            let Some(run) = call.run else {
                let has_no_line = matches!(contender.role, Some(Role::Tuned | Role::Ceiling));
                assert!(has_no_line || contender.untimed_write, "{}", contender.name);
                continue;
            };
            let inputs = Inputs {
                path: &path,
                tensors: &tensors,
                names: &["w"],
                name: "w",
                rows: 1..3,
                columns: 1..3,
            };
            run(inputs).unwrap_or_else(|error| panic!("{}: {error}", call.code));
        }
    }
}

#[test]
fn every_tuned_contender_has_its_example() {
    for contender in built().iter().filter(|it| it.role == Some(Role::Tuned)) {
        let example = format!(
            "{}/examples/{}.rs",
            env!("CARGO_MANIFEST_DIR"),
            contender.name
        );
        assert!(std::fs::exists(&example).unwrap(), "{example}");
    }
}
