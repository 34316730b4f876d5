# TF32's accuracy, on the calls that gain by it.
passes:
  - refine: {p1: 0, p2: 0, p3: 0}
  - profitable
