# Every fp32 GEMM as one fp16 product of plainly cast operands: fp16's accuracy and range.
passes:
  - demote: {format: fp16}
