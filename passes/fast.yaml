# fp32 accuracy, on the calls that gain by it.
passes:
  - refine
  - profitable
