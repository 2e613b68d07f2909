//! A folder in which `ztbench` races `data/scripted-worker.sh` under several names.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use tempfile::TempDir;
use ztbench::dataset::DatasetSpec;
use ztbench::model::Distribution;
use ztbench::model::{Row, Sample};
use ztbench::store::{self};

const ELEMENTS: u64 = 1024;

pub struct Bench(TempDir);

impl Bench {
    /// A sweep of `names` on one tiny tensor, warm, with one warm-up round and three timed ones.
    pub fn new(names: &[&str]) -> Self {
        let bench = Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        bench.write_digests(ELEMENTS);
        bench.write("worker.sh", include_str!("../data/scripted-worker.sh"));
        let mut sweep = format!(
            "runs = 3\n[[group]]\nelements = {ELEMENTS}\ncache = 'warm'\nformats = {names:?}\n"
        );
        for name in names {
            sweep += &format!(
                "[[contender]]\nname = '{name}'\ncommand = ['sh', 'worker.sh', '{name}']\n"
            );
        }
        bench.write("sweep.toml", &sweep);
        bench
    }

    pub fn resize(&self, elements: u64) {
        self.edit_sweep(
            &format!("elements = {ELEMENTS}"),
            &format!("elements = {elements}"),
        );
        self.write_digests(elements);
    }

    fn write_digests(&self, elements: u64) {
        let spec = DatasetSpec {
            distribution: Distribution::Single,
            elements,
            ..DatasetSpec::default()
        };
        let digests = spec.generate(&self.path("spool")).unwrap().digests;
        self.write("tensors.json", &serde_json::to_string(&digests).unwrap());
    }

    /// Gives each contender the milliseconds that its samples take in turn.
    pub fn with_times(times: &[(&str, &[u32])]) -> Self {
        let bench = Self::new(&Vec::from_iter(times.iter().map(|(name, _)| *name)));
        for (name, times) in times {
            let lines = String::from_iter(times.iter().map(|time| format!("{time}\n")));
            bench.write(&format!("{name}.times"), &lines);
        }
        bench
    }

    /// Replaces a piece of the scenario file.
    pub fn edit_sweep(&self, old: &str, new: &str) {
        let sweep = self.read("sweep.toml");
        assert!(sweep.contains(old), "{sweep}");
        self.write("sweep.toml", &sweep.replacen(old, new, 1));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Runs `ztbench` with `args`, split at spaces.
    pub fn ztbench(&self, args: &str) -> Output {
        self.command(args).output().unwrap()
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ztbench"));
        // Whatever Python contenders the developer has installed stay out of it.
        command
            .env_remove("HF_HOME")
            .env_remove("HF_HUB_CACHE")
            .env_remove("HUGGINGFACE_HUB_CACHE")
            .env("HOME", self.path("home"))
            .env("XDG_CACHE_HOME", self.path("home"));
        command
            .current_dir(self.0.path())
            .args(args.split_whitespace());
        command
    }

    /// Runs the sweep with `flags`, checks its exit status, and gives all that it printed.
    #[track_caller]
    pub fn sweep(&self, flags: &str, status: i32) -> String {
        let output = self.ztbench(&format!("sweep sweep.toml --no-charts {flags}"));
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{printed}");
        printed
    }

    pub fn rows(&self, folder: &str) -> Vec<Row> {
        store::read(&self.path(folder).join("sweep_results.csv"))
            .unwrap()
            .rows
    }

    pub fn samples(&self, folder: &str) -> Vec<Sample> {
        store::read_whole(&self.path(folder)).unwrap().1
    }

    /// Panics unless every process that lingered is gone, or goes within half a minute.
    pub fn assert_no_worker_is_left(&self) {
        let pids = self.read("pids");
        assert!(!pids.is_empty());
        for pid in pids.split_whitespace() {
            let is_gone = |_| {
                // In a container without an init process, the dead stay as zombies.
                let stat = fs::read_to_string(format!("/proc/{pid}/stat"));
                let alive = stat.is_ok_and(|stat| !stat.contains(") Z "));
                std::thread::sleep(Duration::from_millis(if alive { 10 } else { 0 }));
                !alive
            };
            assert!((0..3000).any(is_gone), "process {pid} is still running");
        }
    }
}

/// The names in `folder`, sorted.
pub fn listing(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<String> = entries
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}
