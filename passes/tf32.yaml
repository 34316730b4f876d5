# Every fp32 GEMM as one TF32 product: fp16's accuracy with fp32's range.
passes:
  - demote: {format: tf32}
