# fp32 accuracy, on the calls that gain by it.
passes:
  - refine:
      where: {operation: [gemm, gemmt, syrk, herk, syr2k, her2k, symm, hemm, trmm, trsm]}
  - profitable
