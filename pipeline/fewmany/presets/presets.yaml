# A preset sets dotted keys of params.yaml. In a key, `*` stands for every row, and `?` for every row
# that has the key. `methods` replaces the methods and `more_methods` adds to them, by names or
# patterns. A data preset's `row` is its row of `data.sets`.

data:
  glyphs:
    sets: [glyphs, digits]
    row: {max_per_class: 200}
  cifar-fs:
    data.framing: centre
    tasks.count: 1000
    pretrain.epochs: 20
    pretrain.mirror: true
  omniglot:
    row: {split: omniglot}
    data.image_size: 28
    data.framing: centre
    pretrain.epochs: 20
  mini-imagenet: &photos
    data.image_size: 84
    data.framing: centre
    pretrain.epochs: 30
    pretrain.batch_size: 64
    pretrain.learning_rate: 0.05
    pretrain.mirror: true
    pretrain.colour_jitter: 0.4
    episodes.many_shot_c: 10
  tiered-imagenet: *photos
  cub: &fine-grained
    <<: *photos
    row: {split: index}
    pretrain.epochs: 100
  cars: *fine-grained
  places:
    <<: *photos
    row: {split: index, max_per_class: 200}
  folder:
    <<: *photos
    row: {min_per_class: 10}
    data.framing: whole
    tasks.queries: 5
  # `--source` holds a folder for each set. One that is not there is left out, and any other joins.
  domains:
    sets:
      gtsrb: {split: train, max_per_class: 40}
      plankton: {split: train, max_per_class: 24}
      caltech101: {split: train, max_per_class: 20}
      brain_mri: {split: train, max_per_class: 100}
      neu_steel: {split: train, max_per_class: 50}
      trashnet: {split: train, max_per_class: 80}
      cifar20: {split: train, max_per_class: 40}
      omniglot_korean: {split: train, max_per_class: 14}
      pets: {split: train, max_per_class: 36}
      flowers: {split: train, max_per_class: 80}
      plantdoc: {split: choose, max_per_class: 40, min_per_class: 10}
      clothing: {split: choose, max_per_class: 56}
      scenes15: {split: choose, max_per_class: 44}
      cars: {split: score, max_per_class: 40}
      cub: {split: score, max_per_class: 40}
      dtd10: {split: score, max_per_class: 72}
      pacs_sketch: {split: score, max_per_class: 80}
      rsscn7: {split: score, max_per_class: 100}
    data.image_size: 224
    pretrain.backbone: timm/vit_small_patch14_dinov2.lvd142m
    embed.views: layers
    tasks.shots: [1, 2, 4, 8, 16, 32]
    tasks.count: 40
    methods: [mfl-domains, mfl-domains-alone, scikit-learn, scikit-learn-tuned, prototype, label-spreading, alpha-tim]
    train.shared.steps: 5000
    train.shared.validations: 10
    # What did best on the choosing sets. The other rivals' rows already have theirs.
    evaluate.methods.alpha-tim.alpha: 2
    evaluate.methods.alpha-tim.learning_rate: 0.001
    evaluate.methods.alpha-tim.steps: 100

recipe:
  standard: {}
  best:
    tasks.protocols: [balanced, dirichlet]
    pretrain.backbone: conv4-smooth
    pretrain.optimiser: muon
    pretrain.objective: cosine
    pretrain.epochs: 80
    pretrain.batch_size: 128
    pretrain.learning_rate: 0.1
    pretrain.label_smoothing: 0.0
    pretrain.colour_jitter: 0.4
    embed.views: crops
    embed.turned_per_class: 100
    methods: [prototype, logreg, mfl-near, commfl-iu3, mfl-q, mfl-q-bold, mfl-q-even, bems, mfl-bems, baseline, dc, esfr, soft-kmeans, soft-kmeans-priors, bd-cspn, laplacianshot, tim, alpha-tim, pt-map]
    # This backbone leaves little to correct, and at the usual rate ComMFL overshoots at once.
    train.functionals.commfl-iu3.learning_rate: 0.00002
    train.functionals.commfl-iu3.steps: 800
    train.functionals.mfl-q.steps: 6000
    train.functionals.mfl-q-bold.steps: 3000
    train.functionals.mfl-q-even.steps: 3000
    # The rivals' settings that did best on CIFAR-FS's validation classes with this backbone.
    evaluate.methods.soft-kmeans-priors.temperature: 7
    evaluate.methods.laplacianshot.weight: 0.3
    evaluate.methods.laplacianshot.neighbours: 5
    evaluate.methods.tim.temperature: 5
    evaluate.methods.alpha-tim.temperature: 5
    evaluate.methods.pt-map.power: 1
    evaluate.methods.dc.samples: 100
    # Its five networks would take most of the hour.
    evaluate.methods.esfr.networks: 1
  mfl-paper:
    tasks.protocols: [balanced, dirichlet]
    tasks.extra_shapes: &shapes [2way1shot, 3way1shot, 4way1shot, 10way1shot, 20way1shot, 5way2shot, 5way3shot, 5way4shot]
    tasks.count: 600
    pretrain.backbone: conv4
    pretrain.objective: cross-entropy
    pretrain.epochs: 120
    pretrain.batch_size: 64
    pretrain.optimiser: sgd
    pretrain.learning_rate: 0.01
    pretrain.milestones: [0.5, 0.75, 0.9]
    pretrain.decay: 0.1
    pretrain.weight_decay: 0.0001
    pretrain.label_smoothing: 0.0
    pretrain.holdout: 0.1
    episodes.tuples: 800000
    train.shared.epochs: 30
    train.shared.batch_size: 256
    train.shared.optimiser: sgd
    train.shared.learning_rate: 0.01
    train.shared.milestones: [0.667]
    train.shared.validations: 30
    methods: [prototype, logreg, mfl, mfl-iu3, mfl-p-iu3, commfl-iu3, baseline, metamodelnet, "*-c01", "*-c1", "*-ensemble"]
    report.focus: commfl-iu3
  bems-paper:
    tasks.protocols: [balanced, dirichlet]
    tasks.count: 600
    pretrain.objective: cross-entropy
    pretrain.epochs: 90
    pretrain.batch_size: 128
    pretrain.optimiser: sgd
    pretrain.learning_rate: 0.1
    pretrain.milestones: [0.5, 0.75]
    pretrain.decay: 0.1
    pretrain.weight_decay: 0.0001
    pretrain.label_smoothing: 0.0
    adapt.shared.lambda_support: 0.1
    adapt.shared.shots_weight: 30
    adapt.shared.logit_scale: 30
    adapt.shared.head_decay: false
    adapt.shared.temperature: 5
    adapt.shared.width: full
    adapt.shared.hidden: null
    adapt.shared.steps: 200
    adapt.shared.learning_rate: 0.001
    adapt.shared.weight_decay: 0.01
    adapt.shared.dropout: 0.5
    methods: [prototype, logreg, bems, dc, soft-kmeans, bd-cspn, laplacianshot, esfr, tim, alpha-tim, pt-map]

extras:
  56m:
    episodes.tuples: 56410055
    more_methods: [mfl]
    train.functionals.mfl.epochs: 1
  rivals:
    tasks.protocols: [balanced, dirichlet]
    more_methods: [baseline, metamodelnet, dc, soft-kmeans, soft-kmeans-priors, bd-cspn, laplacianshot, esfr, tim, alpha-tim, pt-map]
  mfl-multiclass:
    tasks.extra_shapes: [3way1shot, 4way1shot]
    more_methods: [logreg-multinomial, "*way"]
  mfl-tables:
    tasks.extra_shapes: *shapes
    more_methods: [metamodelnet, "*-c01", "*-c1", "*-ensemble"]
  mfl-updates:
    more_methods: ["*of6"]
  bems-ablations:
    more_methods: [prototype, bems, "bems-*"]

objective:
  # Halved every 10,000 of 60,000 episodes, which are 130 epochs of miniImageNet.
  protonet-backbone: &episodic
    pretrain.objective: protonet
    pretrain.epochs: 130
    pretrain.optimiser: adam
    pretrain.learning_rate: 0.001
    pretrain.milestones: [0.167, 0.333, 0.5, 0.667, 0.833]
    pretrain.decay: 0.5
    pretrain.weight_decay: 0.0
    pretrain.holdout: 0.0
    more_methods: [protonet]
  tpn-backbone:
    <<: *episodic
    pretrain.objective: tpn
    more_methods: []

# With what their papers change in the recipe. `--backbone` takes any other.
backbone:
  identity:  # for features, which have no views and cannot be turned
    pretrain.backbone: identity
    embed.views: single
    embed.turned_per_class: 0
  wrn28-10:
    pretrain.backbone: wrn28-10
    pretrain.label_smoothing: 0.1
  swin-s:
    data.image_size: 224
    pretrain.backbone: swin-s
    pretrain.optimiser: adam
    pretrain.learning_rate: 0.0001
    pretrain.weight_decay: 0.0

effort:
  full: {}
  smoke:
    data.sets.*.max_per_class: 24
    tasks.count: 10
    tasks.selection_count: 20
    pretrain.epochs: 2
    episodes.tuples: 800000
    train.shared.steps: 20
    train.shared.epochs: null
    train.shared.validations: 2
    adapt.shared.steps: 20
    adapt.variants.?.steps: 20
    train.functionals.?.steps: 20
    train.functionals.?.epochs: null
