# Every fp32 GEMM as three bf16 products, which keep about 16 bits of each entry.
passes:
  - refine: {p1: 1, p2: 1, p3: 0, format: bf16}
