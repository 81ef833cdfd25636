# Every key is described in docs/parameters.md. `fewmany preset` sets groups of them.

# The presets in force. `fewmany preset` keeps this up to date; editing it changes nothing else.
preset: {data: glyphs, recipe: standard, extras: [], objective: null, backbone: null, effort: full}

# Every section whose own seed is null follows this one.
seed: 0

data:
  train_on: glyphs
  image_size: 32
  # whole, or centre: the central square, as the papers have it
  framing: whole
  # Each set but `train_on` is another domain, scored on its novel classes.
  sets:
    glyphs: {max_per_class: 200}
    digits: {}

tasks:
  # A sweep should score validation alone.
  splits: [validation, novel]
  # balanced, dirichlet
  protocols: [balanced]
  ways: [5]
  shots: [1, 5]
  # Such as 20way1shot, scored wherever a split has enough classes.
  extra_shapes: []
  queries: 15
  count: 600
  selection_count: 1000
  seed: null

pretrain:
  # conv4, conv4-linear, conv4-smooth, resnet12, resnet18, wrn28-10, swin-s, identity, timm/NAME
  backbone: conv4
  # cross-entropy, cosine, protonet, tpn
  objective: cross-entropy
  epochs: 8
  batch_size: 128
  episode_shots: 1
  # sgd, adam, muon
  optimiser: sgd
  learning_rate: 0.1
  # The shares of training after which the rate is multiplied by `decay`; null is a cosine.
  milestones: null
  decay: 0.1
  weight_decay: 0.0005
  label_smoothing: 0.1
  mirror: false
  colour_jitter: 0.0
  holdout: 0.0
  seed: null

embed:
  # single, mirror, crops
  views: single
  turned_per_class: 0

episodes:
  tuples: 800000
  per_class: 5
  # logistic, svm
  classifier: logistic
  cs: [0.01, 0.1, 1, 10, 100]
  many_shot_c: 1
  seed: null

train:
  shared:
    steps: 3200
    # If given, whole passes over the tuples replace `steps`.
    epochs: null
    batch_size: 256
    optimiser: adam
    learning_rate: 0.001
    milestones: null
    hidden: 600
    dropout: 0.9
    validations: 10
    seed: null
  # A row names its learner and what that reads. It may override any shared key that the learner uses.
  functionals:
    mfl: {learner: mfl, reads: episodes.zarr, form: plain, blocks: 1}
    mfl-iu3: {learner: mfl, reads: episodes.zarr, form: plain, blocks: 3}
    mfl-p-iu3: {learner: mfl, reads: episodes.zarr, form: prototypes, blocks: 3}
    commfl-iu3: {learner: mfl, reads: episodes.zarr, form: composite, blocks: 3}

adapt:
  shared:
    lambda_support: 0.5
    lambda_query: 0.1
    t: 10
    # topology, features
    reconstruct: topology
    # augmented, plain, none
    support_term: augmented
    query_term: augmented
    reduction: sum
    shots_weight: 50
    logit_scale: 10
    normalise: true
    temperature: 6
    pseudo_gradient: false
    # span, full
    width: span
    # The network's hidden units; null is half its width.
    hidden: 80
    steps: 100
    learning_rate: 0.01
    weight_decay: 1.0
    head_decay: false
    dropout: 0.7
    seed: null
  # Each variant lists how it differs from the shared keys.
  variants:
    bems: {}

evaluate:
  # `fewmany preset NAME` adds a method by name. Keys after the first three are its settings.
  methods:
    prototype: {method: prototype, functional: none, adapted: none}
    logreg: {method: logreg, functional: none, adapted: none}
    mfl: {method: mfl, functional: mfl, adapted: none}
    mfl-iu3: {method: mfl, functional: mfl-iu3, adapted: none}
    mfl-p-iu3: {method: mfl, functional: mfl-p-iu3, adapted: none}
    commfl-iu3: {method: mfl, functional: commfl-iu3, adapted: none}
    soft-kmeans: {method: soft-kmeans, functional: none, adapted: none}
    bems: {method: bems, functional: none, adapted: bems}
    mfl-bems: {method: mfl-bems, functional: commfl-iu3, adapted: bems}

report:
  # The method that the figures look at closely; null is the best inductive one on validation.
  focus: null
  tsne: true
