# Every fp32 GEMM as one int8 product, with a scale for each row of A and column of B.
passes:
  - quantize: {p1: 0, p2: 0, p3: 0}
