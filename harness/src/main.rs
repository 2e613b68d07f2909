use std::process::ExitCode;

fn main() -> ExitCode {
    ztbench::cli::main().into()
}
