# Goes in .github/workflows/, with matrix.yaml at the root of a project whose setup.py uses archsel.
name: wheels
on: [push, pull_request]
permissions:
  contents: read
env:
  # Set this repository variable to where pip gets archsel: a git+https URL, or a wheel's.
  ARCHSEL: ${{ vars.ARCHSEL_URL }}

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.emit.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
      - run: pipx install "$ARCHSEL"
      - id: emit
        # Two lines, since a failure inside echo's argument would not fail the step.
        run: |
          matrix=$(archsel matrix emit matrix.yaml)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  build:
    needs: plan
    # No newer than the container, which runs the Python that setup-python finds on the host.
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    container: nvidia/cuda:${{ matrix.cuda }}.0-devel-ubuntu24.04
    env:
      CUDA: ${{ matrix.cuda }}
      # archsel reads nvcc's flags as a spec, and they can say every target.
      TORCH_CUDA_ARCH_LIST: ${{ matrix.nvcc_flags }}
    steps:
      - run: apt-get update && apt-get install -y git
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install "$ARCHSEL" setuptools
      - run: python -m pip wheel --no-deps --no-build-isolation -w "dist/cu${CUDA//./}" .
        shell: bash
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ strategy.job-index }}
          path: dist

  verify:
    needs: build
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: pipx install "$ARCHSEL"
      - run: archsel matrix verify matrix.yaml
