name: ztbench regress
description: Races a pull request's tensor loader against its target branch, and posts the verdict
inputs:
  loader:
    description: The function, as package.module:function or file.py:function, or a worker program
  reads:
    description: The format of the file that the function is given
  saver:
    description: For a format of your own, the function that writes it
  install:
    description: The shell command that builds each side's copy. The default is pip, if there is a pyproject.toml
  python:
    description: The interpreter that has numpy and what the loader needs
  model:
    description: A model to load, instead of generated tensors
  scenario:
    description: A scenario file with cells of your own
  budget:
    description: The minutes after which a cell without a verdict is inconclusive
  base:
    description: The revision to compare with
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
  fail-if-inconclusive:
    description: Whether a race that ends without a verdict fails the step
    default: "false"
  token:
    description: The token that posts the comment. Leave it empty for no comment
    default: ${{ github.token }}
outputs:
  status:
    description: The exit status of ztbench regress
    value: ${{ steps.gate.outputs.status }}
  results:
    description: The result folder, with regress.md and report.html
    value: ${{ steps.gate.outputs.results }}
runs:
  using: composite
  steps:
    # `hashFiles` sees only the workspace, and a branch's name says nothing of its contents.
    - id: sources
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        digest=$(find Cargo.* crates harness scenarios -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum)
        echo "digest=${digest%% *}-${ImageOS:-}" >>"$GITHUB_OUTPUT"
    - id: binary
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/ztbench/bin
        key: ztbench-${{ runner.arch }}-${{ steps.sources.outputs.digest }}
    - if: steps.binary.outputs.cache-hit != 'true'
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        cargo install --locked --force --path harness --root "$RUNNER_TEMP/ztbench" --target-dir "$RUNNER_TEMP/ztbench/target"
    # Saved now, since a job that fails saves nothing at its end.
    - if: steps.binary.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/ztbench/bin
        key: ${{ steps.binary.outputs.cache-primary-key }}
    - id: gate
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/gate-pull-request"'
      env:
        ZTBENCH: ${{ runner.temp }}/ztbench/bin/ztbench
        INPUT_LOADER: ${{ inputs.loader }}
        INPUT_READS: ${{ inputs.reads }}
        INPUT_SAVER: ${{ inputs.saver }}
        INPUT_INSTALL: ${{ inputs.install }}
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_SCENARIO: ${{ inputs.scenario }}
        INPUT_BUDGET: ${{ inputs.budget }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_FAIL_IF_INCONCLUSIVE: ${{ inputs.fail-if-inconclusive }}
        INPUT_TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
