# Every method that has a name, and the functionals and BEMS variants that they read.
# `fewmany preset NAME` copies a method's rows into params.yaml, and `fewmany predict` builds from them.

methods:
  prototype: {code: baselines/prototype.py}
  logreg: {code: baselines/logreg.py}
  mfl: {code: mfl/method.py, functional: mfl}
  mfl-iu3: {code: mfl/method.py, functional: mfl-iu3}
  mfl-p-iu3: {code: mfl/method.py, functional: mfl-p-iu3}
  commfl-iu3: {code: mfl/method.py, functional: commfl-iu3}
  mfl-near: {code: near, functional: mfl-near}
  mfl-q: {code: mflq, functional: mfl-q}
  mfl-q-bold: {code: mflq, functional: mfl-q-bold, caution: 1}
  mfl-q-even: {code: mflq, functional: mfl-q-even, caution: 1}
  bems: {code: bems/method.py, adapted: bems}
  mfl-bems: {code: bems/with_mfl.py, functional: commfl-iu3, adapted: bems}

  # The rivals.
  svm: {code: baselines/logreg.py, loss: svm}
  baseline: {code: baselines/baseline.py}
  protonet: {code: baselines/prototype.py, normalise: false}
  metamodelnet: {code: baselines/metamodelnet, functional: metamodelnet}
  dc: {code: baselines/dc.py}
  soft-kmeans: {code: baselines/soft_kmeans.py}
  soft-kmeans-priors: {code: baselines/soft_kmeans.py, centre_on_task: false, class_priors: 1, temperature: 10, steps: 3}
  bd-cspn: {code: baselines/bd_cspn.py}
  laplacianshot: {code: baselines/laplacianshot.py}
  esfr: {code: baselines/esfr.py}
  tim: {code: baselines/tim.py}
  alpha-tim: {code: baselines/alpha_tim.py}
  pt-map: {code: baselines/pt_map.py}

  # The MFL paper's Table III: multi-class functionals.
  logreg-multinomial: {code: baselines/logreg.py, loss: multinomial}
  mfl-3way: {code: mfl/method.py, functional: mfl-3way}
  mfl-iu3-3way: {code: mfl/method.py, functional: mfl-iu3-3way}
  mfl-p-iu3-3way: {code: mfl/method.py, functional: mfl-p-iu3-3way}
  commfl-iu3-3way: {code: mfl/method.py, functional: commfl-iu3-3way}
  mfl-4way: {code: mfl/method.py, functional: mfl-4way}
  mfl-iu3-4way: {code: mfl/method.py, functional: mfl-iu3-4way}
  mfl-p-iu3-4way: {code: mfl/method.py, functional: mfl-p-iu3-4way}
  commfl-iu3-4way: {code: mfl/method.py, functional: commfl-iu3-4way}
  mfl-5way: {code: mfl/method.py, functional: mfl-5way}
  mfl-iu3-5way: {code: mfl/method.py, functional: mfl-iu3-5way}
  mfl-p-iu3-5way: {code: mfl/method.py, functional: mfl-p-iu3-5way}
  commfl-iu3-5way: {code: mfl/method.py, functional: commfl-iu3-5way}

  # Its Table IV: other values of C, and their ensemble.
  logreg-c01: {code: baselines/logreg.py, cs: [0.1]}
  logreg-c1: {code: baselines/logreg.py, cs: [1]}
  logreg-ensemble: {code: baselines/logreg.py, cs: [0.1, 1, 10]}
  mfl-c01: {code: mfl/method.py, functional: mfl, cs: [0.1]}
  mfl-c1: {code: mfl/method.py, functional: mfl, cs: [1]}
  mfl-ensemble: {code: mfl/method.py, functional: mfl, cs: [0.1, 1, 10]}
  mfl-iu3-c01: {code: mfl/method.py, functional: mfl-iu3, cs: [0.1]}
  mfl-iu3-c1: {code: mfl/method.py, functional: mfl-iu3, cs: [1]}
  mfl-iu3-ensemble: {code: mfl/method.py, functional: mfl-iu3, cs: [0.1, 1, 10]}
  mfl-p-iu3-c01: {code: mfl/method.py, functional: mfl-p-iu3, cs: [0.1]}
  mfl-p-iu3-c1: {code: mfl/method.py, functional: mfl-p-iu3, cs: [1]}
  mfl-p-iu3-ensemble: {code: mfl/method.py, functional: mfl-p-iu3, cs: [0.1, 1, 10]}
  commfl-iu3-c01: {code: mfl/method.py, functional: commfl-iu3, cs: [0.1]}
  commfl-iu3-c1: {code: mfl/method.py, functional: commfl-iu3, cs: [1]}
  commfl-iu3-ensemble: {code: mfl/method.py, functional: commfl-iu3, cs: [0.1, 1, 10]}

  # Its Figure 9. Blocks train apart, so the first x of six are a functional of x updates.
  mfl-1of6: {code: mfl/method.py, functional: mfl-iu6, updates: 1}
  mfl-2of6: {code: mfl/method.py, functional: mfl-iu6, updates: 2}
  mfl-3of6: {code: mfl/method.py, functional: mfl-iu6, updates: 3}
  mfl-4of6: {code: mfl/method.py, functional: mfl-iu6, updates: 4}
  mfl-5of6: {code: mfl/method.py, functional: mfl-iu6, updates: 5}
  mfl-6of6: {code: mfl/method.py, functional: mfl-iu6, updates: 6}
  mfl-p-1of6: {code: mfl/method.py, functional: mfl-p-iu6, updates: 1}
  mfl-p-2of6: {code: mfl/method.py, functional: mfl-p-iu6, updates: 2}
  mfl-p-3of6: {code: mfl/method.py, functional: mfl-p-iu6, updates: 3}
  mfl-p-4of6: {code: mfl/method.py, functional: mfl-p-iu6, updates: 4}
  mfl-p-5of6: {code: mfl/method.py, functional: mfl-p-iu6, updates: 5}
  mfl-p-6of6: {code: mfl/method.py, functional: mfl-p-iu6, updates: 6}
  commfl-1of6: {code: mfl/method.py, functional: commfl-iu6, updates: 1}
  commfl-2of6: {code: mfl/method.py, functional: commfl-iu6, updates: 2}
  commfl-3of6: {code: mfl/method.py, functional: commfl-iu6, updates: 3}
  commfl-4of6: {code: mfl/method.py, functional: commfl-iu6, updates: 4}
  commfl-5of6: {code: mfl/method.py, functional: commfl-iu6, updates: 5}
  commfl-6of6: {code: mfl/method.py, functional: commfl-iu6, updates: 6}

  # The BEMS paper's sections 4.6 and 4.8.
  bems-sr: {code: bems/method.py, adapted: bems-sr}
  bems-be: {code: bems/method.py, adapted: bems-be}
  bems-ms: {code: bems/method.py, adapted: bems-ms}
  bems-bes: {code: bems/method.py, adapted: bems-bes}
  bems-featrec: {code: bems/method.py, adapted: bems-featrec}
  bems-no-be-s: {code: bems/method.py, adapted: bems-no-be-s}
  bems-no-be-q: {code: bems/method.py, adapted: bems-no-be-q}
  bems-no-ms-s: {code: bems/method.py, adapted: bems-no-ms-s}
  bems-no-ms-q: {code: bems/method.py, adapted: bems-no-ms-q}
  bems-no-s: {code: bems/method.py, adapted: bems-no-s}
  bems-no-q: {code: bems/method.py, adapted: bems-no-q}

functionals:
  mfl: {code: mfl/learner.py, reads: episodes.zarr, form: plain, blocks: 1}
  mfl-iu3: {code: mfl/learner.py, reads: episodes.zarr, form: plain, blocks: 3}
  mfl-p-iu3: {code: mfl/learner.py, reads: episodes.zarr, form: prototypes, blocks: 3}
  commfl-iu3: {code: mfl/learner.py, reads: episodes.zarr, form: composite, blocks: 3}
  mfl-iu6: {code: mfl/learner.py, reads: episodes.zarr, form: plain, blocks: 6}
  mfl-p-iu6: {code: mfl/learner.py, reads: episodes.zarr, form: prototypes, blocks: 6}
  commfl-iu6: {code: mfl/learner.py, reads: episodes.zarr, form: composite, blocks: 6}
  mfl-3way: {code: mfl/multiclass.py, reads: none, form: plain, blocks: 1, ways: 3}
  mfl-iu3-3way: {code: mfl/multiclass.py, reads: none, form: plain, blocks: 3, ways: 3}
  mfl-p-iu3-3way: {code: mfl/multiclass.py, reads: none, form: prototypes, blocks: 3, ways: 3}
  commfl-iu3-3way: {code: mfl/multiclass.py, reads: none, form: composite, blocks: 3, ways: 3}
  mfl-4way: {code: mfl/multiclass.py, reads: none, form: plain, blocks: 1, ways: 4}
  mfl-iu3-4way: {code: mfl/multiclass.py, reads: none, form: plain, blocks: 3, ways: 4}
  mfl-p-iu3-4way: {code: mfl/multiclass.py, reads: none, form: prototypes, blocks: 3, ways: 4}
  commfl-iu3-4way: {code: mfl/multiclass.py, reads: none, form: composite, blocks: 3, ways: 4}
  mfl-5way: {code: mfl/multiclass.py, reads: none, form: plain, blocks: 1, ways: 5}
  mfl-iu3-5way: {code: mfl/multiclass.py, reads: none, form: plain, blocks: 3, ways: 5}
  mfl-p-iu3-5way: {code: mfl/multiclass.py, reads: none, form: prototypes, blocks: 3, ways: 5}
  commfl-iu3-5way: {code: mfl/multiclass.py, reads: none, form: composite, blocks: 3, ways: 5}
  metamodelnet: {code: baselines/metamodelnet, reads: episodes.zarr}
  mfl-near: {code: near, reads: none}
  mfl-q: &mfl-q {code: mflq, reads: none, hidden: 48, batch_size: 32, optimiser: adam, learning_rate: 0.005, milestones: null}
  mfl-q-bold: {<<: *mfl-q, standard: 1, altered: 0, regret: 0, graph: true, even: 0, concentrations: [1, 4], push: 0.3}
  mfl-q-even: {<<: *mfl-q, standard: 1, altered: 0, regret: 0, graph: true, balanced: true}

variants:
  bems: {}
  bems-sr: {lambda_support: 0, lambda_query: 0, support_term: plain, query_term: none}
  bems-be: {support_term: none, query_term: none}
  bems-ms: {lambda_support: 0, lambda_query: 0}
  bems-bes: {support_term: plain, query_term: plain}
  bems-featrec: {reconstruct: features}
  bems-no-be-s: {lambda_support: 0}
  bems-no-be-q: {lambda_query: 0}
  bems-no-ms-s: {support_term: none}
  bems-no-ms-q: {query_term: none}
  bems-no-s: {lambda_support: 0, support_term: none}
  bems-no-q: {lambda_query: 0, query_term: none}
