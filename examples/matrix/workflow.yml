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
    # Its gcc 13 suits CUDA 12.4 and later.
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      CUDA: ${{ matrix.cuda }}
      # archsel reads nvcc's flags as a spec, and they can say every target.
      TORCH_CUDA_ARCH_LIST: ${{ matrix.nvcc_flags }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install "$ARCHSEL" setuptools
      - uses: actions/cache@v4
        with:
          path: ~/.local/share/archsel
          key: cuda-${{ matrix.cuda }}
      # Name the libraries that the project links, as in cublas,curand.
      - run: |
          home=$(archsel toolkit install "$CUDA" --libraries none)
          echo "CUDA_HOME=$home" >> "$GITHUB_ENV"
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
