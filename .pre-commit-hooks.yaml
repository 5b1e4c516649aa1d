- id: archsel-matrix-check
  name: archsel matrix check
  description: Check that each cell of a CUDA build matrix builds and keeps its promises.
  entry: archsel matrix check
  language: python
  files: ^matrix\.ya?ml$
