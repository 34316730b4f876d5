passes:
  - demote: {where: {call: [1, 4]}}
  - refine: {where: {occurrence: 2}}
