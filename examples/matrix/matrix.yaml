schema: 1
targets: 7.5 8.0 8.6 9.0a 10.0f 12.0+PTX
axes:
  cuda: [12.6, 12.9, 13.0]
  python: [3.10, 3.13]
overrides:
  - when: {cuda: "<12.9"}
    targets: 7.0 7.5 8.0 8.6 9.0a
exclude:
  - {when: {cuda: "12.6", python: "3.13"}, reason: no users}
promises:
  - {gpus: [T4, A100, L4, H100], level: native}
  - {gpus: [B200, RTX 5090], when: {cuda: ">=12.9"}, driver: 580}
artifact: dist/cu{cuda_nodot}/*-cp{python_nodot}-*.whl
