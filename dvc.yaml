# A stage learns its name from DVC_STAGE, so no name passes through a shell.
stages:
  # It notes the code that each stage imports, and the files that each source holds.
  fingerprint:
    cmd: python -m stages
    always_changed: true
    outs:
      - data/fingerprints: {persist: true}
      # What a row depends on where it says none.
      - data/none
      - data/functionals/none.safetensors
      - data/adapted/none.zarr

  prepare:
    foreach: ${data.sets}
    do:
      cmd: python -m stages
      deps:
        - data/fingerprints/prepare@${key}
      params:
        - data.train_on
        - data.image_size
        - data.framing
        - data.sets.${key}
      outs:
        # The pixels go to data/datasets, which DVC does not track and so never pushes.
        - data/labels/${key}.zarr: {persist: true}

  check:
    cmd: python -m stages
    deps:
      - data/labels
      - data/fingerprints/check
    params:
      - params.yaml:
    outs:
      - data/checked

  tasks:
    cmd: python -m stages
    deps:
      - data/checked
      - data/labels
      - data/fingerprints/tasks
    params:
      - data.train_on
      - data.sets
      - tasks
    outs:
      - data/tasks/scored.zarr
      - data/tasks/selection.zarr

  pretrain:
    cmd: python -m stages
    deps:
      - data/checked
      - data/labels/${data.train_on}.zarr
      - data/fingerprints/pretrain
    params:
      - pretrain
    outs:
      - data/backbone.safetensors

  embed:
    foreach: ${data.sets}
    do:
      cmd: python -m stages
      deps:
        - data/backbone.safetensors
        - data/labels/${key}.zarr
        - data/fingerprints/embed@${key}
      params:
        - embed
      outs:
        - data/embeddings/${key}.zarr

  episodes:
    cmd: python -m stages
    deps:
      - data/embeddings/${data.train_on}.zarr
      - data/fingerprints/episodes
    params:
      - episodes
    outs:
      - data/episodes.zarr
      - data/episodes.json

  train:
    foreach: ${train.functionals}
    do:
      cmd: python -m stages
      deps:
        - data/${item.reads}
        - data/embeddings/${data.train_on}.zarr
        - data/tasks/selection.zarr
        - data/fingerprints/train@${key}
      params:
        - train.shared
        - train.functionals.${key}
      outs:
        - data/functionals/${key}.safetensors

  adapt:
    foreach: ${adapt.variants}
    do:
      cmd: python -m stages
      deps:
        - data/embeddings
        - data/tasks/scored.zarr
        - data/fingerprints/adapt@${key}
      params:
        - data.train_on
        - adapt.shared
        - adapt.variants.${key}
      outs:
        - data/adapted/${key}.zarr

  evaluate:
    foreach: ${evaluate.methods}
    do:
      cmd: python -m stages
      deps:
        - data/functionals/${item.functional}.safetensors
        - data/adapted/${item.adapted}.zarr
        - data/embeddings
        - data/tasks/scored.zarr
        - data/fingerprints/evaluate@${key}
      params:
        - data.train_on
        - evaluate.methods.${key}
      outs:
        - data/predictions/${key}.zarr

  report:
    cmd: python -m stages
    deps:
      - data/predictions
      - data/labels
      - data/tasks/scored.zarr
      - data/backbone.safetensors
      - data/embeddings
      - data/episodes.json
      - data/functionals
      - data/adapted
      - data/fingerprints/report
    params:
      - data.train_on
      - train.functionals
      - adapt.variants
      - evaluate.methods
      - report
    outs:
      - results/report.html
      - results/figures
      - results/classes.csv
      - results/curves.vega.json
      - results/accuracy.csv: {cache: false}
      - results/tasks.csv: {cache: false}
      - results/curves.csv: {cache: false}
    metrics:
      - results/metrics.json: {cache: false}

plots:
  - Validation accuracy in training:
      template: results/curves.vega.json
      x: step
      y: {results/curves.csv: validation}
  - results/figures
