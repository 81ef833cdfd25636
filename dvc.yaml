# A stage's deps are the data that it reads and then the code that it imports; a test holds them to
# the real imports. A stage learns its name from DVC_STAGE, so no name passes through a shell.
vars:
  - data/watched/sets.yaml

stages:
  # Only for a set with images behind linked folders or outside its source, which DVC does not hash.
  watch:
    foreach: ${watched}
    do:
      cmd: python -m stages.watch
      always_changed: true
      outs:
        - data/watched/${item}.json: {cache: false, persist: true}

  prepare:
    foreach: ${data.sets}
    do:
      cmd: python -m stages.prepare
      deps:
        - ${item.source}
        - data/watched
        - stages/__init__.py
        - stages/stage.py
        - stages/prepare.py
        - stages/watch.py
        - pipeline/fewmany/__init__.py
        - pipeline/fewmany/runtime
        - pipeline/fewmany/datasets
      params:
        - data.train_on
        - data.image_size
        - data.sets.${key}
      outs:
        - data/datasets/${key}.zarr

  check:
    cmd: python -m stages.check
    deps:
      - data/datasets
      - stages/__init__.py
      - stages/stage.py
      - stages/check.py
      - pipeline/fewmany/__init__.py
      - pipeline/fewmany/runtime
      - pipeline/fewmany/backbones
      - pipeline/fewmany/baselines
      - pipeline/fewmany/bems
      - pipeline/fewmany/compute
      - pipeline/fewmany/datasets
      - pipeline/fewmany/evaluation
      - pipeline/fewmany/mfl
      - pipeline/fewmany/mflq
      - pipeline/fewmany/near
      - pipeline/fewmany/solvers
      - pipeline/fewmany/geometry.py
      - pipeline/fewmany/learner.py
      - pipeline/fewmany/method.py
      - pipeline/fewmany/validation.py
    params:
      - params.yaml:
    outs:
      - data/checked

  tasks:
    cmd: python -m stages.tasks
    deps:
      - data/checked
      - data/datasets
      - stages/__init__.py
      - stages/stage.py
      - stages/tasks.py
      - pipeline/fewmany/__init__.py
      - pipeline/fewmany/runtime
      - pipeline/fewmany/evaluation/__init__.py
      - pipeline/fewmany/evaluation/tasks.py
    params:
      - data.train_on
      - data.sets
      - tasks
    outs:
      - data/tasks/scored.zarr
      - data/tasks/selection.zarr

  pretrain:
    cmd: python -m stages.pretrain
    deps:
      - data/checked
      - data/datasets/${data.train_on}.zarr
      - stages/__init__.py
      - stages/stage.py
      - stages/pretrain.py
      - pipeline/fewmany/__init__.py
      - pipeline/fewmany/runtime
      - pipeline/fewmany/backbones
      - pipeline/fewmany/compute/__init__.py
      - pipeline/fewmany/compute/device.py
      - pipeline/fewmany/compute/fitting.py
      - pipeline/fewmany/compute/optimisers.py
      - pipeline/fewmany/compute/weights.py
      - pipeline/fewmany/evaluation/__init__.py
      - pipeline/fewmany/evaluation/tasks.py
      - pipeline/fewmany/evaluation/scoring.py
      - pipeline/fewmany/geometry.py
    params:
      - pretrain
    outs:
      - data/backbone.safetensors

  embed:
    foreach: ${data.sets}
    do:
      cmd: python -m stages.embed
      deps:
        - data/backbone.safetensors
        - data/datasets/${key}.zarr
        - stages/__init__.py
        - stages/stage.py
        - stages/embed.py
        - pipeline/fewmany/__init__.py
        - pipeline/fewmany/runtime
        - pipeline/fewmany/backbones/__init__.py
        - pipeline/fewmany/backbones/embedding.py
        - pipeline/fewmany/backbones/networks
        - pipeline/fewmany/compute/__init__.py
        - pipeline/fewmany/compute/device.py
        - pipeline/fewmany/compute/weights.py
      params:
        - embed
      outs:
        - data/embeddings/${key}.zarr

  episodes:
    cmd: python -m stages.episodes
    deps:
      - data/embeddings/${data.train_on}.zarr
      - stages/__init__.py
      - stages/stage.py
      - stages/episodes.py
      - pipeline/fewmany/__init__.py
      - pipeline/fewmany/runtime
      - pipeline/fewmany/compute/__init__.py
      - pipeline/fewmany/compute/workers.py
      - pipeline/fewmany/mfl/__init__.py
      - pipeline/fewmany/mfl/episodes.py
      - pipeline/fewmany/mfl/layout.py
      - pipeline/fewmany/solvers/__init__.py
      - pipeline/fewmany/solvers/dual.py
      - pipeline/fewmany/solvers/lanes.py
      - pipeline/fewmany/solvers/primal.py
    params:
      - episodes
    outs:
      - data/episodes.zarr
      - data/episodes.json

  train:
    foreach: ${train.functionals}
    do:
      cmd: python -m stages.train
      deps:
        - data/${item.reads}
        - data/embeddings/${data.train_on}.zarr
        - data/tasks/selection.zarr
        - stages/__init__.py
        - stages/stage.py
        - stages/train.py
        - pipeline/fewmany/__init__.py
        - pipeline/fewmany/runtime
        - pipeline/fewmany/${item.code}
        - pipeline/fewmany/baselines/__init__.py
        - pipeline/fewmany/compute/__init__.py
        - pipeline/fewmany/compute/device.py
        - pipeline/fewmany/compute/fitting.py
        - pipeline/fewmany/compute/optimisers.py
        - pipeline/fewmany/compute/weights.py
        - pipeline/fewmany/evaluation/__init__.py
        - pipeline/fewmany/evaluation/tasks.py
        - pipeline/fewmany/evaluation/scoring.py
        - pipeline/fewmany/mfl/__init__.py
        - pipeline/fewmany/mfl/functional.py
        - pipeline/fewmany/mfl/layout.py
        - pipeline/fewmany/mfl/training.py
        - pipeline/fewmany/mfl/tuples.py
        - pipeline/fewmany/solvers
        - pipeline/fewmany/geometry.py
        - pipeline/fewmany/learner.py
        - pipeline/fewmany/method.py
      params:
        - train.shared
        - train.functionals.${key}
      outs:
        - data/functionals/${key}.safetensors

  adapt:
    foreach: ${adapt.variants}
    do:
      cmd: python -m stages.adapt
      deps:
        - data/embeddings
        - data/tasks/scored.zarr
        - stages/__init__.py
        - stages/stage.py
        - stages/adapt.py
        - pipeline/fewmany/__init__.py
        - pipeline/fewmany/runtime
        - pipeline/fewmany/bems/__init__.py
        - pipeline/fewmany/bems/adaptation.py
        - pipeline/fewmany/bems/loss.py
        - pipeline/fewmany/bems/shards.py
        - pipeline/fewmany/compute/__init__.py
        - pipeline/fewmany/compute/batched.py
        - pipeline/fewmany/compute/device.py
        - pipeline/fewmany/compute/workers.py
        - pipeline/fewmany/evaluation/__init__.py
        - pipeline/fewmany/evaluation/tasks.py
        - pipeline/fewmany/geometry.py
      params:
        - data.train_on
        - adapt.shared
        - adapt.variants.${key}
      outs:
        - data/adapted/${key}.zarr

  evaluate:
    foreach: ${evaluate.methods}
    do:
      cmd: python -m stages.evaluate
      deps:
        - data/functionals/${item.functional}.safetensors
        - data/adapted/${item.adapted}.zarr
        - data/embeddings
        - data/tasks/scored.zarr
        - stages/__init__.py
        - stages/stage.py
        - stages/evaluate.py
        - pipeline/fewmany/__init__.py
        - pipeline/fewmany/runtime
        - pipeline/fewmany/${item.code}
        - pipeline/fewmany/baselines/__init__.py
        - pipeline/fewmany/baselines/rectification.py
        - pipeline/fewmany/bems/__init__.py
        - pipeline/fewmany/compute/__init__.py
        - pipeline/fewmany/compute/batched.py
        - pipeline/fewmany/compute/weights.py
        - pipeline/fewmany/evaluation/__init__.py
        - pipeline/fewmany/evaluation/tasks.py
        - pipeline/fewmany/evaluation/scoring.py
        - pipeline/fewmany/mfl/__init__.py
        - pipeline/fewmany/mfl/functional.py
        - pipeline/fewmany/solvers
        - pipeline/fewmany/geometry.py
        - pipeline/fewmany/method.py
      params:
        - data.train_on
        - evaluate.methods.${key}
      outs:
        - data/predictions/${key}.zarr

  report:
    cmd: python -m stages.report
    deps:
      - data/predictions
      - data/tasks/scored.zarr
      - data/backbone.safetensors
      - data/embeddings
      - data/episodes.json
      - data/functionals
      - data/adapted
      - stages/__init__.py
      - stages/stage.py
      - stages/report.py
      - pipeline/fewmany/__init__.py
      - pipeline/fewmany/runtime
      - pipeline/fewmany/evaluation/__init__.py
      - pipeline/fewmany/evaluation/tasks.py
      - pipeline/fewmany/evaluation/figures.py
      - pipeline/fewmany/evaluation/published.csv
      - pipeline/fewmany/evaluation/report.html
      - pipeline/fewmany/evaluation/report.py
      - pipeline/fewmany/evaluation/results.py
      - pipeline/fewmany/tables.py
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
      - results/accuracy.csv: {cache: false}
      - results/curves.csv: {cache: false}
    metrics:
      - results/metrics.json: {cache: false}

plots:
  - Validation accuracy in training:
      template: pipeline/fewmany/evaluation/curves.vega.json
      x: step
      y: {results/curves.csv: validation}
  - results/figures
