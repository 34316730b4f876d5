# Each type's own accuracy, on the calls that gain by it.
passes:
  - refine
  - residues: {where: {dtype: [fp64, complex128]}}
  - profitable
