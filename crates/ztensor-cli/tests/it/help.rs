use std::path::Path;

use crate::zt;

#[test]
fn every_command_has_an_example_and_is_completed() {
    let script = zt(&["completions"], Path::new("bash")).stdout;
    assert!(script.contains("--max-shard-size"));
    for command in [
        "info",
        "verify",
        "convert",
        "diff",
        "prefetch",
        "completions",
    ] {
        let help = zt(&[command], Path::new("--help")).stdout;
        let (_, examples) = help.split_once("Example").unwrap();
        assert!(examples.contains(&format!("zt {command} ")) && script.contains(command));
    }
}
