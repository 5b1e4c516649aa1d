# A fleet as it was written for 1.1.0. It must never be edited.
schema: 1
machines:
  - {gpu: V100, driver: 535.104.05, count: 16}
  - {gpu: B200, driver: 580}
  - {gpu: 8.6}
