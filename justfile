set positional-arguments

# List the recipes
default:
    @just --list

# Run a sweep: `just sweep`, `just sweep full`, `just sweep my.toml --dry-run`
sweep *args:
    cargo run --release -- sweep "$@"

# Measure one dataset: `just run --size 128 --dist small`
run *args:
    cargo run --release -- run "$@"

# Find the fastest way to load a model: `just advise model.safetensors`
advise *args:
    cargo run --release -- advise "$@"

# Draw the charts of a result again
plot *args:
    cargo run --release -- plot "$@"

# Install the Python contenders
peers *args:
    cargo run --release -- peers install "$@"

# Race this checkout against a revision
regress rev *args:
    cargo run --release -- regress --base "$@"

# Copy a run to results/NAME, and rewrite the charts and tables from it
publish run name:
    cargo run --release -- publish "$@"

# Write the reports and charts of all published runs into site/
site:
    cargo run --release -- publish --site site

# Run the micro-benchmarks: `just bench --save-baseline before`
bench *args:
    cargo bench -- "$@"

# Race each Python call and zt command against the usual library: `just bench-interfaces get_slice`
bench-interfaces *args:
    cargo build --release
    python=$(target/release/ztbench peers install --torch --ztensor .) && \
        PYTHONPATH="${python%/bin/python}/ztbench-ztensor" "$python" \
        crates/ztensor-python/benches/interfaces.py --zt target/release/zt "$@"

# Test and race the GPU paths of a built wheel, offline: `just gpu-check dist/*.whl target/release/ztbench`
gpu-check wheel ztbench *args:
    scripts/gpu-check "$@"

# Run the tests
test *args:
    cargo test "$@"

# Fuzz every parser, or the named ones: `just fuzz 300 hdf5`
fuzz *args:
    fuzz/run "$@"

# Check formatting and lints
lint:
    cargo fmt --all --check && cargo clippy --all-targets -- -D warnings
    cargo clippy -p ztensor-python -- -D warnings

# Pack ztbench, zt, the Python wheel and the manual into dist/
dist:
    scripts/dist
