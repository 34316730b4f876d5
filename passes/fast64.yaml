# Each type's own accuracy, on the calls that gain by it.
passes:
  - refine:
      where: {operation: [gemm, gemmt, syrk, herk, syr2k, her2k, symm, hemm, trmm, trsm]}
  - residues:
      where:
        dtype: [fp64, complex128]
        operation: [gemm, gemmt, syrk, herk, syr2k, her2k, symm, hemm, trmm, trsm]
  - profitable
