passes:
  - demote:
      format: fp16
      where:
        site:
          - '34ef3da8aeeb'  # mixed.c:22
        occurrence: [1, 4]
  - refine:
      p1: 1
      p2: 1
      p3: 0
      where:
        site:
          - '34ef3da8aeeb'  # mixed.c:22
        occurrence: 2
