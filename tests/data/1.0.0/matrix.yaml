# A matrix as it was written for 1.0.0. It must never be edited.
schema: 1
targets: preset:preset.yaml
axes:
  cuda: [12.6.3, 13]
  python: [3.10, 3.13t]
  gcc: 12
overrides:
  - when: {cuda: "<12.9"}
    targets: 7.0 8.0 9.0a
    set: {image: "${{ vars.OLD }}"}
exclude:
  - {when: {cuda: 12, python: ">=3.13"}, reason: no users}
promises:
  - {gpus: &servers [A100, H100], level: native}
  - {gpus: *servers, driver: 580, files: "*hopper*", when: {python: [3.10, 3.13t]}}
artifact: dist/cu{cuda_nodot}/*-cp{python_nodot}-*.whl
