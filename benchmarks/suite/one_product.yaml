# As fast.yaml, at TF32's accuracy.
passes:
  - refine:
      p1: 0
      p2: 0
      p3: 0
      where: {operation: [gemm, gemmt, syrk, herk, syr2k, her2k, symm, hemm, trmm, trsm]}
  - profitable
