# Every fp32 GEMM as three fp16 products, scaled and guarded to keep fp32's accuracy.
passes:
  - refine: {p1: 1, p2: 1, p3: 0}
